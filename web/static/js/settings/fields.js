// Collects the JSON that a form or button of /settings sends. A PATCH holds only the fields that the person
// changed, since the others may have been changed in another tab.

function headersIn(text) {
  const lines = text.split("\n").filter((line) => line.trim());
  if (!lines.every((line) => line.includes(":"))) throw new Error("headers: Write each as Name: value.");
  return Object.fromEntries(lines.map((line) => line.trim().split(/\s*:\s*(.*)/, 2)));
}

/** Returns the changes to a list of names and values. A removed name is null, and one without a value is left as it is. */
function changedPairs(field) {
  const parse = (text) =>
    text.split("\n").filter((line) => line.trim()).map((line) => {
      const at = line.indexOf(field.dataset.pairs);
      if (at < 1) throw new Error(`${field.name}: Write each as ${field.placeholder}`);
      return [line.slice(0, at).trim(), line.slice(at + 1).trim()];
    });
  const now = new Map(parse(field.value));
  const removed = parse(field.defaultValue).filter(([name]) => !now.has(name));
  return Object.fromEntries([...removed.map(([name]) => [name, null]), ...[...now].filter(([, value]) => value)]);
}

function valueOf(field, name, value) {
  if (field.dataset?.pairs) return changedPairs(field);
  if (field.dataset?.words === "") return value.split(/[\s,]+/).filter(Boolean);
  return name === "headers" ? headersIn(value) : value || (field.dataset?.blank ?? null);
}

function isChanged(field) {
  if (field.options) return field.selectedIndex !== Math.max(0, [...field.options].findIndex((option) => option.defaultSelected));
  return field.type === "checkbox" ? field.checked !== field.defaultChecked : field.value !== field.defaultValue;
}

/** Returns whether to send a field. A hidden one identifies the resource, and a form that saves on change has only one. */
function isSent(form, name) {
  const field = form.elements[name];
  if (field.dataset?.ifChanged === "") return isChanged(field);
  if (form.dataset.method !== "PATCH" || "onChange" in form.dataset) return true;
  return field.type === "hidden" || isChanged(field);
}

/** Gathers checkboxes with `data-many` into a list, and fields such as `budget.dollars` into an object. Each is sent whole. */
function withGroups(form, json) {
  const groups = Map.groupBy(form.querySelectorAll("[data-many], [name*='.']"), ({ name }) => name.split(".")[0]);
  for (const [group, fields] of groups) {
    fields.forEach(({ name }) => delete json[name]);
    if (form.dataset.method === "PATCH" && !fields.some(isChanged)) continue;
    const entries = fields.map(({ name, value }) => [name.split(".")[1], value]);
    json[group] = "many" in fields[0].dataset ? new FormData(form).getAll(group) : Object.fromEntries(entries);
  }
  return json;
}

export function fieldsOf(source) {
  const { fields, toggles, list } = source.dataset;
  if (list) return { [list]: new FormData(source).getAll(list).filter(Boolean) };
  if (toggles) return { ...JSON.parse(fields), [toggles]: source.ariaPressed !== "true" };
  if (!source.elements) return fields && JSON.parse(fields);
  const flags = [...source.querySelectorAll("[type=checkbox][name]:not([value])")].map((box) => [box.name, String(box.checked)]);
  const sent = [...new FormData(source), ...flags].filter(([name]) => isSent(source, name));
  const json = Object.fromEntries(sent.map(([name, value]) => [name, valueOf(source.elements[name], name, value)]));
  return withGroups(source, json);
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
