// Loads the Changes tab, and refreshes it while it is visible. Expanded diffs stay expanded.

import { loadOpenBodies } from "../conversation/loading.js";
import { actions } from "../frame/actions.js";
import { $, onEvent, request, session } from "../frame/page.js";
import { loadStyles } from "../frame/styles.js";
import { swap } from "../frame/swap.js";
import { showError, toast } from "../frame/toasts.js";
import { autoRefresh } from "../panel/refresh.js";
import { showTab } from "../panel/index.js";

const [tab, view] = [$("#tab-changes"), $("#changes-view")];

/** A turn's seq, one of git's scopes, or nothing for the whole session. */
let chosen = "";
let hasBranchFailed = false;

async function render(signal, style = "innerMorph") {
  const [{ preserveComment }] = await Promise.all([import("./comments.js"), loadStyles("changes.css")]);
  const html = await (await request(`/s/${session}/changes${chosen && `?${+chosen ? "turn" : "scope"}=${chosen}`}`, { signal })).text();
  const hadFocus = document.activeElement.id === "changes-scope";
  preserveComment(() => swap(html, view, style));
  const scope = $("#changes-scope");
  chosen = scope.value = $("[selected]", scope)?.value ?? "";
  if (hadFocus) scope.focus();
  loadOpenBodies();
}

const load = autoRefresh("changes", render, {
  events: ["tool_result", "job_ended", "turn_ended", "rewound", "restored", "git_action"],
  delay: 400,
});

view.addEventListener("moorage:commented", () => load());
view.addEventListener("change", ({ target }) => {
  if (target.id === "changes-scope") showChanges(target.value);
});

export function showChanges(scope) {
  chosen = scope;
  if (tab.hidden) showTab("changes");
  load("innerHTML");
}

/** Draws the branch in the top bar. Its script loads only once the workspace is in a repository. */
export async function refreshBranch() {
  const html = await request(`/s/${session}/git`).then((response) => response.text()).catch(() => null);
  hasBranchFailed = html === null;
  if (html || (html === "" && $("#git-status *"))) await (await import("../git/index.js")).showBranch(html);
}

if (location.hash === "#changes") {
  history.replaceState(null, "", location.pathname + location.search);
  showChanges("");
}

refreshBranch();
onEvent("turn_ended", () => $("#git-status *") || refreshBranch());
onEvent("synced", () => hasBranchFailed && refreshBranch());

document.addEventListener("click", ({ target }) => {
  const button = target.closest("[data-rewind]");
  if (button) import("./rewind.js").then(({ openRewind }) => openRewind(button), showError);
});

actions.changes = () => showTab(tab.hidden ? "changes" : null);
onEvent("restored", ({ path, files, removed }) => {
  if (!path || tab.hidden) return;
  toast(files ? `${path} was ${removed ? "removed" : "restored"}` : `${path} could not be restored`, { isError: !files });
});
