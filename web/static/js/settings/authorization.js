// Shows what a sign-in to a provider or an MCP server has added. The person finishes it in another tab, maybe after closing its dialog.

import { $ } from "../frame/page.js";

const dialog = $("#settings-dialog");
let hasBegun = false;

function refresh() {
  // On the first page this reloads, so it waits until the dialog has been read.
  if (!hasBegun || dialog.open) return;
  for (const name of ["settings-changed", "extensions-changed"]) document.dispatchEvent(new Event(name));
}

document.addEventListener("htmx:after:swap", () => (hasBegun ||= Boolean($("#authorization"))));
dialog.addEventListener("close", refresh);
addEventListener("focus", refresh);
