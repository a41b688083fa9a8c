// Collects the JSON that a form or button of /settings sends. A PATCH holds only the fields that the person
// changed, since the others may have been changed in another tab.

function headersIn(text) {
  const lines = text.split("\n").filter((line) => line.trim());
  if (!lines.every((line) => line.includes(":"))) throw new Error("headers: Write each as Name: value.");
  return Object.fromEntries(lines.map((line) => line.trim().split(/\s*:\s*(.*)/, 2)));
}

function isChanged(field) {
  if (field.options) return field.selectedIndex !== Math.max(0, [...field.options].findIndex((option) => option.defaultSelected));
  return field.type === "checkbox" ? field.checked !== field.defaultChecked : field.value !== field.defaultValue;
}

/** Returns whether to send a field. A hidden one identifies the resource, and a form that saves on change has only one. */
function isSent(form, name) {
  if (form.dataset.method !== "PATCH" || "onChange" in form.dataset) return true;
  const field = form.elements[name];
  return field.type === "hidden" || isChanged(field);
}

export function fieldsOf(source) {
  const { fields, toggles, list } = source.dataset;
  if (list) return { [list]: new FormData(source).getAll(list).filter(Boolean) };
  if (toggles) return { ...JSON.parse(fields), [toggles]: source.ariaPressed !== "true" };
  if (!source.elements) return fields && JSON.parse(fields);
  const sent = [...new FormData(source)].filter(([name]) => isSent(source, name));
  return Object.fromEntries(sent.map(([name, value]) => [name, name === "headers" ? headersIn(value) : value || null]));
}

/** Returns a path such as /api/secrets/{name} filled in, and takes those fields out of the JSON. */
export function withFields(path, json) {
  return path.replace(/\{(\w+)\}/g, (_, name) => {
    const value = json[name];
    delete json[name];
    return encodeURIComponent(value);
  });
}

/** Makes the saved values a form's defaults. What was typed since it was sent stays. */
export function showSaved(form, sent, saved) {
  for (const [name, value] of Object.entries(saved)) {
    const field = form.elements[name];
    if (field?.type === "hidden") field.value = value;
    else if (name in sent) field.defaultValue = sent[name] ?? "";
    else if (field && !isChanged(field)) field.value = field.defaultValue = value ?? "";
  }
}
