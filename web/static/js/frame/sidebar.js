// Keeps the list of sessions in order and up to date. The server draws the rows; this files them.

import { dayOf } from "./days.js";
import { $, $$, base, is, onFrame, recall, remember, request, session } from "./page.js";

const scroller = $("#session-scroller");
const form = $("#session-filter");
const news = $("#session-news");
const list = () => $("#session-list");
const rows = () => $$(".row", scroller);

/** How many answers are on their way. News waits for them, because they may be older than it. */
let loading = 0;

const isSearch = () => Boolean(list().dataset.q);
const isPinned = (row) => !isSearch() && is(row, "pinned") && !is(row, "archived");
const place = (row) => `${Number(isPinned(row))} ${row.dataset.active} ${row.dataset.id}`;
const announce = (row) => document.dispatchEvent(new CustomEvent("moorage:session", { detail: row }));

function belongs(row) {
  const { workspace, archived } = list().dataset;
  if (is(row, "archived") !== Boolean(archived) || (workspace && workspace !== row.dataset.workspace)) return false;
  const last = rows().at(-1);
  return !$(".more", scroller) || !last || place(row) >= place(last); // Otherwise it comes with a later page.
}

function file(row) {
  const old = $(`#row-${row.dataset.id}`, scroller);
  if (is(row, "deleted") || !(isSearch() ? old : belongs(row))) return old?.remove();
  if (!old) return list().prepend(row);
  if (isSearch()) keepMatch(old, row);
  htmx.swap({ text: row.outerHTML, target: old, swap: "outerMorph", sourceElement: old });
}

function keepMatch(old, row) {
  $("a", row).href = $("a", old).getAttribute("href");
  if (old.dataset.title === row.dataset.title) $(".title", row).innerHTML = $(".title", old).innerHTML;
  $(".title", row).after($(".snippet", old)?.cloneNode(true) ?? "");
}

function offerWorkspace(path) {
  const { workspace } = form.elements;
  if (path && ![...workspace.options].some(({ value }) => value === path)) {
    const name = path.split("/").at(-1);
    workspace.add(new Option(name && ![...workspace.options].some(({ text }) => text === name) ? name : path, path));
  }
}

function takeNews() {
  if (loading || !news.children.length) return;
  for (const row of [...news.children]) {
    row.remove();
    offerWorkspace(row.dataset.workspace);
    announce(row);
    file(row);
  }
  arrange();
}

/** Sorts the rows, of which a later page may repeat some, and puts headings between them. It moves few. */
function arrange() {
  const focused = document.activeElement;
  $$(".day", scroller).forEach((heading) => heading.remove());
  const latest = new Map(rows().map((row) => [row.id, row]));
  rows().forEach((row) => latest.get(row.id) === row || row.remove());
  let next = list().firstElementChild;
  let group;
  for (const row of [...latest.values()].sort((a, b) => (place(a) < place(b) ? 1 : -1))) {
    if (row === next) next = row.nextElementSibling;
    else next.before(row);
    const day = isPinned(row) ? "Pinned" : dayOf(new Date(row.dataset.active));
    if (day !== group) row.before(heading((group = day)));
    $("a", row).ariaCurrent = row.dataset.id === session ? "page" : null;
  }
  if (scroller.contains(focused)) focused.focus({ preventScroll: true });
}

function heading(text) {
  const item = Object.assign(document.createElement("li"), { className: "day" });
  item.append(Object.assign(document.createElement("h2"), { textContent: text }));
  return item;
}

/** Fetches what is shown anew: changes that happened while no socket was open are told to nobody. */
async function catchUp() {
  const { q, workspace, archived } = list().dataset;
  const loaded = rows().filter((row) => !isPinned(row)).length;
  const shown = list().outerHTML;
  loading++;
  try {
    const response = await request(`/sidebar?${new URLSearchParams({ q, workspace, archived: !!archived, loaded })}`);
    const text = await response.text();
    if (list().outerHTML !== shown) return catchUp();
    htmx.swap({ text, target: list(), swap: "outerMorph", sourceElement: scroller });
    settle();
  } catch {
    // The connection is gone again, and the next one catches up.
  } finally {
    loading--;
    takeNews();
  }
}

function settle() {
  arrange();
  rows().forEach(announce);
}

/** The next page starts with the list as it is now. */
function keep() {
  const kept = { html: list().outerHTML, scroll: scroller.scrollTop };
  remember(`sessions${base}`, kept, sessionStorage);
}

function putBack({ html, scroll }) {
  const fresh = list();
  fresh.outerHTML = html;
  const { q, workspace, archived } = list().dataset;
  if ($(".home") && (q || archived)) return list().replaceWith(fresh); // A new session would not show in those.
  offerWorkspace(workspace);
  form.elements.q.value = q;
  form.elements.workspace.value = workspace;
  form.elements.archived.checked = Boolean(archived);
  $$(".row", fresh).forEach(file);
  arrange();
  scroller.scrollTop = scroll;
}

export function openNeighbour(step) {
  const all = rows();
  const here = all.findIndex((row) => row.dataset.id === session);
  const row = all[here < 0 ? 0 : here + step];
  if (row) $("a", row).click();
}

form.addEventListener("htmx:after:swap", () => (scroller.scrollTop = 0));
$("#sidebar").addEventListener("htmx:before:request", ({ detail: { ctx } }) => {
  loading++;
  // An element that its own answer replaces is no longer in the sidebar when this is told.
  document.addEventListener("htmx:finally:request", function done({ detail }) {
    if (detail.ctx !== ctx) return;
    document.removeEventListener("htmx:finally:request", done);
    loading--;
    settle();
    takeNews();
  });
});

// Up and Down lead from the search field through the rows.
$("#sidebar").addEventListener("keydown", (event) => {
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  const stops = [form.elements.q, ...$$(".row > a", scroller)];
  if (!step || event.altKey || !stops.includes(event.target)) return;
  event.preventDefault();
  stops[stops.indexOf(event.target) + step]?.focus();
});

const kept = recall(`sessions${base}`, sessionStorage);
if (kept) putBack(kept);
arrange();
new MutationObserver(takeNews).observe(news, { childList: true });
onFrame("synced", catchUp);
addEventListener("pagehide", keep);
document.addEventListener("visibilitychange", arrange); // "Today" may have become "Yesterday".
