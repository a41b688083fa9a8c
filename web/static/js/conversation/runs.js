// Collapses a run of consecutive finished tool calls into one line. A run can span messages, so the server cannot do it.

import { $, $$, clone } from "../frame/page.js";

const MIN_CALLS = 4;
const FAILURES = ["failed", "denied", "refused", "skipped"];

const thread = $("#thread");
let isScheduled;

function findRuns() {
  const runs = [[]];
  for (const part of $$(":scope > :not(.answer, .run), :scope > .answer:not(.draft) > :not(.run)", thread)) {
    if (part.matches(".step")) runs.at(-1).push(part);
    else if (runs.at(-1).length) runs.push([]);
  }
  return runs;
}

function describe(line, calls) {
  const counts = new Map();
  for (const { dataset } of calls) counts.set(dataset.tool, (counts.get(dataset.tool) ?? 0) + 1);
  const failures = FAILURES.map((word) => [calls.filter((call) => call.classList.contains(word)).length, word]);
  const texts = [
    `${calls.length} tool calls`,
    Array.from(counts, ([tool, count]) => (count > 1 ? `${tool} ×${count}` : tool)).join(", "),
    failures.filter(([count]) => count).map((each) => each.join(" ")).join(", "),
  ];
  line.classList.toggle("failing", failures[0][0] > 0);
  $$("span", line).forEach((span, index) => span.textContent === texts[index] || (span.textContent = texts[index]));
}

/** Collapses one run, and returns its summary line, or nothing if the run is too short. */
function fold(steps, isGrowing) {
  const calls = steps.filter((step) => step.matches(".done, .failed, .denied, .refused, .skipped"));
  if (calls.length < MIN_CALLS) return;
  const lines = steps.map((step) => step.previousElementSibling).filter((it) => it?.matches(".run"));
  const line = lines.at(-1) ?? clone("#run");
  if (line.nextElementSibling !== steps[0]) steps[0].before(line);
  describe(line, calls);
  const isExpanded = line.ariaExpanded === "true";
  // The newest call of a working turn stays, or quick ones would only flash by.
  const newest = isGrowing && steps.findLast((step) => step.dataset.tool);
  for (const step of steps) {
    const isInUse = step.matches(".running, .queued, .match, :focus-within") || $("[open]", step);
    step.hidden = !isExpanded && !isInUse && step !== newest;
    step.classList.toggle("in-run", isExpanded);
  }
  return line;
}

export function foldRuns() {
  isScheduled = false;
  const runs = findRuns();
  const isWorking = Boolean($("#activity > *"));
  const lines = new Set(runs.map((run) => fold(run, isWorking && run === runs.at(-1))));
  for (const line of $$(".run", thread)) if (!lines.has(line)) line.remove();
}

thread.addEventListener("click", ({ target }) => {
  const line = target.closest(".run");
  if (!line) return;
  line.ariaExpanded = String(line.ariaExpanded !== "true");
  foldRuns();
});

document.addEventListener("moorage:event", ({ detail }) => {
  if (isScheduled || !(detail.seq || detail.type === "synced")) return;
  isScheduled = true;
  requestAnimationFrame(foldRuns);
});
