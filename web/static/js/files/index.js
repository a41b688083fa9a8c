// Loads the Files tab's view of a clicked file or folder, and refreshes it without losing the scroll position.

import { draftKeys } from "../frame/draft-store.js";
import { $, $$, base, readStorage, request, session, writeStorage } from "../frame/page.js";
import { loadStyles } from "../frame/styles.js";
import { swap } from "../frame/swap.js";
import { showError } from "../frame/toasts.js";
import { autoRefresh } from "../panel/refresh.js";
import { showTab } from "../panel/index.js";
import "./pictures.js";

const API = `${base}/api/sessions/${session}/`;
const [tab, view] = [$("#tab-files"), $("#files-view")];
const scrolled = new Map();

let wanted = readStorage(`files:${session}`, sessionStorage) ?? `/s/${session}/files/`;
let shown, actions;

const withActions = (use) => (actions ??= import("../file-actions/index.js")).then(use).catch(showError);

const viewData = () => $("[data-here]", view)?.dataset ?? {};

async function render(signal) {
  const isSame = wanted === shown;
  view.ariaBusy = !isSame;
  try {
    const known = isSame ? `${wanted.includes("?") ? "&" : "?"}known=${viewData().stamp}` : "";
    const html = await (await request(wanted + known, { signal })).text();
    await Promise.all([import("./uploads.js"), loadStyles("files.css")]);
    signal.throwIfAborted();
    if (!isSame) showView(html);
    else if (html) swap(html, view, "innerMorph");
  } finally {
    if (!signal.aborted) view.ariaBusy = null;
  }
}

function showView(html) {
  const [previous, hadFocus] = [viewData().here, view.contains(document.activeElement)];
  swap(html, view, "innerHTML");
  writeStorage(`files:${session}`, (shown = wanted), sessionStorage);
  const body = $("#files-body");
  body.scrollTop = scrolled.get(shown) ?? 0;
  $(".marked", body)?.scrollIntoView({ block: "center" });
  if (hadFocus) ($$(".menu-item", body).find((entry) => entry.dataset.view === previous) ?? body).focus();
  if (actions || draftKeys(`file:${session}`).length) withActions(({ onView }) => onView(viewData().here));
}

const events = ["tool_output", "tool_result", "job_ended", "user_message", "restored"];
const load = autoRefresh("files", render, { events, delay: 700, isInUse: () => $(":popover-open", view) });

function viewOf(link) {
  if (link.dataset.view) return link.dataset.view;
  if (!link.pathname.startsWith(API) || "plain" in link.dataset) return null;
  const [rest, { line }] = [link.pathname.slice(API.length), link.dataset];
  return /^(files|artifacts)\//.test(rest) && `/s/${session}/${rest}${line ? `?line=${line}` : ""}`;
}

document.addEventListener("click", (event) => {
  const link = event.target.closest("a[href], [data-view]");
  const address = link && !(link.href && (event.ctrlKey || event.metaKey || event.shiftKey)) && viewOf(link);
  if (!address) return;
  event.preventDefault();
  [wanted, shown] = [address, null];
  if (tab.hidden) showTab("files");
  else load();
});

view.addEventListener("click", ({ target }) => {
  const button = target.closest("[data-file-action]");
  if (button) withActions(({ run }) => run(button));
});

view.addEventListener("keydown", (event) => {
  const step = { ArrowDown: "nextElementSibling", ArrowUp: "previousElementSibling" }[event.key];
  const next = event.target.matches("#files-body > *") && event.target[step];
  if (!next) return;
  event.preventDefault();
  next.focus();
});

view.addEventListener("scroll", ({ target }) => target.id === "files-body" && scrolled.set(shown, target.scrollTop), true);
view.addEventListener("error", ({ target }) => target.classList.add("broken"), true);
tab.addEventListener("moorage:tab", () => tab.hidden && $("audio, video", view)?.pause());
tab.addEventListener("moorage:uploaded", () => load());
