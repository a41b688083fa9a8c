// Creates a session with the settings of the home page's composer, and opens it.

import { base, request } from "../frame/page.js";
import { form } from "./draft.js";

/** The form's fields that configure a new session. */
const SETTINGS = ["machine", "workspace", "model", "thinking", "mode", "sandbox", "worktree"];
/** How long a new session's page waits for its first message. After that it opens with the message pending. */
const FIRST_MESSAGE_MS = 1000;

/** The session that this page created, and its settings, until the first message is sent. */
let created = null;

/** Resolves to the session's id. A new branch is named after `text`. */
export async function create(text) {
  const json = Object.fromEntries([...new FormData(form)].filter(([name, value]) => SETTINGS.includes(name) && value.trim()));
  const settings = JSON.stringify(json);
  if (created?.settings !== settings) {
    if (json.worktree === ":new") Object.assign(json, { worktree: true, branch_hint: [...text].slice(0, 300).join("") });
    const { id } = await (await request("/api/sessions", { method: "POST", json })).json();
    created = { id, settings };
  }
  return created.id;
}

/** A message is stored in the outbox, but a shell command is not, so it must arrive before the page is left. */
export async function open(id, sending, isShell) {
  await (isShell ? sending : Promise.race([sending, new Promise((resolve) => setTimeout(resolve, FIRST_MESSAGE_MS))]));
  created = null;
  location.assign(`${base}/s/${id}`);
}
