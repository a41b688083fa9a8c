// Lets a new session start on another machine, where there are several. A folder belongs to its machine.

import { $, readStorage } from "../frame/page.js";
import { currentDraft, updateDraft } from "./draft.js";

const [select, field] = [$("#machine"), $("#workspace")];
/** By machine, what the Workspace field held when it was last chosen. */
const typed = new Map();
let shown = select.value;

$(":checked", select).dataset.workspace = field.placeholder;

function show() {
  field.placeholder = $(":checked", select).dataset.workspace;
  field.value = typed.get((shown = select.value)) ?? field.placeholder;
  $("#new-folder-machine").textContent = shown;
}

select.onchange = () => {
  typed.set(shown, field.value);
  show();
  updateDraft({ machine: select.value, workspace: field.value });
  field.dispatchEvent(new Event("moorage:machine"));
};

const { machine } = readStorage("clone", sessionStorage)?.place ?? currentDraft();
if ([...select.options].some(({ value }) => value === machine)) select.value = machine;
else if (machine) updateDraft({ machine: undefined, workspace: undefined, worktree: undefined }); // It has been forgotten.
show();
// The draft's folder is kept only together with its machine.
field.addEventListener("blur", () => updateDraft({ machine: select.value }));
