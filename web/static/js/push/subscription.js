// Subscribes this browser to push, and keeps that in step with the server. Other pages load it only once push is on.

import { base, readStorage, request, writeStorage } from "../frame/page.js";

// Without the stamp of the other static files, the worker's address outlasts an upgrade.
const FOLDER = `${base}/static/js/push/`;
const [RECIPIENT, ENDPOINT] = [`push${base}`, `push-endpoint${base}`];

export const recipientId = () => readStorage(RECIPIENT);

const call = async (method, path, json) => (await request(`/api/notifications/${path}`, { method, json })).json();
const bytesOf = (key) => Uint8Array.from(atob(key.replaceAll("-", "+").replaceAll("_", "/")), (each) => each.charCodeAt(0));

async function activeRegistration() {
  const registration = await navigator.serviceWorker.register(`${FOLDER}worker.js`);
  const worker = registration.installing ?? registration.waiting;
  while (!registration.active) {
    if (worker.state === "redundant") throw new Error("The browser could not start the worker for push.");
    await new Promise((resolve) => worker.addEventListener("statechange", resolve, { once: true }));
  }
  return registration;
}

async function subscribe() {
  const [{ pushManager }, { key }] = await Promise.all([activeRegistration(), call("POST", "push-key")]);
  await (await pushManager.getSubscription())?.unsubscribe(); // It may have ended, or be for another key.
  const subscription = await pushManager.subscribe({ userVisibleOnly: true, applicationServerKey: bytesOf(key) });
  const [earlier, { id }] = [recipientId(), await call("PUT", "subscription", subscription)];
  writeStorage(RECIPIENT, id);
  writeStorage(ENDPOINT, subscription.endpoint);
  if (earlier && earlier !== id) await remove(earlier);
  document.dispatchEvent(new Event("recipients-changed"));
}

const remove = (id) => request(`/api/notifications/recipients/${id}`, { method: "DELETE" }).catch(() => {});

async function forget(registration) {
  for (const key of [RECIPIENT, ENDPOINT]) writeStorage(key, null);
  await registration?.unregister();
  document.dispatchEvent(new Event("recipients-changed"));
}

async function compare() {
  const id = recipientId();
  if (!id) return;
  const registration = await navigator.serviceWorker.getRegistration(FOLDER);
  if (Notification.permission !== "granted") return remove(id).then(() => forget(registration));
  // Read first, so that none is newer than the answer. The lock is the worker's.
  const shown = await navigator.locks.request("notifications", () => registration?.getNotifications() ?? []);
  const status = await call("GET", `recipients/${id}`).catch((error) => (error.code === "not_found" ? null : Promise.reject(error)));
  if (!status) return forget(registration);
  for (const each of shown) if (!status.open.includes(each.tag) || base + each.data.path === location.pathname) each.close();
  const subscription = await registration?.pushManager.getSubscription();
  if (status.recipient.has_ended || subscription?.endpoint !== readStorage(ENDPOINT)) await subscribe();
}

/** Two tabs that subscribed at once would end each other's subscription. */
const alone = (work) => navigator.locks.request(RECIPIENT, work);

export async function turnOn() {
  if ((await Notification.requestPermission()) !== "granted") {
    throw new Error("The browser blocks notifications for this site. Allow them in its site settings.");
  }
  await alone(subscribe);
}

/** Closes what has been dealt with, renews an ended subscription, and notices that push was turned off elsewhere. */
export const refresh = async () => recipientId() && alone(compare).catch(() => {});
