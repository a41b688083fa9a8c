// Lets a new session work in the folder itself or in a worktree, and offers one while another session is at work there.

import { $, hasFlag, latestOnly, onMachine, parseHtml } from "../frame/page.js";
import { currentDraft, messageBox, updateDraft } from "./draft.js";

const [field, select, offer] = ["#workspace", "#worktree", "#worktree-offer"].map((each) => $(each));
const load = latestOnly();
/** The sessions that the sidebar last showed as busy. */
const busy = new Set();

function choose(value) {
  select.value = value;
  if (select.selectedIndex < 0) select.value = "";
  offer.hidden = select.disabled || Boolean(select.value) || !$("a", offer);
  if (select.value !== (currentDraft().worktree ?? "")) updateDraft({ worktree: select.value });
}

async function refresh() {
  const html = await load("/complete/worktrees", { workspace: field.value, ...onMachine() });
  if (!html) return; // What was chosen must outlast a failed request.
  const content = parseHtml(html);
  const options = $("select", content).innerHTML.trim();
  const chosen = select.disabled ? currentDraft().worktree : select.value;
  if (select.innerHTML !== options) select.innerHTML = options;
  select.parentElement.hidden = select.disabled = !options;
  $("span", offer).replaceChildren(...($("span", content)?.childNodes ?? []));
  choose(chosen ?? "");
}

select.onchange = () => choose(select.value);
$("button", offer).onclick = () => {
  choose(":new");
  messageBox.focus();
};
field.addEventListener("input", () => select.value === ":new" || choose("")); // A branch belongs to its repository.
field.addEventListener("moorage:machine", () => {
  if (select.value !== ":new") choose("");
  refresh();
});
field.addEventListener("blur", refresh);
$("#new-folder").addEventListener("close", refresh);
addEventListener("focus", refresh);
document.addEventListener("moorage:session", ({ detail: row }) => {
  const isBusy = hasFlag(row, "busy");
  if (isBusy === busy.has(row.dataset.id)) return;
  busy[isBusy ? "add" : "delete"](row.dataset.id);
  refresh();
});
refresh();
