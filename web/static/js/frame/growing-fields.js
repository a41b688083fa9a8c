// Makes a textarea grow with its text, in a browser without `field-sizing`. Others never load this.

const FIELDS = ":is(.question, #dock, #editor) textarea";

function fit(field) {
  // Holding the height of what surrounds it keeps the page still while the field is measured.
  const around = field.parentElement;
  around.style.minHeight = `${around.offsetHeight}px`;
  field.style.height = "";
  const missing = field.scrollHeight - field.clientHeight;
  if (missing > 0) field.style.height = `${field.offsetHeight + missing}px`;
  around.style.minHeight = "";
}

for (const type of ["focusin", "input"]) document.addEventListener(type, ({ target }) => target.matches?.(FIELDS) && fit(target));
