// A new session's folder: one of the recent ones, or any other by completion.

import { Listbox } from "../frame/listbox.js";
import { $, isComposing, latestOnly } from "../frame/page.js";
import { box, save, saved } from "./draft.js";

const field = $("#workspace");
const load = latestOnly();

function attach() {
  const listbox = new Listbox(field, $("#workspaces"));

  async function suggest(q) {
    const html = await load("/complete/workspaces", { q });
    // Enter takes a folder as it is typed, so none is selected once the text ends in a slash.
    if (html !== null) listbox.show(html, q && !q.endsWith("/") ? {} : { select: null });
  }

  function choose({ type, target }) {
    const path = target.closest("[role=option]")?.dataset.value;
    if (!path) return;
    field.value = path;
    if (type === "complete") suggest(path);
    else box.focus();
  }

  field.addEventListener("focus", () => {
    field.select();
    suggest("");
  });
  field.addEventListener("input", () => suggest(field.value));
  field.addEventListener("blur", () => {
    load();
    listbox.show("");
    save({ workspace: field.value });
  });
  field.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.defaultPrevented || isComposing(event)) return;
    event.preventDefault();
    box.focus();
  });
  listbox.list.addEventListener("click", choose);
  listbox.list.addEventListener("complete", choose);
  field.value = saved().workspace ?? field.value;
}

if (field.type !== "hidden") attach();
