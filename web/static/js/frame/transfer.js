// Adds the Fork, Share, Export and Import actions.

import { actions } from "./actions.js";
import { base, request, session } from "./page.js";
import { showError, toastOnNextPage } from "./toasts.js";

const dialogs = () => import("../sharing/dialogs.js");
let isForking = false;

async function fork(id, seq) {
  if (isForking) return;
  isForking = true;
  try {
    const made = await (await request(`/api/sessions/${id}/fork`, { method: "POST", json: { seq } })).json();
    toastOnNextPage("Forked. The workspace’s files are as they are now.");
    location.assign(`${base}/s/${made.id}`);
  } catch (error) {
    isForking = false;
    showError(error);
  }
}

Object.assign(actions, {
  fork: ({ id }) => fork(id),
  import: () => location.assign(`${base}/import`),
  share: async ({ id }) => (await dialogs()).openShare(id),
  export: async ({ id }) => (await dialogs()).openExport(id),
});

document.addEventListener("click", ({ target }) => {
  const seq = target.closest("[data-fork]")?.dataset.fork;
  if (seq) fork(session, Number(seq));
});
addEventListener("pageshow", () => (isForking = false));
