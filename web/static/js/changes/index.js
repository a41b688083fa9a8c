// The Changes tab: keeps the list fresh while it is in view, with what is unfolded left as it is.

import { fillOpenBodies } from "../conversation/loading.js";
import { swap } from "../conversation/swap.js";
import { actions } from "../frame/actions.js";
import { $, onFrame, request, session } from "../frame/page.js";
import { toast } from "../frame/toasts.js";
import { showTab } from "../panel/index.js";
import { isCommenting } from "./comments.js";
import "./rewind.js";

const REFRESH_MS = 400;
const [tab, view, failed] = [$("#tab-changes"), $("#changes-view"), $("#changes-failed")];

let turn = "";
let loading, timer;

async function load(style = "innerMorph") {
  loading?.abort();
  const { signal } = (loading = new AbortController());
  try {
    const html = await (await request(`/s/${session}/changes${turn && `?turn=${turn}`}`, { signal })).text();
    const hadFocus = document.activeElement.id === "changes-scope";
    swap(html, view, style);
    const scope = $("#changes-scope");
    turn = scope.value = $("[selected]", scope)?.value ?? "";
    if (hadFocus) scope.focus();
    fillOpenBodies();
    failed.hidden = true;
  } catch ({ message }) {
    if (signal.aborted) return;
    $("span", failed).textContent = message;
    failed.hidden = false;
  }
  loading = null;
}

/** Events come in bursts, and a new diff would take away a comment that is being written. */
function refreshSoon() {
  timer ??= setTimeout(() => {
    timer = null;
    if (tab.hidden || document.hidden) return;
    if (loading || isCommenting()) refreshSoon();
    else load();
  }, REFRESH_MS);
}

view.addEventListener("change", ({ target }) => {
  if (target.id !== "changes-scope") return;
  turn = target.value;
  load("innerHTML");
});

actions.changes = () => showTab(tab.hidden ? "changes" : null);
tab.addEventListener("moorage:tab", () => tab.hidden || (isCommenting() ? refreshSoon() : load()));
$("button", failed).onclick = () => load();
for (const type of ["tool_result", "job_ended", "turn_ended", "rewound", "restored", "synced"]) onFrame(type, refreshSoon);
for (const type of ["focus", "visibilitychange"]) addEventListener(type, refreshSoon);
onFrame("restored", ({ path, files }) => {
  if (!path || tab.hidden) return;
  toast(files ? `${path} was put back` : `${path} could not be put back`, { isError: !files });
});
if (!tab.hidden) load();
