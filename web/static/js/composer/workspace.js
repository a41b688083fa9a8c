// Suggests recent and matching folders in a new session's Workspace field.

import { Listbox } from "../frame/listbox.js";
import { $, isComposing, latestOnly, onMachine } from "../frame/page.js";
import { currentDraft, messageBox, updateDraft } from "./draft.js";

const field = $("#workspace");
const load = latestOnly();
const listbox = new Listbox(field, $("#workspaces"));

async function suggest(q) {
  const html = await load("/complete/workspaces", { q, ...onMachine() });
  // Enter takes a folder as it is typed, so none is selected once the text ends in a slash.
  if (html !== null) listbox.show(html, q && !q.endsWith("/") ? {} : { select: null });
}

function choose({ type, target }) {
  const path = target.closest("[role=option]")?.dataset.value;
  if (!path) return;
  field.value = path;
  if (type === "complete") suggest(path);
  else messageBox.focus();
}

field.addEventListener("focus", () => {
  field.select();
  suggest("");
});
field.addEventListener("input", () => suggest(field.value));
field.addEventListener("blur", () => {
  load();
  listbox.show("");
  updateDraft({ workspace: field.value });
});
field.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.defaultPrevented || isComposing(event)) return;
  event.preventDefault();
  messageBox.focus();
});
listbox.list.addEventListener("click", choose);
listbox.list.addEventListener("complete", choose);
field.value = currentDraft().workspace ?? field.value;
