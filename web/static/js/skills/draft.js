// Tracks and saves a skill's unsaved changes: a raw text, and the fields that were changed since. The server merges
// the two, so comments and unknown fields stay. Each tab keeps its draft until it is saved or discarded.

import { $, base, onMachine, request } from "../frame/page.js";
import { showError, toast, toastOnNextPage } from "../frame/toasts.js";
import { handlers, pageOf } from "./common.js";
import { valueOf } from "./fields.js";
import { newestOtherKey, takeOtherDraft, takeOwnDraft, writeDraft, writeDraftFor } from "./draft-storage.js";
import { api, editor, parse, refresh, replaceParts } from "./skill.js";

const PAUSE_MS = 200;
const { name, at, asked, query, workspace } = editor.dataset;

let version = editor.dataset.version;
let savedText = $("#raw").value;
let draft = null;
/** The view ("fields" or "raw") that does not show the draft yet. It is inert until it does. */
let stale = null;
let timer;
let isReopening = false;

export const isUnsaved = () => draft !== null;

const storeDraft = () => writeDraft(draft && { draft, version, name });
const showOtherDraftNotice = () => ($("#other-draft").hidden = Boolean(draft) || !newestOtherKey());

function setDraft(next) {
  draft = next;
  storeDraft();
  showOtherDraftNotice();
  $("#discard").hidden = $("#unsaved").hidden = !draft;
  if (!draft) $("#conflict").hidden = true;
}

function setStale(side) {
  stale = side;
  for (const id of ["fields", "raw"]) $(`#${id}`).inert = id === side;
}

async function check(sides = [stale ?? "raw"]) {
  clearTimeout(timer);
  const sent = draft;
  const page = await parse(await request(`/skills/draft?${new URLSearchParams({ name, workspace, ...onMachine() })}`, { method: "POST", json: sent }));
  if (sent !== draft) return;
  replaceParts(page, "problems", ...sides, ...(sides.includes("fields") ? [] : ["preview"]));
  setStale(null);
  if ($("#raw").value === savedText && $("#conflict").hidden) setDraft(null);
}

function onInput({ target }) {
  const field = target.closest("[data-field]");
  if (!field && target.id !== "raw") return;
  // The name that is shown may be the folder's, in place of one in the file that could not be saved.
  const { content = savedText, fields = { name: $("#skill-name").value } } = draft ?? {};
  setDraft(field ? { content, fields: { ...fields, [field.dataset.field]: valueOf(field) } } : { content: target.value });
  setStale(field ? "raw" : "fields");
  clearTimeout(timer);
  timer = setTimeout(() => stale && check().catch(showError), PAUSE_MS);
}

/** Loads the page again for a skill that was renamed or deleted. The draft comes along, and an open dialog may finish. */
function reopen(address) {
  if (address) editor.dataset.at = address;
  const dialog = $("dialog[open]");
  if (dialog) return dialog.addEventListener("close", () => reopen(), { once: true });
  isReopening = storeDraft();
  location.reload();
}

/** Reloads the skill from the server, or with a draft only shows a conflict. Resolves to false if the page reloads. */
export async function sync() {
  const before = version;
  const page = await refresh().catch((error) => {
    if (error.code !== "not_found") throw error;
  });
  const { at: address, version: now } = page ? $("#editor", page).dataset : {};
  if (version !== before) return true; // A save overtook it.
  if (address !== at) {
    reopen(address);
    return false;
  }
  if (draft) {
    $("#conflict").hidden = now === version;
    return true;
  }
  replaceParts(page, "problems", ...(now === version ? [] : ["fields", "raw"]));
  if (now !== version) savedText = $("#raw").value;
  version = now;
  return true;
}

export const discardDraft = () => setDraft(null);

/**
 * Saves the skill, and resolves to whether that worked and this page still shows it. With no draft it adds missing quotes.
 * `beforeLeaving` is called if a new name takes the tab to another page.
 */
export async function save({ overwrite = false, beforeLeaving } = {}) {
  if (overwrite && !(await sync())) return false;
  if (stale) await check();
  if (!$("#problems .error") && !editor.checkValidity()) {
    editor.elements.view.value = "fields";
    return editor.reportValidity();
  }
  const problem = $("#problems .error");
  if (problem) throw new Error(`Not saved. ${problem.textContent}`);
  const sent = draft;
  const path = at ? api() : `/api/skills/user/${encodeURIComponent($("#skill-name").value.trim())}${query}`;
  const json = { content: savedText, ...sent, rename: true, version: overwrite || (at && !version) ? null : version };
  const skill = await request(path, { method: "PUT", json }).then((response) => response.json(), async (error) => {
    if (error.code !== "changed_elsewhere") throw error;
    await sync();
  });
  if (!skill) return false;
  [version, savedText] = [skill.version, skill.content];
  const typedSince = draft === sent ? null : draft;
  $("#conflict").hidden = true;
  if (skill.name !== name) {
    const page = pageOf(skill, query);
    setDraft(null);
    writeDraftFor(page.slice(base.length), typedSince && { draft: typedSince, version, name: skill.name });
    beforeLeaving?.();
    toastOnNextPage(at ? `Renamed to ${skill.name}` : `Created ${skill.name}`);
    location.replace(page);
    return false;
  }
  setDraft(typedSince);
  if (!draft && $("#raw").value !== savedText) $("#raw").value = savedText;
  toast("Saved");
  return sync();
}

/** Returns a stored draft with the skill's new name after a rename, unless the draft renames it too. */
function withCurrentName(stored) {
  const { fields } = stored.draft;
  const wasRenamed = name && stored.name && stored.name !== name && (fields?.name ?? stored.name) === stored.name;
  return wasRenamed ? { ...stored.draft, fields: { ...fields, name } } : stored.draft;
}

async function resume(stored) {
  if (!stored) return showOtherDraftNotice();
  const isOutdated = Boolean(at) && stored.version !== version;
  if (at) version = stored.version;
  setDraft(withCurrentName(stored));
  $("#conflict").hidden = !isOutdated;
  editor.inert = true;
  await check(["fields", "raw"]).finally(() => (editor.inert = false));
  if (draft) toast("Your unsaved changes were restored");
}

handlers.takeDraft = () => resume(takeOtherDraft());

handlers.dropDraft = () => {
  if (confirm("Discard the other tab’s unsaved changes?")) takeOtherDraft();
  showOtherDraftNotice();
};

if (at && at !== asked) history.replaceState(null, "", base + at);

if ("own" in editor.dataset) {
  editor.addEventListener("input", onInput);
  editor.addEventListener("change", ({ target }) => target.name === "view" && stale && check().catch(showError));
  addEventListener("beforeunload", (event) => draft && !isReopening && event.preventDefault());
  addEventListener("pagehide", () => draft && storeDraft()); // Another tab may have taken the copy.
  addEventListener("storage", showOtherDraftNotice);
  if (at) addEventListener("focus", () => sync().catch(() => {})); // An error shows at the next save.
  resume(takeOwnDraft()).catch(showError);
}
