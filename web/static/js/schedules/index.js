// Runs the list of schedules.

import { $, $$, latestOnly, onEvent, request } from "../frame/page.js";
import { showError } from "../frame/toasts.js";
import { openForm } from "./form.js";

/** A run that is skipped or cannot start changes no session, so no event tells of it. */
const POLL_MS = 5000;
const SETTLE_MS = 300;

const load = latestOnly();
const list = () => $("#schedule-list");
let pages = 1;
let timer;

async function refresh() {
  clearTimeout(timer);
  timer = null;
  const open = $$("section:has(details[open])", list()).map(({ dataset }) => ["open", dataset.id]);
  const text = document.hidden ? "" : await load("/schedules/list", [["pages", pages], ...open]);
  if (text) await htmx.swap({ text, target: list(), swap: "outerMorph", sourceElement: list() });
  if (list().dataset.stuck === "0") $("#stuck-schedules")?.remove();
  // An event that came meanwhile has set an earlier time.
  if (text !== null && !timer) refreshIn(POLL_MS);
}

function refreshIn(delay) {
  clearTimeout(timer);
  timer = setTimeout(refresh, delay);
}

const setPaused = (id, paused) => request(`/api/schedules/${id}`, { method: "PATCH", json: { paused } });

const ACTIONS = {
  add: () => openForm("", refresh),
  edit: (id) => openForm(id, refresh),
  run: (id) => request(`/api/schedules/${id}/runs`, { method: "POST" }),
  pause: (id) => setPaused(id, true),
  resume: (id) => setPaused(id, false),
  more: () => pages++,
  async release(_, button) {
    for (const id of button.value.split(" ")) await setPaused(id, false);
  },
};

$("#schedules").addEventListener("click", async ({ target, detail: clicks }) => {
  const button = target.closest("button");
  // The second click of a double one could find Resume where Pause was.
  if (!ACTIONS[button?.name] || button.ariaDisabled || clicks > 1) return;
  try {
    await ACTIONS[button.name](button.closest("section")?.dataset.id, button);
  } catch (error) {
    showError(error);
  }
  refresh();
});

$("#schedules").addEventListener("toggle", ({ target }) => list().contains(target) && target.open && refresh(), true);
document.addEventListener("visibilitychange", refresh);
document.addEventListener("moorage:session", () => refreshIn(SETTLE_MS));
onEvent("synced", refresh);
