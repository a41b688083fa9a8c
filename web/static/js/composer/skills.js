// The skills that `/` offers, and the form for one's parameters, which writes `/name {…}` into the message.

import { $, $$, latestOnly } from "../frame/page.js";
import { box, form, write } from "./draft.js";

const panel = $("#skill");
const load = latestOnly();

/** Their options, fetched anew whenever a message starts with a slash. */
let skills = null;
let shown;

const controls = () => $$("[data-name]", panel);

function parsed(text) {
  try {
    return JSON.parse(text);
  } catch {
    return text; // The server says what is wrong with it.
  }
}

/** Those that fit what follows the slash: first the ones that start with it. */
export function skillsFor(typed) {
  const part = typed.replace(/^skill:/, "");
  const place = ({ dataset }) => dataset.skill.indexOf(part);
  return (skills ?? []).filter((each) => place(each) >= 0).sort((a, b) => Math.sign(place(a)) - Math.sign(place(b)));
}

export function chooseSkill({ command, asks }, isCompleting) {
  if (box.value === command && asks === undefined && !isCompleting) return form.requestSubmit();
  write(`${command} `);
  controls()[0]?.focus();
}

function show() {
  const [, name, rest = ""] = box.value.match(/^\/(?:skill:)?([\w-]+)\s+(.*)$/s) ?? [];
  const skill = skills?.find(({ dataset }) => dataset.skill === name);
  if (skill !== shown) panel.replaceChildren(skill ? $("template", skill).content.cloneNode(true) : "");
  shown = skill;
  const fields = $("fieldset", panel);
  if (!fields || fields.contains(document.activeElement)) return;
  // Who types the arguments as words has no use for the form.
  const values = rest ? parsed(rest) : {};
  fields.hidden = fields.disabled = values?.constructor !== Object;
  for (const control of fields.hidden ? [] : controls()) {
    const { name, type } = control.dataset;
    const value = Object.hasOwn(values, name) ? values[name] : undefined;
    const isPlain = type === "string" || type === "words";
    control.value = value === undefined ? "" : isPlain ? [value].flat().join(", ") : JSON.stringify(value);
  }
}

async function follow() {
  if (!box.value.startsWith("/")) {
    skills = null;
    load();
  } else if (!skills) {
    skills = [];
    const html = await load("/complete/skills", { workspace: form.elements.workspace.value });
    if (html === null) return;
    skills = [...Object.assign(document.createElement("div"), { innerHTML: html }).children];
    if (document.activeElement === box) box.dispatchEvent(new Event("skills"));
  }
  show();
}

function valueOf({ value, dataset: { type } }) {
  if (type === "words") return value.split(",").map((word) => word.trim()).filter(Boolean);
  return type === "string" ? value : parsed(value);
}

panel.addEventListener("input", () => {
  const given = controls().filter(({ value }) => value).map((control) => [control.dataset.name, valueOf(control)]);
  write(`${shown.dataset.command} ${given.length ? JSON.stringify(Object.fromEntries(given)) : ""}`);
});

form.addEventListener("submit", () => panel.contains(document.activeElement) && box.focus());
box.addEventListener("input", follow);
form.elements.workspace.addEventListener("blur", () => {
  skills = null;
  follow();
});
follow();
