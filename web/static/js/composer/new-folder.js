// Makes a folder or a clone for a new session, and puts it into the Workspace field.

import { $, UNREACHABLE, onMachine, readStorage, request, writeStorage } from "../frame/page.js";
import { messageBox, updateDraft } from "./draft.js";

const POLL_MS = 400;
const dialog = $("#new-folder");
const [form, alert, status, submit] = ["form", "[role=alert]", "[role=status]", ".primary"].map((each) => $(each, dialog));
const { address, workspace } = form.elements;

/** The folder that the dialog proposes to work in, with a slash at its end. */
let parent = "";
let isNamed = false;
/** The clone that this tab waits for: its id, and what the dialog shows again after a reload. */
let running = readStorage("clone", sessionStorage);

async function send(path, method, json) {
  const query = String(new URLSearchParams(running?.place ?? onMachine()));
  return (await request(`/api/${path}${query && `?${query}`}`, { method, json })).json();
}

async function waitForClone(id) {
  const source = address.value.trim().replace(/^(https?:\/\/)[^/]*@/i, "$1"); // A token is not stored.
  writeStorage("clone", (running = { id, source, folder: workspace.value, place: onMachine() }), sessionStorage);
  try {
    for (;;) {
      const clone = await send(`clones/${id}`).catch((error) => {
        if (error.message !== UNREACHABLE && error.code !== "machine_away") throw error;
        return { state: "running", message: "Waiting for the server" };
      });
      if (clone.state === "failed") throw new Error(clone.message);
      if (clone.state !== "running") return clone.state === "done" ? clone : null;
      $("span:last-child", status).textContent = clone.message;
      status.hidden = false;
      await new Promise((resolve) => setTimeout(resolve, POLL_MS));
    }
  } finally {
    writeStorage("clone", (running = null), sessionStorage);
  }
}

async function run(work) {
  if (form.ariaBusy) return;
  form.ariaBusy = address.readOnly = workspace.readOnly = alert.hidden = true;
  try {
    const made = await work();
    dialog.close();
    if (!made) return;
    $("#workspace").value = made.workspace;
    updateDraft({ workspace: made.workspace, ...onMachine() });
    form.reset();
    isNamed = false;
    messageBox.focus();
  } catch ({ message }) {
    Object.assign(alert, { textContent: message, hidden: false });
    if (!dialog.open) dialog.showModal();
  } finally {
    form.ariaBusy = null;
    address.readOnly = workspace.readOnly = false;
    status.hidden = true;
  }
}

function propose() {
  const name = address.value.trim().replace(/(\.git)?\/*$/, "").split(/[/:]/).at(-1);
  if (!isNamed) workspace.value = parent + name;
  submit.textContent = address.value.trim() ? "Clone" : "Create";
}

$("#open-new-folder").onclick = () => {
  parent = $("#workspace").placeholder.replace(/\/*$/, "/");
  if (!running) propose();
  dialog.showModal();
};
$("#workspace").addEventListener("moorage:machine", () => (isNamed = false));
address.oninput = propose;
workspace.oninput = () => (isNamed = true);
$("[data-close]", dialog).onclick = () => running && send(`clones/${running.id}`, "DELETE").catch(() => dialog.showModal());
form.onsubmit = (event) => {
  event.preventDefault();
  if (workspace.value === parent) {
    Object.assign(alert, { textContent: "Add the new folder’s name.", hidden: false });
    workspace.focus();
    return workspace.setSelectionRange(parent.length, parent.length);
  }
  const json = { workspace: workspace.value };
  run(async () => {
    if (!address.value.trim()) return send("folders", "POST", json);
    return waitForClone((await send("clones", "POST", { ...json, address: address.value })).id);
  });
};

if (running) {
  [address.value, workspace.value, isNamed] = [running.source, running.folder, true];
  propose();
  dialog.showModal();
  run(() => waitForClone(running.id));
}
