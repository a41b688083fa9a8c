// Runs the actions of menus, the palette, shortcuts and `/` commands. templates/actions.html lists them.

import { send } from "../commands.js";
import { canAskToNotify } from "./notifications.js";
import { draftKeys } from "./draft-store.js";
import { isSidebarOpen, setTheme, showSidebar } from "./layout.js";
import { $, $$, base, hasFlag, onEvent, onMachine, request, session, writeStorage } from "./page.js";
import { opener } from "./popovers.js";
import { returnToComposer } from "./unsent.js";
import { showError, toast, toastOnNextPage } from "./toasts.js";

/** The text that was last selected in the page. Opening the palette ends the selection itself. */
let selected = null;

const patchSession = ({ id }, json) => request(`/api/sessions/${id}`, { method: "PATCH", json });

/** Opens a dialog, and closes it once `perform` succeeds on submit. An error shows inside it. */
function confirmIn(dialog, perform) {
  const note = $(".note", dialog);
  note.hidden = true;
  dialog.onsubmit = (event) => {
    event.preventDefault();
    perform().then(() => dialog.close(), ({ message }) => Object.assign(note, { textContent: message, hidden: false }));
  };
  dialog.showModal();
}

/** Each action gets its session's data attributes, and the arguments of its `/` command. */
export const actions = {
  settings: () => location.assign(`${base}/settings`),
  webhooks: () => location.assign(`${base}/webhooks`),
  skills: ({ workspace }) => location.assign(`${base}/skills${workspace ? `?${new URLSearchParams({ workspace, ...onMachine() })}` : ""}`),
  inbox: () => location.assign(`${base}/inbox`),
  schedules: () => location.assign(`${base}/schedules`),
  running: () => location.assign(`${base}/running`),
  stop: () => send({ type: "abort" }),
  pause: () => send({ type: "pause" }),
  resume: () => send({ type: "resume" }),
  compact: (_, keep) => send({ type: "compact", keep }),
  pin: (subject) => patchSession(subject, { pinned: true }),
  unpin: (subject) => patchSession(subject, { pinned: false }),
  restore: (subject) => patchSession(subject, { archived: false }),
  light: () => setTheme("light"),
  dark: () => setTheme("dark"),
  system: () => setTheme("system"),
  sidebar: () => showSidebar(!isSidebarOpen()),
  shortcuts: () => $("#shortcuts").showModal(),

  new(_, text) {
    if (text) returnToComposer(text, [], "new");
    if (session || !text) location.assign(`${base}/`);
  },

  search(_, words) {
    const field = $("#session-filter [name=q]");
    showSidebar(true);
    field.focus();
    if (!words) return;
    field.value = words;
    field.dispatchEvent(new Event("input", { bubbles: true }));
  },

  rename(subject, title) {
    if (title) return patchSession(subject, { title });
    const field = $("#rename input");
    field.value = field.defaultValue = subject.title;
    confirmIn($("#rename"), () => patchSession(subject, { title: field.value }));
    field.select();
  },

  async archive(subject) {
    await patchSession(subject, { archived: true });
    toast("Session archived", { undo: () => actions.restore(subject).catch(showError) });
  },

  delete({ id, title, branch }) {
    $("#delete code").textContent = branch;
    $$("#delete p > span").forEach((sentence) => (sentence.hidden = sentence.matches(":has(code)") !== Boolean(branch)));
    $("#delete strong").textContent = title;
    confirmIn($("#delete"), () => request(`/api/sessions/${id}`, { method: "DELETE" }).then(() => clearDrafts({ id })));
  },

  purge(_, words) {
    writeStorage("purge", words || selected, sessionStorage);
    location.assign(`${base}/purge`);
  },

  async notify() {
    const isAllowed = (await Notification.requestPermission()) === "granted";
    toast(isAllowed ? "Open tabs will notify you. Settings has push." : "Notifications stay off.");
  },
};

/** Runs an action, and resolves to whether it succeeded. */
export async function run(name, subject = $("#session-head"), words = "") {
  try {
    await actions[name]({ ...subject?.dataset }, words);
    return true;
  } catch (error) {
    showError(error);
    return false;
  }
}

export function isAvailable({ dataset: { when } }, subject = $("#session-head")) {
  if (when === "git") return Boolean($("#git-status button"));
  return !when || (when === "unnotified" ? canAskToNotify() : hasFlag(subject, when));
}

const subjectOf = (element) => (element.closest("#row-menu") ? opener.closest(".row") : undefined);

function clearDrafts({ id }) {
  for (const key of ["draft", "typed", "edit", "file"].flatMap((kind) => draftKeys(`${kind}:${id}`))) writeStorage(key, null);
  if (id === session) toastOnNextPage("The session was deleted."); // socket.js leaves its page.
}

document.addEventListener("click", ({ target }) => {
  const button = target.closest("[data-action]");
  if (button && Object.hasOwn(actions, button.dataset.action)) run(button.dataset.action, subjectOf(button));
});

document.addEventListener("beforetoggle", ({ target, newState }) => {
  if (newState === "open" && target.matches(".menu")) {
    $$("[data-when]", target).forEach((item) => (item.hidden = !isAvailable(item, subjectOf(target))));
  }
}, true);

onEvent("session_deleted", clearDrafts);
for (const type of ["purged", "moved"]) onEvent(type, () => location.reload());
document.addEventListener("focusin", ({ target }) => target.matches("#move input") && import("../composer/move.js").then((it) => it.suggest(target)));
document.addEventListener("selectionchange", () => (selected = String(getSelection()) || selected));
