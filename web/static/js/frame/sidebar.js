// Keeps the list of sessions sorted and up to date. The server renders the rows, and this places them.

import { dayOf } from "./days.js";
import { $, $$, base, hasFlag, onEvent, readStorage, request, session, writeStorage } from "./page.js";

const scroller = $("#session-scroller");
const form = $("#session-filter");
const updates = $("#session-news");
const list = () => $("#session-list");
const rows = () => $$(".row", scroller);

/** The number of requests in flight. Updates wait for them, because a response may be older than an update. */
let loading = 0;
let groups;
let retry;
let failures = 0;

const isSearch = () => Boolean(list().dataset.q);
const isPinned = (row) => !isSearch() && hasFlag(row, "pinned") && !hasFlag(row, "archived");
const sortKey = (row) => `${Number(isPinned(row))} ${row.dataset.active} ${row.dataset.id}`;
const announce = (row) => document.dispatchEvent(new CustomEvent("moorage:session", { detail: row }));

function belongs(row) {
  const { workspace, archived } = list().dataset;
  if (hasFlag(row, "archived") !== Boolean(archived) || (workspace && workspace !== row.dataset.workspace)) return false;
  const last = rows().at(-1);
  return !$(".more", scroller) || !last || sortKey(row) >= sortKey(last); // Otherwise it comes with a later page.
}

function placeRow(row) {
  const old = $(`#row-${row.dataset.id}`, scroller);
  if (hasFlag(row, "deleted") || !(isSearch() ? old : belongs(row))) return old?.remove();
  if (!old) return list().prepend(row);
  if (isSearch()) keepMatch(old, row);
  htmx.swap({ text: row.outerHTML, target: old, swap: "outerMorph", sourceElement: old });
}

function keepMatch(old, row) {
  $("a", row).href = $("a", old).getAttribute("href");
  if (old.dataset.title === row.dataset.title) $(".title", row).innerHTML = $(".title", old).innerHTML;
  $(".title", row).after($(".snippet", old)?.cloneNode(true) ?? "");
}

function addWorkspaceOption(path) {
  const { workspace } = form.elements;
  if (path && ![...workspace.options].some(({ value }) => value === path)) {
    const name = path.split("/").at(-1);
    workspace.add(new Option(name && ![...workspace.options].some(({ text }) => text === name) ? name : path, path));
  }
}

function applyUpdate(row) {
  row.remove();
  addWorkspaceOption(row.dataset.workspace);
  announce(row);
  placeRow(row);
}

function applyUpdates() {
  if (loading || !updates.children.length) return;
  [...updates.children].forEach(applyUpdate);
  sortRows();
}

/** Sorts the rows with few moves, drops those that a later page repeats, and adds the days' headings. */
function sortRows() {
  const focused = document.activeElement;
  const runs = $(".row[data-trigger], .runs", scroller);
  $$(".day", scroller).forEach((heading) => heading.remove());
  const latest = new Map(rows().map((row) => [row.id, row]));
  rows().forEach((row) => latest.get(row.id) === row || row.remove());
  let next = list().firstElementChild;
  let group;
  for (const row of [...latest.values()].sort((a, b) => (sortKey(a) < sortKey(b) ? 1 : -1))) {
    if (row === next) next = row.nextElementSibling;
    else next.before(row);
    const day = isPinned(row) ? "Pinned" : dayOf(new Date(row.dataset.active));
    if (day !== group) row.before(heading((group = day)));
    $("a", row).ariaCurrent = row.dataset.id === session ? "page" : null;
  }
  if (runs && groups) groups.group(list());
  else if (runs) import("./run-groups.js").then((module) => (groups = module).group(list()));
  if (scroller.contains(focused)) focused.focus({ preventScroll: true });
}

function heading(text) {
  const item = Object.assign(document.createElement("li"), { className: "day" });
  item.append(Object.assign(document.createElement("h2"), { textContent: text }));
  return item;
}

/** Fetches the list again, since changes made while no socket was open are not replayed. */
async function refresh() {
  clearTimeout(retry);
  const { q, workspace, archived } = list().dataset;
  const loaded = rows().filter((row) => !isPinned(row)).length;
  const shown = list().outerHTML;
  const older = [...updates.children]; // These must not come after the response, which is newer.
  loading++;
  try {
    const response = await request(`/sidebar?${new URLSearchParams({ q, workspace, archived: !!archived, loaded })}`);
    const text = await response.text();
    failures = 0;
    if (list().outerHTML !== shown) return refresh();
    older.filter((row) => row.parentNode === updates).forEach(applyUpdate);
    htmx.swap({ text, target: list(), swap: "outerMorph", sourceElement: scroller });
    afterLoad();
  } catch {
    clearTimeout(retry);
    retry = setTimeout(refresh, Math.min(1000 * 2 ** failures++, 30_000)); // The socket may have stayed open.
  } finally {
    loading--;
    applyUpdates();
  }
}

function afterLoad() {
  sortRows();
  rows().forEach(announce);
}

/** Saves the list, so that the next page can show it at once. */
function saveList() {
  const savedList = { html: list().outerHTML, scroll: scroller.scrollTop };
  writeStorage(`sessions${base}`, savedList, sessionStorage);
}

function restoreList({ html, scroll }) {
  const fresh = list();
  fresh.outerHTML = html;
  const { q, workspace, archived } = list().dataset;
  if ($(".home") && (q || archived)) return list().replaceWith(fresh); // A new session would not show in those.
  addWorkspaceOption(workspace);
  form.elements.q.value = q;
  form.elements.workspace.value = workspace;
  form.elements.archived.checked = Boolean(archived);
  $$(".row", fresh).forEach(placeRow);
  sortRows();
  scroller.scrollTop = scroll;
}

export function openAdjacentSession(step) {
  const all = rows();
  const here = all.findIndex((row) => row.dataset.id === session);
  const row = all[here < 0 ? 0 : here + step];
  if (row) $("a", row).click();
}

form.addEventListener("htmx:after:swap", () => (scroller.scrollTop = 0));
$("#sidebar").addEventListener("htmx:before:request", ({ detail: { ctx } }) => {
  loading++;
  // An element that its own response replaces has left the sidebar by the time this event fires.
  document.addEventListener("htmx:finally:request", function done({ detail }) {
    if (detail.ctx !== ctx) return;
    document.removeEventListener("htmx:finally:request", done);
    loading--;
    afterLoad();
    applyUpdates();
  });
});

// Up and Down lead from the search field through the rows.
$("#sidebar").addEventListener("keydown", (event) => {
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  const focusable = [form.elements.q, ...$$(".row:not([hidden]) > a", scroller)];
  if (!step || event.altKey || !focusable.includes(event.target)) return;
  event.preventDefault();
  focusable[focusable.indexOf(event.target) + step]?.focus();
});

const savedList = readStorage(`sessions${base}`, sessionStorage);
if (savedList) restoreList(savedList);
sortRows();
new MutationObserver(applyUpdates).observe(updates, { childList: true });
onEvent("synced", refresh);
onEvent("list_outdated", refresh);
addEventListener("pagehide", saveList);
document.addEventListener("visibilitychange", sortRows); // "Today" may have become "Yesterday".
