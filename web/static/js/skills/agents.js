// Edits the person's kinds of agent. Unsaved text outlasts the tab, along with the text that it started from.

import { DraftStore } from "../frame/draft-store.js";
import { $, $$, request } from "../frame/page.js";
import { showError, toast } from "../frame/toasts.js";

const list = $("#agent-list");
const newForm = $("#new-agent");

const addressOf = (file) => `/api/agents/${file.split("/").map(encodeURIComponent).join("/")}`;
const save = (file, content, base) => request(addressOf(file), { method: "PUT", json: { content, base } });
const fileFor = (content) => `${content.match(/^name:\s*["']?([\w .-]+)/m)?.[1].trim().replaceAll(" ", "-") ?? "agent"}.md`;

async function reload() {
  const open = $$("details[open]", list).map(({ dataset }) => dataset.path);
  list.innerHTML = await (await request(`/agents/list${location.search}`)).text();
  for (const row of $$("details", list)) row.open = open.includes(row.dataset.path);
  $$("form[data-file]", list).forEach(attach);
}

async function storedContent(file) {
  const { agents } = await (await request("/api/agents")).json();
  return agents.find((agent) => agent.file === file)?.content ?? null;
}

function attach(form) {
  const { content: field, overwrite } = form.elements;
  const { file } = form.dataset;
  const draft = new DraftStore(`agent:${file ?? ""}`);
  const alert = $("[role=alert]", form);
  let base = file ? (draft.value?.base ?? field.defaultValue) : null;
  if (draft.value) {
    field.value = draft.value.text;
    if (file) form.closest("details").open = true;
    else form.hidden = false;
  }
  field.oninput = () => draft.save(field.value === field.defaultValue ? null : { text: field.value, base });

  form.onreset = () => {
    draft.save(null);
    alert.hidden = true;
    if (file) reload().catch(showError);
    else form.hidden = true;
  };

  form.onsubmit = async (event) => {
    event.preventDefault();
    if (field.readOnly) return;
    field.readOnly = true;
    try {
      if (overwrite && event.submitter === overwrite) base = await storedContent(file);
      await save(file ?? fileFor(field.value), field.value, base);
      form.reset();
      if (!file) await reload();
      toast("Saved. Sub-agents that start from now on get it.");
    } catch (error) {
      Object.assign(alert, { textContent: error.message, hidden: false });
      if (overwrite) overwrite.hidden = error.code !== "changed_elsewhere";
    }
    field.readOnly = false;
  };
}

function startNew(content) {
  newForm.hidden = false;
  const field = newForm.elements.content;
  if (content && field.value !== field.defaultValue) toast("Create or cancel the new agent first.");
  else if (content) Object.assign(field, { value: content }).oninput();
  field.focus();
}

async function remove(file) {
  const { content } = await (await request(addressOf(file), { method: "DELETE" })).json();
  toast(`Deleted ${file}.`, { undo: () => save(file, content, null).then(reload).catch(showError) });
  await reload();
}

list.addEventListener("click", ({ target }) => {
  const { name, form } = target.closest("button") ?? {};
  if (name === "copy") startNew(form.elements.content.value);
  if (name === "delete") remove(form.dataset.file).catch(showError);
});

$("#add-agent").onclick = () => startNew();
[newForm, ...$$("form[data-file]", list)].forEach(attach);
