// Handles Enter and Escape in a question's form and in a waiting message's editor.

import { isComposing } from "../frame/page.js";

document.addEventListener("keydown", (event) => {
  const form = event.target.closest("form[data-command]");
  if (!form || isComposing(event)) return;
  if (event.key === "Enter" && !event.shiftKey && event.target.matches("textarea:not([data-multiline])")) form.requestSubmit();
  else if (event.key === "Escape" && form.closest("details")) form.reset();
  else return;
  event.preventDefault();
  event.stopPropagation();
}, true);
