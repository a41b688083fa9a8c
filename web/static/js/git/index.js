// Keeps the branch in the top bar fresh. It asks after whatever can change a repository, and never on a timer.

import { refreshBranch, showChanges } from "../changes/index.js";
import { actions } from "../frame/actions.js";
import { $, onEvent } from "../frame/page.js";
import { loadStyles } from "../frame/styles.js";
import { swap } from "../frame/swap.js";

const [SOON_MS, WHILE_WORKING_MS] = [100, 2000];
const bar = $("#git-status");
let timer, isLoading, isStale;

const styled = loadStyles("git.css"); // Not awaited here: Safari would hand a second import the unfinished module.

export const showBranch = (html) => styled.then(() => (html ? swap(html, bar, "innerMorph") : bar.replaceChildren()));

/** Makes one request at a time, and one more if something happened meanwhile. */
async function refresh() {
  timer = null;
  isStale = isLoading;
  if (isLoading || document.hidden) return;
  isLoading = true;
  await refreshBranch();
  isLoading = false;
  if (isStale) refreshSoon();
}

function refreshSoon() {
  clearTimeout(timer);
  timer = setTimeout(refresh, SOON_MS);
}

const refreshLater = () => (timer ??= setTimeout(refresh, WHILE_WORKING_MS));

for (const type of ["turn_ended", "job_ended", "restored", "git_action", "synced"]) onEvent(type, refreshSoon);
for (const type of ["focus", "visibilitychange"]) addEventListener(type, refreshSoon);
onEvent("tool_result", refreshLater);
// The person changes files in the panel's terminal and editor, which no event reports.
for (const type of ["keyup", "click"]) $("#panel").addEventListener(type, ({ target }) => target.closest("#tab-terminal, #tab-files") && refreshLater(), true);

bar.addEventListener("click", ({ target }) => {
  const button = target.closest("[data-scope]");
  if (button) showChanges(button.dataset.scope);
});
$("#tab-changes").addEventListener("moorage:tab", refreshLater);

for (const name of ["commit", "merge", "push", "pull-request"]) {
  actions[`git-${name}`] = async () => (await import("./dialog.js")).open(name);
}

if (location.hash === "#merge") {
  history.replaceState(null, "", location.pathname + location.search);
  showChanges("base");
}
