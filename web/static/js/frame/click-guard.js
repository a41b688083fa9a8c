// Blocks a click on a control that has just moved or appeared under a resting pointer: it was aimed at another.

import { readStorage, writeStorage } from "./page.js";

const CONTROLS = "a, button, summary, label, input, select, textarea, canvas, [role=option]";
const GUARD_MS = 500;
const FINGER_RESTS_MS = 700;
const SLOP_PIXELS = { mouse: 4, pen: 8, touch: 24 };
const BUTTON_PIXELS = 64;
const FRAMES_WATCHED = 3; // Scrolling follows a change by a frame or two.

/** The pointer's position, the `identity` of the control under it, and when that last changed. Null while scrolling. */
let pointer = readStorage("pointer", sessionStorage);
let isBlocked, blocker;
let framesLeft = 0;

/** Identifies a control by what it does, since a redraw may replace an element, or reuse it for something else. */
function identityOf(control) {
  if (!control) return "";
  const text = control.matches("button:not([id], .line), [role=option]") && control.textContent;
  return [control.closest("[id]")?.id, control.localName, control.pathname, control.dataset.command, control.dataset.action, text].join();
}

const isAtPointer = ({ clientX, clientY }) => pointer && Math.hypot(clientX - pointer.x, clientY - pointer.y) <= pointer.slop;

function trackPointer({ clientX: x, clientY: y, pointerType }) {
  blocker?.cancel();
  const identity = identityOf(document.elementFromPoint(x, y)?.closest(CONTROLS));
  pointer = { x, y, identity, slop: SLOP_PIXELS[pointerType] ?? 0, isFinger: pointerType === "touch", changedAt: 0, pressedAt: 0 };
}

function checkControl() {
  blocker?.cancel();
  if (pointer?.isFinger && Date.now() - pointer.pressedAt > FINGER_RESTS_MS) pointer = null;
  if (!pointer) return;
  const control = document.elementFromPoint(pointer.x, pointer.y)?.closest(CONTROLS);
  const identity = identityOf(control);
  if (identity !== pointer.identity) Object.assign(pointer, { identity, changedAt: identity ? Date.now() : 0 });
  const remaining = pointer.changedAt + GUARD_MS - Date.now();
  // A finger lands without hovering first, so a large control must stay tappable elsewhere.
  if (remaining <= 0 || (pointer.isFinger && control.offsetHeight > BUTTON_PIXELS)) return;
  // Hover styles are turned off meanwhile, by an animation, which unlike a class survives a morph. It counts from the
  // frame's start.
  blocker = control.animate({ pointerEvents: ["none", "none"] }, remaining + Math.max(0, performance.now() - document.timeline.currentTime));
}

function watch() {
  checkControl();
  if (--framesLeft) requestAnimationFrame(watch);
}

function block(event) {
  event.preventDefault();
  event.stopImmediatePropagation();
}

new MutationObserver(() => {
  if (!pointer) return;
  if (!framesLeft) requestAnimationFrame(watch);
  framesLeft = FRAMES_WATCHED;
}).observe(document.body, { subtree: true, childList: true, attributes: true });

addEventListener("pointermove", (event) => event.pointerType === "touch" || isAtPointer(event) || trackPointer(event), true);

addEventListener("pointerdown", (event) => {
  if (framesLeft) checkControl();
  isBlocked = isAtPointer(event) && Date.now() - pointer.changedAt < GUARD_MS;
  if (isBlocked) event.stopImmediatePropagation();
  else trackPointer(event);
  pointer.pressedAt = Date.now();
}, true);

// A click made by a key has a `detail` of 0, and is never blocked.
for (const type of ["mousedown", "click"]) {
  addEventListener(type, (event) => {
    if (!event.detail) return;
    if (framesLeft) checkControl();
    if (isBlocked || (isAtPointer(event) && pointer.changedAt > pointer.pressedAt)) block(event);
  }, true);
}

for (const type of ["wheel", "pointercancel"]) {
  addEventListener(type, () => {
    pointer = null;
    checkControl();
  }, { capture: true, passive: true });
}

// The second click of a double click may land on the next page.
addEventListener("pagehide", () => writeStorage("pointer", Date.now() - pointer?.pressedAt < GUARD_MS ? pointer : null, sessionStorage));
if (Date.now() - pointer?.pressedAt < GUARD_MS) checkControl();
else pointer = null;
