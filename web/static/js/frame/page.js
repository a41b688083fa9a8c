// Helpers for every module: the DOM, requests to the server, and the browser's storage.

export const { base, session, site } = document.body.dataset;
export const root = document.documentElement;

export const $ = (selector, within = document) => within.querySelector(selector);
export const $$ = (selector, within = document) => [...within.querySelectorAll(selector)];
export const clone = (template) => $(template).content.firstElementChild.cloneNode(true);
export const parseHtml = (html) => Object.assign(document.createElement("template"), { innerHTML: html }).content;

/** Returns whether a session's sidebar row or top bar has a flag, such as "pinned". */
export const hasFlag = (subject, flag) => Boolean(subject?.matches(`[data-is~="${flag}"]`));

/** Safari ends a composition before the key that confirms it, and marks that key with code 229. */
export const isComposing = (event) => event.isComposing || event.keyCode === 229;

/** Returns whether the person has taken over the agent's browser or desktop, or has just asked to. */
export const isScreenTakenOver = () => Boolean($(".docked.taken, .live-view[data-asked]"));

/** Returns the query that leads a request to the page's machine, where there are several. */
export const onMachine = () => ($("#machine") ? { machine: $("#machine").value } : {});

// Plain HTTP has no crypto.randomUUID.
export const newId = () => Array.from(crypto.getRandomValues(new Uint32Array(4)), (word) => word.toString(36)).join("");

export const UNREACHABLE = "The server cannot be reached. Try again when the connection is back.";

export function parseError(body) {
  try {
    const { code, message } = JSON.parse(body).error;
    return Object.assign(new Error(message), { code });
  } catch {
    return new Error(UNREACHABLE); // There was no response, or a proxy's.
  }
}

/** Sends a request. Resolves to a successful response, or rejects with a message for the person. */
export async function request(path, { method, json, signal } = {}) {
  const headers = { "Content-Type": "application/json", "HX-Request": "true" };
  const response = await fetch(base + path, { method, headers, signal, body: JSON.stringify(json) }).catch(() => null);
  if (response?.ok) return response;
  throw parseError(await response?.text());
}

/** Makes a loader of fragments whose every call cancels the one before. A cancelled call resolves to null. */
export function latestOnly() {
  let running;
  return async (path, query) => {
    running?.abort();
    const { signal } = (running = new AbortController());
    const loading = path ? request(`${path}?${new URLSearchParams(query)}`, { signal }) : Promise.reject();
    const html = await loading.then((response) => response.text()).catch(() => "");
    return signal.aborted ? null : html;
  };
}

export const readStorage = (key, storage = localStorage) => JSON.parse(storage.getItem(`moorage:${key}`));

/** Stores a value, or with null removes it. Returns false if the storage is full. */
export function writeStorage(key, value, storage = localStorage) {
  try {
    if (value === null) storage.removeItem(`moorage:${key}`);
    else storage.setItem(`moorage:${key}`, JSON.stringify(value));
    return true;
  } catch {
    return false;
  }
}

export function onEvent(type, listener) {
  document.addEventListener("moorage:event", ({ detail }) => detail.type === type && listener(detail.data));
}
