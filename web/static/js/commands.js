// Sends commands in order. A message waits in the browser's storage until the server has it; since the server knows
// a repeated id, any tab may send it any number of times.

import { UNREACHABLE, base, newId, onEvent, readStorage, session as currentSession, writeStorage } from "./frame/page.js";

const MESSAGE_TYPES = ["prompt", "follow_up", "steer"];
const RETRY_STATUSES = [401, 408, 429, 502, 503, 504];
const EXPIRY_MS = 8000; // Any other command is given up after this: a late Stop would hit another turn.
const REQUEST_MS = 10_000; // And a millisecond more for every ten characters.
const RETRY_MS = 1500;
const OUTBOX = `outbox${base}:`;

const ownEntries = new Map(); // This tab's entries, kept in memory too in case the storage is full.
let lastOrder = 0;
let isSending, retryTimer;

/** The server's error that commands are being retried for, such as a full disk. */
export let retryReason;

const emit = (name, detail) => document.dispatchEvent(new CustomEvent(`moorage:${name}`, { detail }));

/** Returns the unsent entries of all tabs, oldest first. Each has its own storage key, so no tab overwrites another's. */
function outbox() {
  const keys = Object.keys(localStorage).filter((key) => key.startsWith(`moorage:${OUTBOX}`));
  const stored = keys.map((key) => readStorage(key.slice("moorage:".length))).filter((it) => it && !ownEntries.has(it.command.id));
  return [...stored, ...ownEntries.values()].sort((a, b) => a.order - b.order);
}

/** Returns a session's commands that the server has not confirmed, oldest first. */
export const pending = (session = currentSession) => outbox().flatMap((it) => (it.session === session ? it.command : []));

/** Resolves once the command is committed, or rejects with `{code, message}`. */
export function send(fields, session = currentSession) {
  return new Promise((resolve, reject) => {
    const command = { id: newId(), ...fields };
    const entry = { session, command, order: (lastOrder = Math.max(Date.now(), lastOrder + 1)) };
    if (MESSAGE_TYPES.includes(command.type)) entry.isUnstored = !writeStorage(OUTBOX + command.id, entry);
    else {
      entry.signal = AbortSignal.timeout(EXPIRY_MS);
      entry.signal.onabort = () => ownEntries.has(command.id) && settle(entry, retryReason ?? { code: "offline", message: UNREACHABLE });
    }
    ownEntries.set(command.id, Object.assign(entry, { resolve, reject }));
    emit("outbox", command);
    flush();
  });
}

function settle({ session, command, resolve, reject }, error) {
  ownEntries.delete(command.id);
  writeStorage(OUTBOX + command.id, null);
  emit("outbox");
  if (!error) return resolve?.();
  emit("error", { ...error, command, session });
  reject?.(error);
}

/** Posts one entry. Resolves to false if it must be retried. */
async function post(entry) {
  const body = JSON.stringify(entry.command);
  const response = await fetch(`${base}/api/sessions/${entry.session}/commands`, {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body,
    signal: entry.signal ?? AbortSignal.timeout(REQUEST_MS + Math.ceil(body.length / 10)),
  }).catch(() => null);
  const { error } = (await response?.json().catch(() => null)) ?? {};
  const isFinal = response && !RETRY_STATUSES.includes(response.status);
  const before = retryReason;
  retryReason = isFinal ? undefined : error;
  if (retryReason?.message !== before?.message) emit("outbox");
  if (!isFinal) return false;
  settle(entry, response.ok ? null : (error ?? { code: "refused", message: `The server answered ${response.status}.` }));
  return true;
}

async function flush() {
  if (isSending) return;
  isSending = true;
  clearTimeout(retryTimer);
  let entry;
  while ((entry = outbox()[0]) && (await post(entry)));
  isSending = false;
  if (entry) retryTimer = setTimeout(flush, RETRY_MS);
}

/** Sends a control's `data-command`, with a form's fields. Resolves to whether it was accepted. */
async function sendFor(control, fields) {
  if (control.ariaBusy) return false;
  control.ariaBusy = "true";
  const sending = send({ ...JSON.parse(control.dataset.command), ...fields }, control.closest("[data-asker]")?.dataset.asker);
  const isAccepted = await sending.then(() => true, () => false);
  control.ariaBusy = null;
  emit("settled", { control, isAccepted });
  return isAccepted;
}

document.addEventListener("click", ({ target }) => {
  const button = target.closest("button[data-command]");
  if (button) sendFor(button);
});

document.addEventListener("submit", async (event) => {
  const form = event.target;
  if (!form.dataset.command) return;
  event.preventDefault();
  if (await sendFor(form, Object.fromEntries(new FormData(form, event.submitter)))) form.reset();
});

onEvent("synced", flush);
addEventListener("online", flush);
addEventListener("storage", ({ key }) => key?.includes(OUTBOX) && emit("outbox"));
addEventListener("beforeunload", (event) => [...ownEntries.values()].some((it) => it.isUnstored) && event.preventDefault());
