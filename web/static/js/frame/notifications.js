// Shows in the tab's title and icon, and by notification, that a session has finished or is waiting.

import { send } from "../commands.js";
import { $, $$, base, hasFlag, onEvent, readStorage, root, session, site, writeStorage } from "./page.js";

/** Long enough for a tab that shows the session to mark it as seen. */
const GRACE_MS = 1000;
const MESSAGES = { waiting: "Waiting for you", unread: "Finished", failed: "Failed" };

const icon = $("link[rel=icon]");
const plainIcon = icon.href;
const plainTitle = document.title;
const statuses = new Map();
const unseen = new Set();

const head = () => $("#session-head");
const hasPush = () => readStorage(`push${base}`);
const isFocused = () => document.visibilityState === "visible" && document.hasFocus();

export const canAskToNotify = () => window.isSecureContext && window.Notification?.permission === "default";

function statusOf(subject) {
  const { mark } = subject.dataset;
  return mark === "waiting" ? !hasFlag(subject, "paused") && mark : hasFlag(subject, "unread") && mark !== "working" && mark;
}

function observe(subject) {
  const { id, title, active } = subject.dataset;
  const [before, status] = [statuses.get(id), statusOf(subject)];
  // On a busy server, the first row that comes of a session may be its last.
  const isNews = before === undefined ? Date.parse(active) > performance.timeOrigin : before !== status;
  statuses.set(id, status);
  if (!status) unseen.delete(id);
  else if (isNews) setTimeout(() => statuses.get(id) === status && notify(id, title, status), GRACE_MS);
  renderBadge();
}

function notify(id, title, status) {
  if (isFocused() || readStorage("watched") === id) return;
  unseen.add(id);
  renderBadge();
  // Android has the class, but lets only a service worker use it.
  if (hasPush() || window.Notification?.permission !== "granted" || /Android/.test(navigator.userAgent)) return;
  const notification = new Notification(title, { body: MESSAGES[status], tag: id, icon: $("link[rel=apple-touch-icon]").href });
  notification.onclick = () => {
    focus();
    notification.close();
    if (id !== session) location.assign(`${base}/s/${id}`);
  };
}

function renderBadge() {
  const name = session ? `${head().dataset.title} · ${site}` : plainTitle;
  const title = unseen.size ? `(${unseen.size}) ${name}` : name;
  const picture = unseen.size ? plainIcon.replace(/icon\.svg$/, "attention.svg") : plainIcon;
  if (document.title !== title) document.title = title;
  if (icon.href !== picture) icon.href = picture;
}

function onFocusChange() {
  if (isFocused()) writeStorage("watched", session ?? null);
  else if (readStorage("watched") === session) writeStorage("watched", null);
  if (!isFocused()) return;
  unseen.clear();
  renderBadge();
  if (hasFlag(head(), "unread") && root.dataset.connection === "online") send({ type: "mark_seen" }).catch(() => {});
}

if (session) {
  observe(head());
  new MutationObserver(() => {
    observe(head());
    onFocusChange();
  }).observe(head(), { attributeFilter: ["data-is", "data-title", "data-mark"] });
}
$$(".row").forEach((row) => row.dataset.id === session || observe(row));
document.addEventListener("moorage:session", ({ detail: row }) => row.dataset.id === session || observe(row));
const refreshPush = () => hasPush() && !document.hidden && import("../push/subscription.js").then((push) => push.refresh());
addEventListener("visibilitychange", refreshPush);
refreshPush();
for (const change of ["focus", "blur", "visibilitychange"]) addEventListener(change, onFocusChange);
onEvent("synced", onFocusChange);
onFocusChange();
