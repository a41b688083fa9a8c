// Runs the composer's model and thinking menus. A choice is sent to the session, or for a new one kept in the form.

import { send } from "../commands.js";
import { actions } from "../frame/actions.js";
import { Listbox } from "../frame/listbox.js";
import { $, $$, UNREACHABLE, latestOnly, onMachine, request, session } from "../frame/page.js";
import { swap } from "../frame/swap.js";
import { showError } from "../frame/toasts.js";

const picker = $("#model-picker");
const field = $("input", picker);
const listbox = new Listbox(field, $("#model-options"));
const load = latestOnly();
const loadControls = latestOnly();
const hasMouse = matchMedia("(pointer: fine)").matches;
let showsAll;
let initialQuery = "";

async function choose(choice) {
  if (session) return send({ type: "configure", ...choice }).catch(() => {}); // commands.js reports an error.
  history.replaceState({ ...history.state, ...choice }, ""); // It outlasts a reload, but not "New session".
  // The message may be sent before the answer comes.
  for (const [name, value] of Object.entries(choice)) $(`#model-controls [name=${name}]`)?.setAttribute("value", value);
  const html = await loadControls("/models/controls", history.state);
  if (html) swap(html);
  else if (html === "") showError({ message: UNREACHABLE });
}

function filter(select) {
  const words = field.value.toLowerCase().split(/\s+/).filter(Boolean);
  const all = $("[data-all]", picker);
  if (!all) return;
  for (const option of $$("[data-model]", picker)) {
    const text = $(".lines", option).textContent.toLowerCase();
    option.hidden = words.length ? !words.every((word) => text.includes(word)) : !showsAll && "further" in option.dataset;
  }
  all.hidden = words.length || !$("[data-model][hidden]", picker);
  $(".empty", picker).textContent = "No matches";
  listbox.update(select && !select.hidden ? { select } : {});
  listbox.selected?.scrollIntoView({ block: "nearest" });
}

function toggleStar(option) {
  const star = $(".star", option);
  const json = { model: option.dataset.model, starred: star.classList.toggle("on") };
  request("/api/models/star", { method: "PUT", json }).catch((error) => {
    star.classList.toggle("on");
    showError(error);
  });
}

picker.addEventListener("beforetoggle", async ({ newState }) => {
  if (newState !== "open") return;
  [field.value, initialQuery] = [initialQuery, ""];
  showsAll = false;
  listbox.show("");
  $(".empty", picker).textContent = "Loading…";
  const html = await load("/models/options", { current: $("#model").value, ...onMachine() });
  if (html === null) return;
  listbox.list.innerHTML = html;
  $(".empty", picker).textContent = UNREACHABLE;
  filter(!field.value && $("[aria-current]", picker));
});

field.addEventListener("input", () => filter());
field.addEventListener("keydown", ({ key, shiftKey }) => key === "Enter" && shiftKey && listbox.selected?.dataset.model && toggleStar(listbox.selected));

listbox.list.addEventListener("click", ({ target }) => {
  const option = target.closest("[role=option]");
  if (target.closest(".star")) {
    toggleStar(option);
  } else if (option?.dataset.model) {
    picker.hidePopover();
    if (hasMouse) $("#message").focus();
    choose({ model: option.dataset.model });
  } else if (option) {
    showsAll = true;
    filter($("[data-further]", picker));
  }
});

$("#thinking-menu").addEventListener("click", ({ target }) => {
  const thinking = target.closest("button")?.value;
  if (thinking) choose({ thinking });
});

(hasMouse ? field : picker).autofocus = true; // A keyboard on the screen would cover the list.
actions.model = (_, words) => {
  initialQuery = words;
  $("#model-controls .button").click();
};

if (!session && history.state) choose({});
