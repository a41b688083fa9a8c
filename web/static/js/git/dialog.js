// Runs the dialog of Commit, Merge, Push and Open a pull request. What is typed in it is kept until it has been used.

import { send } from "../commands.js";
import { DraftStore } from "../frame/draft-store.js";
import { $, $$, request, session } from "../frame/page.js";
import { swap } from "../frame/swap.js";
import { showError, toast } from "../frame/toasts.js";
import { showConversation } from "../panel/index.js";

const DRAFTED = ["message", "title", "body"];
const DONE = {
  commit: ({ commit }) => `Committed ${commit.slice(0, 7)}`,
  merge: ({ target }) => `Merged into ${target}`,
  push: ({ target }) => `Pushed to ${target}`,
  pull_request: () => "The pull request is open. Its link is in the conversation.",
};

const dialog = Object.assign(document.createElement("dialog"), { id: "git", className: "dialog" });
dialog.setAttribute("aria-labelledby", "git-heading");
document.body.append(dialog);

const drafts = Object.fromEntries(DRAFTED.map((name) => [name, new DraftStore(`edit:${session}:git-${name}`)]));
let action, isOpening, isBusy, suggestion, waitingForm;

const field = (name) => $(`[name=${name}]`, dialog);
const ticked = () => $$("[name=path]:checked", dialog).map((checkbox) => checkbox.value);
const post = async (route, json) => (await request(`/api/sessions/${session}/git/${route}`, { method: "POST", json })).json();

export async function open(name) {
  if (isOpening || dialog.open) return;
  if (isBusy) return dialog.showModal();
  [action, isOpening] = [name, true];
  try {
    await draw();
    dialog.showModal();
    offerMessage();
  } finally {
    isOpening = false;
  }
}

/** Fetches the form. With `keepsTicks`, a file that the person has unticked stays so. */
async function draw(into, keepsTicks = false) {
  const ticks = new Map(keepsTicks ? $$("[name=path]", dialog).map(({ value, checked }) => [value, checked]) : []);
  const response = await request(`/s/${session}/git/forms/${action}${into ? `?${new URLSearchParams({ into })}` : ""}`);
  swap(await response.text(), dialog, "innerHTML");
  for (const checkbox of $$("[name=path]", dialog)) checkbox.checked = ticks.get(checkbox.value) ?? checkbox.checked;
  for (const name of DRAFTED) if (field(name) && drafts[name].value) field(name).value = drafts[name].value;
  followTicks();
}

function followTicks() {
  const [count, all, confirm] = [ticked().length, field("all"), field("confirm")];
  if (!all) return;
  all.checked = count === $$("[name=path]", dialog).length;
  all.indeterminate = count > 0 && !all.checked;
  field("message").required = count > 0;
  confirm.disabled = count ? Boolean($("[data-in-the-way]:checked", dialog)) : action === "commit";
  confirm.textContent = count ? confirm.dataset.withCommit : confirm.dataset.alone;
}

function offerMessage() {
  if (field("message") && !field("message").value && ticked().length) suggest();
}

/** Fills in the model's message, unless the person types meanwhile. The same files cost no second request. */
async function suggest(isAsked = false) {
  const [box, button, paths] = [field("message"), field("suggest"), ticked()];
  if (button.ariaBusy || !paths.length) return;
  const [before, key] = [box.value, $("fieldset ul", dialog).textContent + paths];
  button.ariaBusy = "true";
  if (isAsked || suggestion?.key !== key) suggestion = { key, answer: post("message", { paths }).catch(() => ({})) };
  const { message } = await suggestion.answer;
  button.ariaBusy = null;
  if (!message) box.placeholder = "Commit message. The model could not suggest one.";
  else if (box.value === before) box.value = message;
  if (box.form !== waitingForm) return;
  stopWaiting();
  if (dialog.open && box.isConnected) box.form.requestSubmit();
}

/** Has a form that lacks only the message go on once the suggestion is there. */
function waitForSuggestion(event) {
  if (event.target.name !== "message" || !field("suggest").ariaBusy) return;
  event.preventDefault();
  waitingForm = event.target.form;
  waitingForm.ariaBusy = "true";
}

function stopWaiting() {
  if (waitingForm) waitingForm.ariaBusy = null;
  waitingForm = undefined;
}

function showProblem(message) {
  if (dialog.open) Object.assign($("[role=alert]", dialog), { textContent: message, hidden: false }).scrollIntoView({ block: "nearest" });
  else showError({ message });
}

/** Runs one action at a time, and closes the dialog once it has worked. */
async function perform(work) {
  if (isBusy) return;
  const form = $("form", dialog);
  [isBusy, form.ariaBusy, $("[role=alert]", form).hidden] = [true, "true", true];
  try {
    await work(form);
    dialog.close();
  } catch ({ code, message }) {
    const isShown = code?.startsWith("merge_") && (await draw(field("into")?.value, true).then(() => $(".note.warning", dialog), () => false));
    if (!(isShown && dialog.open)) showProblem(message);
  }
  [isBusy, form.ariaBusy] = [false, null];
}

async function askAgent(text) {
  await send({ type: "prompt", text });
  dialog.close(); // The focus cannot move while it is open.
  showConversation();
}

function commitOfTicked() {
  const [name, email, message] = [field("author")?.value.trim(), field("email")?.value.trim(), field("message").value];
  if (Boolean(name) !== Boolean(email)) throw new Error("Give both a name and an address, or neither.");
  drafts.message.save(message);
  return { message, paths: ticked(), identity: name ? { name, email } : undefined };
}

async function submit({ dataset: { route } }) {
  const commit = ticked().length ? commitOfTicked() : undefined;
  const values = Object.fromEntries(["into", "address", "title", "body"].map((name) => [name, field(name)?.value]));
  const done = await post(route, { commit, merge: { ...values, commit, leave_uncommitted: true } }[route] ?? values);
  if (commit) {
    drafts.message.save(null);
    suggestion = null;
  }
  if (route === "pull-request") [drafts.title, drafts.body].forEach((draft) => draft.save(null));
  toast(DONE[done.action](done));
}

dialog.addEventListener("submit", (event) => {
  event.preventDefault();
  perform(submit);
});

dialog.addEventListener("invalid", waitForSuggestion, true);
dialog.addEventListener("input", stopWaiting);
dialog.addEventListener("input", ({ target }) => drafts[target.name]?.save(target.value || null));

dialog.addEventListener("change", ({ target }) => {
  if (target.name === "all") $$("[name=path]", dialog).forEach((checkbox) => (checkbox.checked = target.checked));
  if (target.type === "checkbox") followTicks();
  if (target.name !== "into" || isBusy) return;
  draw(target.value, true).then(() => (field("into").focus(), offerMessage()), ({ message }) => showProblem(message));
});

dialog.addEventListener("click", ({ target }) => {
  const { name, value } = target.closest("button") ?? {};
  if (name === "suggest") suggest(true);
  if (name === "resolve") perform(() => askAgent(value));
});

dialog.addEventListener("keydown", ({ key, ctrlKey, metaKey }) => key === "Enter" && (ctrlKey || metaKey) && field("confirm")?.click());
