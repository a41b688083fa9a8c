// `@` completes the workspace's paths, and `/` lists commands and skills.

import { isOnOffer, run } from "../frame/actions.js";
import { Listbox } from "../frame/listbox.js";
import { $, $$, latestOnly } from "../frame/page.js";
import { box, form, write } from "./draft.js";
import { chooseSkill, skillsFor } from "./skills.js";

const listbox = new Listbox(box, $("#suggestions"));
const load = latestOnly();

const commands = () => $$("#palette-actions > *").filter((option) => isOnOffer(option));

/** The mention that ends at the caret. A path with spaces is in quotes. */
const mention = () => box.value.slice(Math.max(box.selectionStart - 500, 0), box.selectionStart).match(/(?<!\S)@(?:"([^"\n]*)|([^\s"]*))$/);

async function suggest() {
  const command = box.value.match(/^\/([\w:-]*)$/)?.[1].toLowerCase();
  const typed = mention();
  if (command !== undefined || !typed) {
    load();
    const fitting = command === undefined ? [] : [...commands().filter(({ dataset }) => dataset.action.startsWith(command)), ...skillsFor(command)];
    listbox.list.replaceChildren(...fitting.map((option) => Object.assign(option.cloneNode(true), { hidden: false, ariaSelected: null })));
    return listbox.update({ select: listbox.options.find(({ dataset }) => dataset.command === box.value) });
  }
  const html = await load("/complete/paths", { q: typed[1] ?? typed[2], workspace: form.elements.workspace.value });
  if (html !== null) listbox.show(html);
}

function insert(path) {
  const typed = mention();
  if (!typed) return dismiss();
  const quote = /\s/.test(path) ? '"' : "";
  const ending = path.endsWith("/") ? "" : `${quote} `;
  box.setRangeText(`@${quote}${path}${ending}`, box.selectionStart - typed[0].length, box.selectionStart, "end");
  box.dispatchEvent(new Event("input"));
}

function dismiss() {
  load();
  listbox.show("");
}

function choose({ type, target }) {
  const { value, action, command, asks } = target.closest("[role=option]")?.dataset ?? {};
  if (value) insert(value);
  else if (command) chooseSkill({ command, asks }, type === "complete");
  else if (action) write(type === "complete" ? `/${action} ` : ""); // A click goes on to the document, which runs it.
}

/** Runs the text if it is a command. Anything else that starts with a slash, such as a path, is a message. */
export function runAsCommand(text) {
  const [, name, words = ""] = text.trim().match(/^\/(\w+)(?:\s+(.*))?$/) ?? [];
  const option = $$("#palette-actions > *").find(({ dataset }) => dataset.action === name);
  if (!option || (words && name !== "rename")) return false;
  if (!isOnOffer(option)) throw new Error(`/${name} has nothing to act on right now.`);
  write("");
  run(name, undefined, words);
  return true;
}

box.addEventListener("input", suggest);
box.addEventListener("skills", suggest);
box.addEventListener("blur", dismiss);
listbox.list.addEventListener("click", choose);
listbox.list.addEventListener("complete", choose);
