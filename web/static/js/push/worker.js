// The service worker that shows pushes. Its scope is this folder, so it controls no page and sees no request.

const BASE = new URL("../../..", location).href.slice(0, -1);
/** Browsers look for a visible notification after each push, Firefox three seconds later, and penalise its absence. */
const CLEAR_AFTER_MS = 5000;

const windows = () => clients.matchAll({ type: "window", includeUncontrolled: true });

/** Runs one piece of work at a time. Chromium can lose track of a notification if the list is read while it appears. */
const inTurn = (work) => navigator.locks.request("notifications", work);

async function closeWhere(test) {
  for (const notification of await registration.getNotifications()) if (test(notification)) notification.close();
}

async function receive({ tag, title, body, path, clears, sent_at: sentAt, open }) {
  const shown = await registration.getNotifications();
  // Pushes can overtake each other. The newer one is shown again then, since each push has to show something.
  const newer = shown.find((each) => each.tag === tag && each.data.sentAt > sentAt);
  if (newer) return registration.showNotification(newer.title, { tag, body: newer.body, icon: newer.icon, data: newer.data, silent: true });

  if (!clears || !(await windows()).some((each) => each.focused)) {
    const sound = clears ? { silent: true } : { renotify: true };
    await registration.showNotification(title, { tag, body, icon: `${BASE}/static/icons/icon-192.png`, data: { path, sentAt }, ...sound });
  }
  // Apple's devices replace nothing by its tag, and get no push that clears, so each push tidies up.
  await closeWhere((each) => each.data.sentAt < sentAt && (each.tag === tag || !open.includes(each.tag)));
  if (clears) setTimeout(() => inTurn(() => closeWhere((each) => each.tag === tag && each.data.sentAt === sentAt)), CLEAR_AFTER_MS);
}

async function openPage(url) {
  const existing = (await windows()).find((each) => each.url.split("#")[0] === url);
  await (existing ? existing.focus() : clients.openWindow(url));
}

addEventListener("push", (event) => event.waitUntil(inTurn(() => receive(event.data.json()))));

addEventListener("notificationclick", (event) => {
  event.notification.close();
  event.waitUntil(openPage(BASE + event.notification.data.path));
});
