// Runs the dialog of Rewind, Edit and resend, Try again with another model, and Undo.

import { send } from "../commands.js";
import { DraftStore } from "../frame/draft-store.js";
import { hasScreenKeyboard } from "../frame/layout.js";
import { $, isComposing, onEvent, request, session } from "../frame/page.js";
import { loadStyles } from "../frame/styles.js";
import { swap } from "../frame/swap.js";
import { showError } from "../frame/toasts.js";

const dialog = $("#rewind");

/** The draft of the edited message. It is kept after the dialog closes, until it is sent. */
let edit;

export async function openRewind(button) {
  if (button.ariaBusy) return;
  const { rewind, intent = "rewind" } = button.dataset;
  button.ariaBusy = "true";
  try {
    swap(await (await request(`/s/${session}/rewind/${rewind}?intent=${intent}`)).text(), dialog, "innerHTML");
    await loadStyles("changes.css");
    dialog.showModal();
    const field = $("textarea", dialog);
    edit = field && new DraftStore(`edit:${session}:${rewind}`);
    if (edit?.value) field.value = edit.value;
    field?.setSelectionRange(field.value.length, field.value.length);
  } catch (error) {
    showError(error);
  }
  button.ariaBusy = null;
}

dialog.addEventListener("input", ({ target }) => {
  if (target.matches("textarea")) edit.save(target.value === target.defaultValue ? null : target.value);
});

dialog.addEventListener("submit", async (event) => {
  event.preventDefault();
  const form = event.target;
  if (form.ariaBusy) return;
  const { text, model, files } = form.elements;
  const isEdited = text && text.value !== text.defaultValue; // Otherwise it goes exactly as it was stored.
  const changed = [...form.querySelectorAll("[name=pick]")].filter((checkbox) => checkbox.checked !== checkbox.defaultChecked);
  const picks = Object.fromEntries(changed.map((checkbox) => [checkbox.value, checkbox.checked]));
  const fields = { files: Boolean(files?.checked), picks, model: model?.value || undefined, text: isEdited ? text.value : undefined };
  const sentEdit = edit;
  form.ariaBusy = "true";
  try {
    await send({ type: "rewind", ...JSON.parse(form.dataset.rewinds), ...fields });
    sentEdit?.save(null);
    if (form.isConnected) dialog.close(); // The answer can come after the person has opened the dialog anew.
  } catch ({ message }) {
    Object.assign($("[role=alert]", form), { textContent: message, hidden: false });
  }
  form.ariaBusy = null;
});

dialog.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.shiftKey || !event.target.matches("textarea") || isComposing(event) || hasScreenKeyboard()) return;
  event.preventDefault();
  event.target.form.requestSubmit();
});

// A preview is out of date once the session moves on in another tab. An edit stays, so that its text is not lost.
for (const type of ["rewound", "turn_started"]) onEvent(type, () => $("textarea", dialog) || dialog.close());
