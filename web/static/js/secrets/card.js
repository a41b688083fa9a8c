// Sends the value from a card that asks for a secret, and takes a value of several lines in any secret's field.

import { request } from "../frame/page.js";
import { showError } from "../frame/toasts.js";

export async function send(form) {
  if (form.ariaBusy) return;
  form.ariaBusy = "true";
  const json = { value: form.elements.secret.value, hosts: form.elements.hosts.value };
  try {
    await request(form.dataset.secretPath, { method: "POST", json });
    form.reset();
  } catch (error) {
    showError({ message: error.message.replace(/^value: /, "").replace(/^hosts: /, "Hosts: ") });
  }
  form.ariaBusy = null;
}

/** Replaces a password field by a box that shows dots too, since the field would drop the text's line breaks. */
export function keepLines(field, text) {
  const box = document.createElement("textarea");
  for (const { name, value } of field.attributes) if (!["type", "style"].includes(name)) box.setAttribute(name, value);
  Object.assign(box, { value: text, spellcheck: false, autocomplete: "off" });
  box.style.webkitTextSecurity = "disc";
  field.replaceWith(box);
  box.focus();
}
