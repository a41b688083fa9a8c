// Tells how a request or a test went, next to what caused it, and points at the field to mend.

import { $, $$ } from "../frame/page.js";

/** A test's cause or a refusal's code: its heading, and the field that it is about. */
const CAUSES = {
  key: ["Wrong key.", "key"],
  key_needed: ["", "key"],
  address: ["Wrong address.", "base_url"],
  connection: ["No connection.", "base_url"],
  model: ["No such model.", "model"],
  quota: ["Out of credit."],
};

export function clear(place) {
  $$(".outcome", place).forEach((outcome) => outcome.replaceChildren());
  $$("[aria-invalid]", place).forEach((field) => (field.ariaInvalid = null));
}

export function tell(place, { ok, cause, message, isBusy }) {
  const [heading, name] = ok ? ["It works."] : (CAUSES[cause] ?? []);
  // A refusal of one field starts with that field's name in the API.
  const [, named, reason] = message.match(/^(\w+): (.*)/s) ?? [];
  const field = place.elements?.namedItem(name ?? named);
  const label = !name && field?.labels?.[0];

  const note = Object.assign(document.createElement("p"), { className: `note ${isBusy ? "muted" : ok ? "good" : "danger"}` });
  if (heading) note.append(Object.assign(document.createElement("strong"), { textContent: `${heading} ` }));
  note.append(label ? `${label.textContent}: ${reason}` : message);
  $(".outcome", place).replaceChildren(note);
  if (field) {
    field.closest("details")?.setAttribute("open", "");
    field.ariaInvalid = "true";
    field.focus();
  }
  note.scrollIntoView({ block: "nearest" });
}
