// Runs the inbox's page.

import "../commands.js";
import "../conversation/copy.js";
import "../conversation/forms.js";
import { $, onEvent } from "../frame/page.js";
import { refresh } from "./cards.js";

for (const type of ["synced", "inbox_changed"]) onEvent(type, () => refresh($("#inbox")));
// An answer that has to wait for its machine causes no event.
document.addEventListener("moorage:settled", () => refresh($("#inbox")));
