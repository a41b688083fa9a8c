// Ctrl/Cmd+K: sessions and actions, narrowed by typing.

import { actions, isOnOffer } from "./actions.js";
import { Listbox } from "./listbox.js";
import { $, $$, isComposing, latestOnly } from "./page.js";

const dialog = $("#palette");
const field = $("input", dialog);
const found = $("#palette-sessions");
const listbox = new Listbox(field, $("#palette-options"));
const load = latestOnly();
let isEnterOwed = false;

async function narrow() {
  isEnterOwed = false;
  const words = field.value.toLowerCase().split(/\s+/).filter(Boolean);
  for (const option of $$("#palette-actions > *")) {
    option.hidden = !isOnOffer(option) || !words.every((word) => option.textContent.toLowerCase().includes(word));
  }
  // Actions are known at once, so when one is typed for it goes first, and stays put when the sessions arrive.
  if (words.length) listbox.list.append(found);
  else listbox.list.prepend(found);
  const first = words.length ? $("#palette-actions > :not([hidden])") : null;
  listbox.update({ select: first });
  dialog.ariaBusy = true;
  const html = await load("/palette", { q: field.value });
  if (html === null) return;
  dialog.ariaBusy = null;
  const chosen = listbox.selected;
  found.innerHTML = html;
  if (!words.length) $$("a", found).find((link) => link.pathname === location.pathname)?.remove();
  listbox.update(chosen?.isConnected ? { select: chosen } : {});
  if (isEnterOwed && dialog.open) listbox.selected?.click();
}

actions.palette = () => {
  if (dialog.open) return dialog.close();
  field.value = "";
  dialog.showModal();
  return narrow();
};

field.addEventListener("input", narrow);
// Who types faster than the server answers still gets the first match.
field.addEventListener("keydown", (event) => (isEnterOwed = event.key === "Enter" && !event.defaultPrevented && !isComposing(event)));
listbox.list.addEventListener("click", ({ target }) => target.closest("[role=option]") && dialog.close());
