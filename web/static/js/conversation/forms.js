// The keys of the small forms: an answer to a question, and the editor of a waiting message.

import { $, isComposing } from "../frame/page.js";

document.addEventListener("keydown", (event) => {
  const form = event.target.closest("form[data-command]");
  if (!form || isComposing(event)) return;
  if (event.key === "Enter" && !event.shiftKey && event.target.matches("textarea")) form.requestSubmit();
  else if (event.key === "Escape" && form.closest("details")) form.reset();
  else return;
  event.preventDefault();
  event.stopPropagation();
}, true);

// The second click of a double click would land on the next approval, which has moved into its place unread.
document.addEventListener("click", (event) => {
  if (event.detail < 2 || !event.target.closest(".approval button")) return;
  event.preventDefault();
  event.stopPropagation();
}, true);

// An editor is reset when it is saved or cancelled.
document.addEventListener("reset", ({ target }) => {
  const editor = target.closest(".waiting details");
  if (!editor) return;
  editor.open = false;
  $("summary", editor).focus();
});

document.addEventListener("toggle", ({ target }) => target.matches(".waiting [open]") && $("textarea", target)?.focus(), true);
