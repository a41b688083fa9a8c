// Suggests folders in the form with which a session goes on elsewhere.

import { $$, latestOnly, parseHtml } from "../frame/page.js";

const load = latestOnly();

export async function suggest(field) {
  field.oninput = () => suggest(field);
  const html = await load("/complete/workspaces", { q: field.value, machine: field.form.elements.machine.value });
  if (html !== null) field.list?.replaceChildren(...$$("[data-value]", parseHtml(html)).map(({ dataset }) => new Option("", dataset.value)));
}
