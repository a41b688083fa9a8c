// Tells a person who is looking elsewhere that a session has finished or waits: by title, icon and notification.

import { send } from "../commands.js";
import { $, $$, base, is, onFrame, recall, remember, root, session, site } from "./page.js";

/** Long enough for a tab that shows the session to mark it as seen. */
const GRACE_MS = 1000;
const NEWS = { waiting: "Waiting for you", unread: "Finished", failed: "Failed" };

const icon = $("link[rel=icon]");
const plainIcon = icon.href;
const plainTitle = document.title;
const needs = new Map();
const unnoticed = new Set();

const head = () => $("#session-head");
const isLookedAt = () => document.visibilityState === "visible" && document.hasFocus();

export const canAskToNotify = () => window.isSecureContext && window.Notification?.permission === "default";

function needOf(subject) {
  const { mark } = subject.dataset;
  return mark === "waiting" ? !is(subject, "paused") && mark : is(subject, "unread") && mark !== "working" && mark;
}

function observe(subject) {
  const { id, title } = subject.dataset;
  const [before, need] = [needs.get(id), needOf(subject)];
  needs.set(id, need);
  if (!need) unnoticed.delete(id);
  else if (before !== undefined && before !== need) setTimeout(() => needs.get(id) === need && tell(id, title, need), GRACE_MS);
  show();
}

function tell(id, title, need) {
  if (isLookedAt() || recall("watched") === id) return;
  unnoticed.add(id);
  show();
  // Android has the class, but lets only a service worker use it.
  if (window.Notification?.permission !== "granted" || /Android/.test(navigator.userAgent)) return;
  const notification = new Notification(title, { body: NEWS[need], tag: id, icon: $("link[rel=apple-touch-icon]").href });
  notification.onclick = () => {
    focus();
    notification.close();
    if (id !== session) location.assign(`${base}/s/${id}`);
  };
}

function show() {
  const name = session ? `${head().dataset.title} · ${site}` : plainTitle;
  const title = unnoticed.size ? `(${unnoticed.size}) ${name}` : name;
  const picture = unnoticed.size ? plainIcon.replace(/icon\.svg$/, "attention.svg") : plainIcon;
  if (document.title !== title) document.title = title;
  if (icon.href !== picture) icon.href = picture;
}

function look() {
  if (isLookedAt()) remember("watched", session ?? null);
  else if (recall("watched") === session) remember("watched", null);
  if (!isLookedAt()) return;
  unnoticed.clear();
  show();
  if (is(head(), "unread") && root.dataset.connection === "online") send({ type: "mark_seen" }).catch(() => {});
}

if (session) {
  observe(head());
  new MutationObserver(() => {
    observe(head());
    look();
  }).observe(head(), { attributeFilter: ["data-is", "data-title", "data-mark"] });
}
$$(".row").forEach((row) => row.dataset.id === session || observe(row));
document.addEventListener("moorage:session", ({ detail: row }) => row.dataset.id === session || observe(row));
for (const change of ["focus", "blur", "visibilitychange"]) addEventListener(change, look);
onFrame("synced", look);
look();
