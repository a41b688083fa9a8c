// Saves a memory that the person has edited. Unsaved text outlasts the tab, along with the text that it started from.

import { DraftStore } from "../frame/draft-store.js";
import { $, $$, request } from "../frame/page.js";
import { toast } from "../frame/toasts.js";
import { clearOutcome, showOutcome } from "./outcome.js";

function attach(form) {
  const field = form.elements.text;
  const draft = new DraftStore(`memory:${form.dataset.memory}`);
  let base = draft.value?.base ?? field.defaultValue;
  const keep = () => draft.save(field.value === base ? null : { text: field.value, base });
  if (draft.value) {
    field.value = draft.value.text;
    form.closest("details").open = true;
  }
  field.oninput = keep;

  form.onsubmit = async (event) => {
    event.preventDefault();
    if (field.readOnly) return;
    field.readOnly = true;
    clearOutcome(form);
    try {
      const json = { project: form.dataset.memory || null, text: field.value, base };
      const { text } = await (await request("/api/memory", { method: "PUT", json })).json();
      toast(text.trim() === field.value.trim() ? "Saved. New sessions get it." : "Saved, with what had changed meanwhile.");
      field.value = base = text;
      keep();
      const lines = text.split("\n").length - 1;
      $("summary small", form.closest("details")).textContent = lines ? `${lines} line${lines > 1 ? "s" : ""}` : "Empty";
    } catch (error) {
      showOutcome(form, error);
    }
    field.readOnly = false;
  };
}

const attachAll = () => $$("#memories form").filter((form) => !form.onsubmit).forEach(attach);

document.addEventListener("htmx:after:swap", attachAll);
attachAll();
