// Keeps the cards of other sessions' questions up to date. A card that stays is not touched, so neither is its text.

import { DraftStore } from "../frame/draft-store.js";
import { $, $$, parseHtml, request } from "../frame/page.js";

const drafts = new WeakMap();
let latest = 0;

/** Keeps an edited plan open, since closing it would show the original. */
function showEdit(field) {
  if (field.value !== field.defaultValue) field.closest("details[data-draft]")?.toggleAttribute("open", true);
}

/** Binds a field to the draft that its own session's page would use. A secret is never stored. */
function keepDraft(field) {
  if (drafts.has(field) || field.closest(".secret")) return;
  const draft = new DraftStore(`typed:${field.closest("[data-asker]").dataset.asker}:${field.closest("[data-draft], .question").id}`);
  drafts.set(field, draft);
  field.value = draft.value ?? field.value;
  showEdit(field);
  field.closest("details")?.addEventListener("toggle", () => showEdit(field));
  field.addEventListener("input", () => draft.save((field.value !== field.defaultValue && field.value) || null));
}

/** Makes an element's children those of `fresh`, and keeps the ones that are there already. */
function reconcile(element, fresh, keyOf, onKept = () => {}) {
  const wanted = new Map([...fresh.children].map((child) => [keyOf(child), child]));
  for (const child of [...element.children]) {
    const key = keyOf(child);
    if (wanted.has(key)) onKept(child, wanted.get(key));
    else child.remove();
    wanted.delete(key);
  }
  element.append(...wanted.values());
}

export async function refresh(list, query = {}) {
  const number = ++latest;
  const html = await request(`/inbox/cards?${new URLSearchParams(query)}`).then((response) => response.text(), () => null);
  if (html === null || number !== latest) return; // The next connection catches up.
  const fresh = parseHtml(html);
  const hadFocus = list.contains(document.activeElement);
  reconcile(list, fresh, (group) => group.dataset.asker, (group, next) => reconcile(group, next, (card) => card.id));
  $$("textarea", list).forEach(keepDraft);
  // The card gets the focus and not its button, which a second Enter would press unread.
  if (hadFocus && !list.contains(document.activeElement)) ($(".question", list) ?? $("#message") ?? list).focus();
}

document.addEventListener("moorage:settled", ({ detail: { control, isAccepted } }) => {
  if (isAccepted) $$("textarea", control).forEach((field) => drafts.get(field)?.save(null));
});
