// What is typed and not saved yet: a raw text, and the fields that were changed since. The server merges the two,
// so comments and unknown fields stay. It is kept in this browser until it is saved or discarded.

import { $, base, recall, remember, request } from "../frame/page.js";
import { complain, toast, toastOnNextPage } from "../frame/toasts.js";
import { pageOf } from "./common.js";
import { valueOf } from "./fields.js";
import { adopt, api, editor, parse, refresh } from "./skill.js";

const PAUSE_MS = 200;
const { name, at, query, workspace } = editor.dataset;
const key = `skill:${at}`;

let version = editor.dataset.version;
let savedText = $("#raw").value;
let draft = null;
/** The side that does not show the draft yet, and cannot be typed into until it does. */
let stale = null;
let timer;

export const isUnsaved = () => draft !== null;

function keep(next) {
  draft = next;
  remember(key, draft && { draft, version });
  $("#discard").hidden = $("#unsaved").hidden = !draft;
  if (!draft) $("#conflict").hidden = true;
}

function setStale(side) {
  stale = side;
  for (const id of ["fields", "raw"]) $(`#${id}`).inert = id === side;
}

async function check(sides = [stale ?? "raw"]) {
  clearTimeout(timer);
  const asked = draft;
  const page = await parse(await request(`/skills/draft?${new URLSearchParams({ name, workspace })}`, { method: "POST", json: asked }));
  if (asked !== draft) return;
  adopt(page, "problems", ...sides, ...(sides.includes("fields") ? [] : ["preview"]));
  setStale(null);
  if ($("#raw").value === savedText && $("#conflict").hidden) keep(null);
}

function typed({ target }) {
  const field = target.closest("[data-field]");
  if (!field && target.id !== "raw") return;
  // The name that is shown may be the folder's, in place of one in the file that could not be saved.
  const { content = savedText, fields = { name: $("#skill-name").value } } = draft ?? {};
  keep(field ? { content, fields: { ...fields, [field.dataset.field]: valueOf(field) } } : { content: target.value });
  setStale(field ? "raw" : "fields");
  clearTimeout(timer);
  timer = setTimeout(() => stale && check().catch(complain), PAUSE_MS);
}

/** Follows the disk. With unsaved work, a change there is only pointed out. */
export async function sync() {
  const before = version;
  const page = await refresh();
  const now = $("#editor", page).dataset.version;
  if (version !== before) return; // A save overtook it.
  if (draft) return void ($("#conflict").hidden = now === version);
  adopt(page, "problems", ...(now === version ? [] : ["fields", "raw"]));
  if (now !== version) savedText = $("#raw").value;
  version = now;
}

export const forget = () => keep(null);

/** Resolves to whether the skill is saved, and this page still shows it. With no draft it still adds missing quotes. */
export async function save({ overwrite = false } = {}) {
  if (stale) await check();
  if (!$("#problems .error") && !editor.checkValidity()) {
    editor.elements.view.value = "fields";
    return editor.reportValidity();
  }
  const fault = $("#problems .error");
  if (fault) throw new Error(`Not saved. ${fault.textContent}`);
  const sent = draft;
  const path = at ? api() : `/api/skills/user/${encodeURIComponent($("#skill-name").value.trim())}${query}`;
  const json = { content: savedText, ...sent, rename: true, version: overwrite || (at && !version) ? null : version };
  const skill = await request(path, { method: "PUT", json }).then((response) => response.json(), (error) => {
    if (error.code !== "changed_elsewhere") throw error;
    if (!draft) return sync();
    $("#conflict").hidden = false;
  });
  if (!skill) return false;
  [version, savedText] = [skill.version, skill.content];
  const typedSince = draft === sent ? null : draft;
  $("#conflict").hidden = true;
  if (skill.name !== name) {
    const page = pageOf(skill, query);
    keep(null);
    remember(`skill:${page.slice(base.length)}`, typedSince && { draft: typedSince, version });
    toastOnNextPage(at ? `Renamed to ${skill.name}` : `Created ${skill.name}`);
    location.replace(page);
    return false;
  }
  keep(typedSince);
  if (!draft && $("#raw").value !== savedText) $("#raw").value = savedText;
  toast("Saved");
  await sync();
  return true;
}

async function resume(left) {
  const isOutdated = left.version !== version;
  version = left.version;
  keep(left.draft);
  $("#conflict").hidden = !isOutdated;
  editor.inert = true;
  await check(["fields", "raw"]).finally(() => (editor.inert = false));
  if (draft) toast("Your unsaved changes are back");
}

if ("own" in editor.dataset) {
  editor.addEventListener("input", typed);
  editor.addEventListener("change", ({ target }) => target.name === "view" && stale && check().catch(complain));
  addEventListener("beforeunload", (event) => draft && event.preventDefault());
  if (at) addEventListener("focus", () => sync().catch(() => {})); // A save says what is wrong.
  if (recall(key)) resume(recall(key)).catch(complain);
}
