// Saves what is typed into a question's card or a waiting message's editor. If that is removed, the text moves to the composer.

import { DraftStore, draftNames } from "../frame/draft-store.js";
import { $, $$, session } from "../frame/page.js";
import { returnToComposer } from "../frame/unsent.js";
import { toast } from "../frame/toasts.js";

const PREFIX = `typed:${session}:`;

/** The draft of each card or row, by its id. */
const drafts = new Map();
/** The forms whose command is being sent, each with the ids of its drafts. */
const sending = new Map();

const idOf = (element) => element.closest(":is([data-draft], .question, .waiting):not([data-asker] *, :has(.secret))")?.id;
const idsIn = (form) => $$("textarea", form).map(idOf).filter(Boolean);

function draftOf(id) {
  if (!drafts.has(id)) drafts.set(id, new DraftStore(PREFIX + id).subscribe(() => fill(id)));
  return drafts.get(id);
}

function fill(id) {
  const field = $(`#${id} textarea`);
  const text = draftOf(id).value ?? field?.defaultValue;
  if (field && field.value !== text) field.value = text;
  if (field && text !== field.defaultValue) $(`details#${id}`)?.toggleAttribute("open", true);
}

function moveToComposer(id) {
  returnToComposer(draftOf(id).value);
  draftOf(id).save(null);
  const reason = id.startsWith("waiting") ? "That message has been sent or withdrawn" : "That question is no longer open";
  toast(`${reason}. What you typed is in the composer.`);
}

function moveOrphans() {
  for (const [id, text] of drafts) if (text.isOwn && !$(`#${id}`) && ![...sending.values()].flat().includes(id)) moveToComposer(id);
}

document.addEventListener("input", ({ target: field }) => {
  if (field.matches("textarea") && idOf(field)) draftOf(idOf(field)).save((field.value !== field.defaultValue && field.value) || null);
});

document.addEventListener("reset", ({ target: form }) => idsIn(form).forEach((id) => draftOf(id).save(null)));
document.addEventListener("submit", ({ target: form }) => idsIn(form).length && sending.set(form, idsIn(form)), true);
// An edited plan stays open, since closing it would show the original.
document.addEventListener("toggle", ({ target }) => target.matches("[data-draft]") && fill(target.id), true);

document.addEventListener("moorage:settled", ({ detail: { control, isAccepted } }) => {
  if (isAccepted) sending.get(control)?.forEach((id) => draftOf(id).save(null));
  sending.delete(control);
  moveOrphans();
});

document.addEventListener("moorage:loaded", ({ target }) => idOf(target) && fill(idOf(target)));
document.addEventListener("moorage:event", moveOrphans);

for (const name of new Set(draftNames(PREFIX))) {
  const id = name.slice(PREFIX.length);
  if (!$(`#${id}`)) moveToComposer(id);
  else if (id.startsWith("waiting") && draftOf(id).isOwn) $(`#${id} details`).open = true;
  else fill(id);
}
