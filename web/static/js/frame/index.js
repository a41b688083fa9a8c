// Loads the scripts that every signed-in page has.

import "../socket.js";
import "./click-guard.js";
import "./forms.js";
import "./secrets.js";
import "./unsent.js";
import "./sidebar.js";
import "./transfer.js";
import "./palette.js";
import "./shortcuts.js";

if (!CSS.supports("field-sizing", "content")) import("./growing-fields.js");
