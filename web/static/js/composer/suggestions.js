// Suggests the workspace's paths after `@`, and commands and skills after `/`.

import { isAvailable, run } from "../frame/actions.js";
import { Listbox } from "../frame/listbox.js";
import { $, $$, isComposing, latestOnly, onMachine } from "../frame/page.js";
import { returnToComposer } from "../frame/unsent.js";
import { form, messageBox, restoreDraft, setText } from "./draft.js";
import { chooseSkill, skillsFor } from "./skills.js";

const TAKE_ARGUMENTS = ["compact", "mode", "model", "new", "rename", "search"];

const listbox = new Listbox(messageBox, $("#suggestions"));
const load = latestOnly();

const commands = () => $$("#palette-actions > *").filter((option) => isAvailable(option));

/** Matches the `@path` that ends at the caret. A path with spaces is in quotes. */
const mention = () => messageBox.value.slice(Math.max(messageBox.selectionStart - 500, 0), messageBox.selectionStart).match(/(?<!\S)@(?:"([^"\n]*)|([^\s"]*))$/);

/** Preselects a path only if it starts with what is typed, so Enter sends "@property" despite loose matches. */
function selectPath(typed) {
  const prefix = (typed[1] ?? typed[2]).toLowerCase().replace(/^\.\//, "");
  const matches = (path) => path.startsWith(prefix) || path.replace(/.*\/(?=.)/, "").startsWith(prefix);
  listbox.update({ select: listbox.options.find(({ dataset: { value } }) => value && matches(value.toLowerCase())) ?? null });
}

async function suggest() {
  const command = messageBox.value.match(/^\/([\w:-]*)$/)?.[1].toLowerCase();
  const typed = mention();
  if (command !== undefined || !typed) {
    load();
    const matching = command === undefined ? [] : [...commands().filter(({ dataset }) => dataset.action.startsWith(command)), ...skillsFor(command)];
    listbox.list.replaceChildren(...matching.map((option) => Object.assign(option.cloneNode(true), { hidden: false, ariaSelected: null })));
    const exact = listbox.options.find(({ dataset }) => dataset.command === messageBox.value || dataset.action === command);
    const prefix = listbox.options.find(({ dataset }) => (dataset.action ?? dataset.skill).startsWith(command.replace(/^skill:/, "")));
    return listbox.update({ select: exact ?? prefix ?? null });
  }
  selectPath(typed); // The list still holds the previous key's suggestions.
  const html = await load("/complete/paths", { q: typed[1] ?? typed[2], workspace: form.elements.workspace.value, ...onMachine() });
  if (html === null) return;
  listbox.show(html);
  selectPath(typed);
}

function insert(path) {
  const typed = mention();
  if (!typed) return dismiss();
  const quote = /\s/.test(path) ? '"' : "";
  const ending = path.endsWith("/") ? "" : `${quote} `;
  messageBox.setRangeText(`@${quote}${path}${ending}`, messageBox.selectionStart - typed[0].length, messageBox.selectionStart, "end");
  messageBox.dispatchEvent(new Event("input"));
}

function dismiss() {
  load();
  listbox.show("");
}

function choose({ type, target }) {
  const { value, action, command, asks } = target.closest("[role=option]")?.dataset ?? {};
  if (value) insert(value);
  else if (command) chooseSkill({ command, asks }, type === "complete");
  else if (action && type === "complete") setText(`/${action} `);
  else if (action) restoreDraft(); // A click goes on to the document, which runs it.
}

/** Runs the text if it is a command. Anything else that starts with a slash, such as a path, is a message. */
export function runAsCommand(text) {
  const [, name, words = ""] = text.trim().match(/^\/(\w+)(?:\s+(.*))?$/s) ?? [];
  const option = $$("#palette-actions > *").find(({ dataset }) => dataset.action === name);
  if (!option) return false;
  if (words && !TAKE_ARGUMENTS.includes(name)) {
    if (skillsFor(name).some(({ dataset }) => dataset.skill === name)) return false;
    throw new Error(`/${name} takes no arguments. Remove them, or remove the slash to send this as a message.`);
  }
  if (!isAvailable(option)) throw new Error(`/${name} is not available right now.`);
  restoreDraft();
  run(name, undefined, words).then((isDone) => isDone || (words && returnToComposer(text)));
  return true;
}

// Tab asks for a completion, so it also takes a loose match.
messageBox.addEventListener("keydown", (event) => {
  if (event.key !== "Tab" || event.shiftKey || event.defaultPrevented || isComposing(event) || listbox.list.hidden) return;
  event.preventDefault();
  listbox.options[0].dispatchEvent(new Event("complete", { bubbles: true }));
});

messageBox.addEventListener("input", suggest);
messageBox.addEventListener("skills", suggest);
messageBox.addEventListener("blur", dismiss);
listbox.list.addEventListener("click", choose);
listbox.list.addEventListener("complete", choose);
