// Puts the editor's elements and styles into the Files tab, and runs its dialogs.

import { $, session } from "../frame/page.js";
import { loadStyles } from "../frame/styles.js";

const template = $("#editor-parts");
loadStyles("editor.css");
$("#files-view").before(template.content);

/** Paths are kept as they are in a view's address: encoded, and relative to the workspace or absolute. */
export const VIEWS = `/s/${session}/files/`;
export const api = (route, path) => `/api/sessions/${session}/${route}/${path}`;
export const parentOf = (path) => path.slice(0, Math.max(path.lastIndexOf("/"), 0));

/** Returns the path of a name in a folder, encoded as the server does it, so that a draft has one key. */
export function join(folder, name) {
  const parts = folder ? folder.split("/") : [];
  for (const part of name.split("/")) {
    if (part === ".." && parts.length) parts.pop();
    else if (part && part !== ".") parts.push(encodeURIComponent(part).replace(/[!'()*]/g, (each) => `%${each.charCodeAt().toString(16).toUpperCase()}`));
  }
  return parts.join("/");
}

export function nameOf(path) {
  const name = path.split("/").at(-1);
  try {
    return decodeURIComponent(name);
  } catch {
    return name; // It is not UTF-8.
  }
}

/** Shows a path's view, as a click on a link to it does. */
export function show(path) {
  const link = $("#tab-files").appendChild(document.createElement("span"));
  link.dataset.view = VIEWS + path;
  link.click();
  link.remove();
}

/** Shows a dialog until `act` succeeds, which gets the field's text or else the button's value. Its errors show there. */
export function ask(id, { heading, text, value = "" }, act) {
  const dialog = $(id);
  const [form, field, alert] = ["form", "input", "[role=alert]"].map((each) => $(each, dialog));
  if (heading) $("h2", dialog).textContent = heading;
  if (text) $("p", dialog).textContent = text;
  if (field) field.defaultValue = field.value = value;
  alert.hidden = true;
  form.onsubmit = async (event) => {
    event.preventDefault();
    if (form.ariaBusy) return;
    form.ariaBusy = true;
    try {
      const next = await act(field?.value ?? event.submitter.value);
      dialog.close();
      next?.(); // After the dialog has handed the focus back.
    } catch ({ message }) {
      Object.assign(alert, { textContent: message, hidden: false });
    }
    form.ariaBusy = null;
  };
  dialog.showModal();
  field?.setSelectionRange(0, value.lastIndexOf(".") > 0 ? value.lastIndexOf(".") : value.length);
  return dialog;
}
