// Offers skills after `/`, and shows a form for a skill's parameters, which writes `/name {…}` into the message.

import { $, $$, latestOnly, onMachine } from "../frame/page.js";
import { form, messageBox, setText } from "./draft.js";

const panel = $("#skill");
const load = latestOnly();

/** The skills' list options, fetched again whenever a message starts with a slash. */
let skills = null;
let shown;

const controls = () => $$("[data-name]", panel);

function parseJson(text) {
  try {
    return JSON.parse(text);
  } catch {
    return text; // The server says what is wrong with it.
  }
}

/** Returns the skills whose name contains the text, with prefix matches first. */
export function skillsFor(typed) {
  const part = typed.replace(/^skill:/, "");
  const position = ({ dataset }) => dataset.skill.indexOf(part);
  return (skills ?? []).filter((each) => position(each) >= 0).sort((a, b) => Math.sign(position(a)) - Math.sign(position(b)));
}

export function chooseSkill({ command, asks }, isCompleting) {
  if (messageBox.value === command && asks === undefined && !isCompleting) return form.requestSubmit();
  setText(`${command} `);
  controls()[0]?.focus();
}

function renderForm() {
  const [, name, rest = ""] = messageBox.value.match(/^\/(?:skill:)?(\S+)\s+(.*)$/s) ?? [];
  const skill = skills?.find(({ dataset }) => dataset.skill === name);
  if (skill !== shown) panel.replaceChildren(skill ? $("template", skill).content.cloneNode(true) : "");
  shown = skill;
  const fields = $("fieldset", panel);
  if (!fields || fields.contains(document.activeElement)) return;
  // The form is hidden while the arguments are typed as plain words.
  const values = rest ? parseJson(rest) : {};
  fields.hidden = fields.disabled = values?.constructor !== Object;
  for (const control of fields.hidden ? [] : controls()) {
    const { name, type } = control.dataset;
    const value = Object.hasOwn(values, name) ? values[name] : undefined;
    const isPlain = type === "string" || type === "words";
    control.value = value === undefined ? "" : isPlain ? [value].flat().join(", ") : JSON.stringify(value);
  }
}

async function update() {
  if (!messageBox.value.startsWith("/")) {
    skills = null;
    load();
  } else if (!skills) {
    skills = [];
    const html = await load("/complete/skills", { workspace: form.elements.workspace.value, ...onMachine() });
    if (html === null) return;
    skills = [...Object.assign(document.createElement("div"), { innerHTML: html }).children];
    if (document.activeElement === messageBox) messageBox.dispatchEvent(new Event("skills"));
  }
  renderForm();
}

function valueOf({ value, dataset: { type } }) {
  if (type === "words") return value.split(",").map((word) => word.trim()).filter(Boolean);
  return type === "string" ? value : parseJson(value);
}

panel.addEventListener("input", () => {
  const given = controls().filter(({ value }) => value).map((control) => [control.dataset.name, valueOf(control)]);
  setText(`${shown.dataset.command} ${given.length ? JSON.stringify(Object.fromEntries(given)) : ""}`);
});

form.addEventListener("submit", () => panel.contains(document.activeElement) && messageBox.focus());
messageBox.addEventListener("input", update);
form.elements.workspace.addEventListener("blur", () => {
  skills = null;
  update();
});
update();
