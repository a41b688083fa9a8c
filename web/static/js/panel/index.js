// The panel beside the conversation: opening it, its tabs and its width.

import { actions } from "../frame/actions.js";
import { $, $$, recall, remember, session } from "../frame/page.js";

const [panel, edge, opener] = [$("#panel"), $("#panel-edge"), $("#show-panel")];
const tabs = $$("[role=tab]", panel);
const covering = matchMedia("(max-width: 1000px)");
let backButton;
let isOnlyOffered = false;

/** Shows a tab by its name, or closes the panel. */
export function showTab(name = null) {
  const hadFocus = document.activeElement.matches("#show-panel, #show-changes, #panel *");
  panel.hidden = !name;
  isOnlyOffered = false;
  remember(`panel:${session}`, name, sessionStorage);
  for (const tab of tabs) {
    const [body, isShown] = [$(`#tab-${tab.name}`), tab.name === name];
    tab.ariaSelected = isShown;
    if (body.hidden !== isShown) continue;
    body.hidden = !isShown;
    body.dispatchEvent(new Event("moorage:tab"));
  }
  cover();
  if (hadFocus || covering.matches) (name ? $("[aria-selected=true]", panel) : opener).focus();
}

/** Shows a tab for its news, unless the person has opened or touched the panel, or it would cover the conversation. */
export function offerTab(name) {
  if (covering.matches || !(panel.hidden || isOnlyOffered)) return;
  showTab(name);
  isOnlyOffered = true;
}

/** On a narrow screen the panel is all there is, and Escape or a phone's Back closes it. */
function cover() {
  const isCovering = covering.matches && !panel.hidden;
  $("#main").inert = $("#sidebar").inert = isCovering;
  backButton?.destroy();
  if (isCovering && window.CloseWatcher) (backButton = new CloseWatcher()).onclose = () => showTab();
}

function resize(percent) {
  edge.ariaValueNow = Math.round(Math.min(70, Math.max(20, percent)) * 10) / 10;
  panel.style.flexBasis = `${edge.ariaValueNow}%`;
  remember("panel-width", +edge.ariaValueNow);
}

edge.onpointerdown = (event) => edge.setPointerCapture(event.pointerId);
edge.onpointermove = ({ pointerId, x }) => edge.hasPointerCapture(pointerId) && resize(100 - (100 * x) / innerWidth);
edge.onkeydown = ({ key }) => resize(+edge.ariaValueNow + ({ ArrowLeft: 2, ArrowRight: -2 }[key] ?? 0));
covering.onchange = cover;
for (const type of ["pointerdown", "focusin"]) panel.addEventListener(type, () => (isOnlyOffered = false), true);
tabs.forEach((tab) => (tab.onclick = () => showTab(tab.name)));
document.addEventListener("click", ({ target }) => target.closest("[data-tab]") && showTab(target.closest("[data-tab]").dataset.tab));
actions.files = () => showTab(panel.hidden ? "files" : null);
resize(recall("panel-width") ?? edge.ariaValueNow);

const reopened = recall(`panel:${session}`, sessionStorage);
if (reopened) showTab(reopened);
