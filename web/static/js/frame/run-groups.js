// Folds the runs of a schedule or a webhook under the newest one. The sidebar loads this when it first has a run.

import { $, $$, base, hasFlag, readStorage, session, writeStorage } from "./page.js";
import { loadStyles } from "./styles.js";

loadStyles("run-groups.css");

const KEY = `open-runs${base}`;
const opened = new Set(readStorage(KEY, sessionStorage));

/** Regroups a list whose rows are sorted. A run that waits, works or is on screen is never hidden. */
export function group(list) {
  const focused = document.activeElement.closest(".runs")?.dataset.of;
  $$(".runs", list).forEach((item) => item.remove());
  const groups = new Map();
  for (const row of $$(".row[data-trigger]", list)) {
    showTime($("time", row));
    row.hidden = false;
    row.classList.remove("earlier");
    const { trigger } = row.dataset;
    if (!list.dataset.q && !hasFlag(row, "pinned")) groups.set(trigger, [...(groups.get(trigger) ?? []), row]);
  }
  for (const [trigger, [newest, ...earlier]] of groups) {
    if (!earlier.length) continue;
    for (const row of earlier) {
      row.classList.add("earlier");
      row.hidden = !(opened.has(trigger) || hasFlag(row, "busy") || row.dataset.id === session);
    }
    const item = toggle(trigger, earlier);
    newest.after(item, ...earlier);
    if (focused === trigger) item.firstChild.focus({ preventScroll: true });
  }
  for (const day of $$(".day", list)) day.hidden = !day.nextElementSibling?.matches(".row");
}

function showTime(element) {
  const time = new Date(element.dateTime);
  const day = time.toDateString() === new Date().toDateString() ? {} : { month: "short", day: "numeric" };
  element.textContent = time.toLocaleString("en", { ...day, hour: "2-digit", minute: "2-digit", hourCycle: "h23" });
}

function toggle(trigger, earlier) {
  const unread = earlier.filter((row) => hasFlag(row, "unread")).length;
  const button = Object.assign(document.createElement("button"), {
    className: "button quiet small",
    textContent: `${earlier.length} earlier run${earlier.length > 1 ? "s" : ""}${unread ? `, ${unread} unread` : ""}`,
    ariaExpanded: opened.has(trigger),
  });
  const item = Object.assign(document.createElement("li"), { className: "runs" });
  item.dataset.of = trigger;
  item.append(button);
  return item;
}

// Not on the button itself, which a morph of the list may reuse for something else.
$("#session-scroller").addEventListener("click", ({ target }) => {
  const trigger = target.closest(".runs > button")?.parentNode.dataset.of;
  if (!trigger) return;
  if (!opened.delete(trigger)) opened.add(trigger);
  writeStorage(KEY, [...opened], sessionStorage);
  group($("#session-list"));
});
