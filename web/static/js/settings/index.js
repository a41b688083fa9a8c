// Sends the forms and buttons of /settings and the first run to the JSON API. After a change, htmx fetches the parts anew.

import { $, request } from "../frame/page.js";
import { showError, toast } from "../frame/toasts.js";
import "./authorization.js";
import { fieldsOf, showSaved, withFields } from "./fields.js";
import { clearOutcome, showOutcome } from "./outcome.js";

const dialog = $("#settings-dialog");
const running = new WeakSet();
const MAX_NAMED = 10;

/** Forms that save on change are sent one at a time, so that the last change wins. */
let choices = Promise.resolve();

async function runTest(container, path, json) {
  showOutcome(container, { message: "Testing: asking a model for one word…", isBusy: true });
  const result = await (await request(path, { method: "POST", json })).json();
  showOutcome(container, result);
  $("[value=untested]", container)?.toggleAttribute("hidden", result.ok);
  return result.ok;
}

/** Names the sessions that a removal has left alone. `ids` and `titles` are those of its plan. */
function describeKept(kept, ids, titles) {
  const names = kept.slice(0, MAX_NAMED).map((id) => `“${titles[ids.indexOf(id)] || "Untitled"}”`);
  if (kept.length > MAX_NAMED) names.push(`${kept.length - MAX_NAMED} more`);
  const list = new Intl.ListFormat("en-GB").format(names);
  return `${list} ${kept.length > 1 ? "were" : "was"} used or pinned meanwhile, and left alone.`;
}

/** Sends the request that the form or button `source` describes. `chosen` are its fields, if they were read earlier. */
async function perform(source, button, chosen) {
  const container = source.closest("form, .item");
  const { method, path, testPath, toggles, done, titles, emits = "settings-changed" } = source.dataset;
  if (source.dataset.confirm && !confirm(source.dataset.confirm)) return;
  const isTest = "isTest" in button.dataset;
  if (running.has(source)) return;
  running.add(source);
  button.ariaBusy = "true";
  clearOutcome(container);
  try {
    const json = chosen ?? fieldsOf(source);
    if (isTest || (testPath && button.value !== "untested")) {
      const hasPassed = await runTest(container, testPath ?? path, json);
      if (isTest || !hasPassed || !source.isConnected) return; // Closing the dialog calls the change off.
    }
    const response = await request(withFields(path, json), { method, json });
    const answer = await response.json().catch(() => null);
    if ("showsSaved" in source.dataset) showSaved(source, json, answer);
    if (toggles) source.ariaPressed = json[toggles];
    if (dialog.contains(source)) {
      dialog.close();
      clearOutcome(document); // Earlier tests were of what has now changed.
    }
    if (titles && answer?.kept.length) toast(`${done} ${describeKept(answer.kept, json.sessions, JSON.parse(titles))}`);
    else if (done) toast(done);
    document.dispatchEvent(new CustomEvent(emits, { detail: answer }));
  } catch (error) {
    if ("onChange" in source.dataset) source.reset();
    if (container.isConnected && $(".outcome", container)) showOutcome(container, { cause: error.code, message: error.message });
    else showError(error);
  } finally {
    running.delete(source);
    button.ariaBusy = null;
  }
}

document.addEventListener("submit", (event) => {
  if (!event.target.dataset.path) return;
  event.preventDefault();
  perform(event.target, event.submitter ?? event.target);
});

document.addEventListener("change", ({ target }) => {
  const form = target.closest("[data-on-change]");
  if (!form) return;
  const chosen = fieldsOf(form);
  choices = choices.then(() => perform(form, form, chosen));
});

document.addEventListener("click", ({ target }) => {
  const button = target.closest("button[data-path]");
  if (button) perform(button, button);
  if (target.matches("#show-every-model")) $("#every-model").click();
});

document.addEventListener("focusin", ({ target }) => target.matches("[data-selects]") && target.select());

document.addEventListener("htmx:after:swap", ({ detail }) => {
  if (detail.ctx.target !== dialog) return;
  if (!dialog.open) dialog.showModal();
  $("[autofocus]", dialog)?.focus();
});

addEventListener("pageshow", ({ persisted }) => persisted && document.dispatchEvent(new Event("settings-changed")));

// Clears the dialog, so that no API key stays in the page.
dialog.addEventListener("close", () => dialog.open || dialog.replaceChildren());
