// Handles the skill editor's buttons: save, try, duplicate, export, delete and restore.

import { $, base, onMachine, readStorage, request, writeStorage } from "../frame/page.js";
import { showError, toast, toastOnNextPage } from "../frame/toasts.js";
import { askForName, handlers, pageOf } from "./common.js";
import { discardDraft, isUnsaved, save, sync } from "./draft.js";
import { showText, textOf } from "./files.js";
import { api, editor, refresh } from "./skill.js";

const { name, query, workspace } = editor.dataset;

const post = async (path, json) => (await request(path, { method: "POST", json })).json();
const versionOf = (button) => button.closest("[data-version]").dataset;

Object.assign(handlers, {
  overwrite: () => save({ overwrite: true }),
  showTheirs: async () => showText("SKILL.md", (await (await request(api())).json()).content ?? ""),

  discard() {
    if (!confirm("Discard your unsaved changes?")) return;
    discardDraft();
    location.reload();
  },

  async try({ dataset }) {
    const { id } = await post("/api/sessions", { ...(workspace && { workspace }), ...onMachine() });
    writeStorage(`draft:${id}`, { text: `${dataset.text} `, files: [] });
    location.assign(`${base}/s/${id}`);
  },

  duplicate: () => askForName(async (name) => {
    const copy = await post(api("/copy"), { name });
    toastOnNextPage(`Created ${copy.name}`);
    location.assign(pageOf(copy, query));
  }),

  async enable({ checked }) {
    await request(api(), { method: "PATCH", json: { disabled: !checked } });
    await refresh();
  },

  async delete() {
    if (isUnsaved() && !confirm("Delete the skill, and discard your unsaved changes?")) return;
    await request(api(), { method: "DELETE" });
    if (isUnsaved()) discardDraft();
    toastOnNextPage(`Deleted ${name}. You can restore it at the end of the list.`);
    location.replace(`${base}/skills${query}`);
  },

  async showVersion(button) {
    const { version, path } = versionOf(button);
    showText(path, await textOf(await request(`/api/skills/versions/${version}`), path));
  },

  async restore(button) {
    await post(`/api/skills/versions/${versionOf(button).version}/restore`);
    await sync();
    toast("Restored. What it replaced is kept in History.");
  },
});

let saving = null;

editor.addEventListener("submit", (event) => {
  event.preventDefault();
  if ("own" in editor.dataset) saving ??= save().catch(showError).finally(() => (saving = null));
});

// A button that needs the saved skill saves it first, and is then pressed again: after a rename, on the next page.
editor.addEventListener("click", (event) => {
  const id = event.target.closest("[data-saves]")?.id;
  if (!id || !isUnsaved()) return;
  event.preventDefault();
  event.stopPropagation();
  saving ??= save({ beforeLeaving: () => writeStorage("skill-press", id, sessionStorage) })
    .then((isSaved) => isSaved && setTimeout(press, 0, id), showError)
    .finally(() => (saving = null));
});

const press = (id) => document.getElementById(id)?.click();

press(readStorage("skill-press", sessionStorage));
writeStorage("skill-press", null, sessionStorage);

document.addEventListener("keydown", (event) => {
  if (event.key !== "s" || !(event.ctrlKey || event.metaKey) || event.shiftKey) return;
  event.preventDefault();
  ($("dialog#file[open] form") ?? editor).requestSubmit();
});

if (!name && matchMedia("(pointer: fine)").matches) $("#skill-name").focus();
