// Suggests folders in the form with which a session goes on elsewhere.

import { $$, latestOnly } from "../frame/page.js";

const load = latestOnly();

export async function suggest(field) {
  field.oninput = () => suggest(field);
  const html = await load("/complete/workspaces", { q: field.value, machine: field.form.elements.machine.value });
  const { content } = Object.assign(document.createElement("template"), { innerHTML: html ?? "" });
  if (html !== null) field.list?.replaceChildren(...$$("[data-value]", content).map(({ dataset }) => new Option("", dataset.value)));
}
