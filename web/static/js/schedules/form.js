// Runs the form that adds or edits a schedule. What has been typed outlasts the tab, until it is saved or cancelled.

import { DraftStore } from "../frame/draft-store.js";
import { $, request } from "../frame/page.js";

const FOR_NEW_SESSIONS = ["machine", "workspace", "model", "mode", "sandbox", "worktree"];
const PREVIEW_MS = 200;

const dialog = $("#schedule-dialog");
const keyOf = (field) => (field.type === "checkbox" ? "checked" : "value");
const fieldsOf = (form) => [...form.elements].filter((field) => field.name && !field.matches("button"));
const valuesOf = (form) => Object.fromEntries(fieldsOf(form).map((field) => [field.name, field[keyOf(field)]]));

/** Returns the form as the API takes it. */
function scheduleOf(form) {
  const { repeat, time, at, cron, dollars, requests, revision, ...rest } = valuesOf(form);
  const [hour, minute] = time.split(":").map(Number);
  const when = repeat === "once" ? { at } : { cron: repeat === "cron" ? cron : `${minute} ${hour} * * ${repeat}` };
  const unset = Object.fromEntries(["session", "workspace", "model"].map((name) => [name, rest[name] || null]));
  return { ...rest, ...unset, ...when, budget: { dollars: Number(dollars), requests: Number(requests) } };
}

function showFields({ elements }) {
  const repeat = elements.repeat.value;
  elements.at.disabled = repeat !== "once";
  elements.cron.disabled = repeat !== "cron";
  elements.time.disabled = repeat === "once" || repeat === "cron";
  for (const name of FOR_NEW_SESSIONS) elements[name]?.toggleAttribute("disabled", Boolean(elements.session.value));
}

async function preview(form) {
  const asked = JSON.stringify(scheduleOf(form));
  const response = await request("/schedules/preview", { method: "POST", json: scheduleOf(form) }).catch(() => null);
  const html = (await response?.text()) ?? "";
  if (asked === JSON.stringify(scheduleOf(form))) $("#schedule-preview", form).innerHTML = html;
}

async function save(form, mayOverwrite) {
  const { id } = form.dataset;
  const { at, timezone, revision } = form.elements;
  const json = scheduleOf(form);
  if (!id) return request("/api/schedules", { method: "POST", json });
  // The field shows no seconds, so sending it back would move the time.
  if (json.at === at.defaultValue && timezone.value === timezone.defaultValue) delete json.at;
  return request(`/api/schedules/${id}`, { method: "PATCH", json: { ...json, revision: mayOverwrite ? null : Number(revision.value) } });
}

export async function openForm(id, onChange) {
  dialog.innerHTML = await (await request(`/schedules/form?id=${id}`)).text();
  const form = $("form", dialog);
  const { timezone, overwrite, cancel, delete: remove } = form.elements;
  const [alert, draft] = [$("[role=alert]", form), new DraftStore(`schedule:${id}`)];
  let timer;

  timezone.value ||= Intl.DateTimeFormat().resolvedOptions().timeZone;
  for (const field of draft.value ? fieldsOf(form) : []) field[keyOf(field)] = draft.value[field.name];

  function close() {
    draft.save(null);
    dialog.close();
    onChange();
  }

  async function attempt(action) {
    if (form.ariaBusy) return;
    form.ariaBusy = "true";
    try {
      await action();
      close();
    } catch (error) {
      Object.assign(alert, { textContent: error.message, hidden: false });
      overwrite.hidden = error.code !== "changed_elsewhere";
      alert.scrollIntoView({ block: "nearest" });
    }
    form.ariaBusy = null;
  }

  form.oninput = ({ target }) => {
    if (target.name === "machine") form.elements.workspace.value = target.selectedOptions[0].dataset.workspace ?? "";
    draft.save(valuesOf(form));
    showFields(form);
    clearTimeout(timer);
    timer = setTimeout(preview, PREVIEW_MS, form);
  };
  form.onsubmit = (event) => {
    event.preventDefault();
    attempt(() => save(form, event.submitter === overwrite));
  };
  form.addEventListener("invalid", ({ target }) => target.closest("details")?.toggleAttribute("open", true), true);
  cancel.onclick = close;
  remove?.addEventListener("click", ({ detail: clicks }) => {
    if (!remove.matches(".quiet")) return clicks < 2 && attempt(() => request(`/api/schedules/${id}`, { method: "DELETE" }));
    remove.classList.replace("quiet", "danger");
    $("span", remove).textContent = "Delete for good";
  });

  showFields(form);
  await preview(form);
  dialog.showModal();
}
