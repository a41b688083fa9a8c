// Opens, closes and resizes the panel beside the conversation, and switches its tabs.

import { actions } from "../frame/actions.js";
import { $, $$, readStorage, session, writeStorage } from "../frame/page.js";

const [panel, edge, opener] = [$("#panel"), $("#panel-edge"), $("#show-panel")];
const tabs = $$("[role=tab]", panel);
const narrowScreen = matchMedia("(max-width: 1000px)");
let backButton;
let isSuggested = false;

/** Shows a tab by its name, or closes the panel. */
export function showTab(name = null) {
  const hadFocus = document.activeElement.matches("#show-panel, #show-changes, #panel *");
  panel.hidden = !name;
  isSuggested = false;
  writeStorage(`panel:${session}`, name, sessionStorage);
  for (const tab of tabs) {
    const [body, isShown] = [$(`#tab-${tab.name}`), tab.name === name];
    tab.ariaSelected = isShown;
    if (body.hidden !== isShown) continue;
    body.hidden = !isShown;
    body.dispatchEvent(new Event("moorage:tab"));
  }
  applyOverlay();
  if (hadFocus || narrowScreen.matches) (name ? $("[aria-selected=true]", panel) : opener).focus();
}

/** Opens a tab unasked, unless the person has opened or used the panel, or it would cover the conversation. */
export function suggestTab(name) {
  if (narrowScreen.matches || !(panel.hidden || isSuggested)) return;
  showTab(name);
  isSuggested = true;
}

/** Closes the panel if it covers the conversation. */
export const showConversation = () => narrowScreen.matches && !panel.hidden && showTab();

/** Makes the page behind the panel inert on a narrow screen, where Escape or a phone's Back closes the panel. */
function applyOverlay() {
  const isOverlay = narrowScreen.matches && !panel.hidden;
  $("#main").inert = $("#sidebar").inert = isOverlay;
  backButton?.destroy();
  if (isOverlay && window.CloseWatcher) (backButton = new CloseWatcher()).onclose = () => showTab();
}

function resize(percent) {
  edge.ariaValueNow = Math.round(Math.min(70, Math.max(20, percent)) * 10) / 10;
  panel.style.flexBasis = `${edge.ariaValueNow}%`;
  writeStorage("panel-width", +edge.ariaValueNow);
}

edge.onpointerdown = (event) => edge.setPointerCapture(event.pointerId);
edge.onpointermove = ({ pointerId, x }) => edge.hasPointerCapture(pointerId) && resize(100 - (100 * x) / innerWidth);
edge.onkeydown = ({ key }) => resize(+edge.ariaValueNow + ({ ArrowLeft: 2, ArrowRight: -2 }[key] ?? 0));
narrowScreen.onchange = applyOverlay;
for (const type of ["pointerdown", "focusin"]) panel.addEventListener(type, () => (isSuggested = false), true);
tabs.forEach((tab) => (tab.onclick = () => showTab(tab.name)));
$("[role=tablist]", panel).onkeydown = ({ key, target, altKey, metaKey }) => {
  const step = !altKey && !metaKey && { ArrowLeft: -1, ArrowRight: 1 }[key];
  if (step) tabs.at((tabs.indexOf(target) + step) % tabs.length).focus();
};
document.addEventListener("click", ({ target }) => target.closest("[data-tab]") && showTab(target.closest("[data-tab]").dataset.tab));
actions.files = () => showTab(panel.hidden ? "files" : null);
resize(readStorage("panel-width") ?? edge.ariaValueNow);

const reopened = readStorage(`panel:${session}`, sessionStorage);
if (reopened) showTab(reopened);
