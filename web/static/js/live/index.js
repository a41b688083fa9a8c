// Runs the live view of the browser or the desktop. It is connected only while it is visible.

import { $, onEvent, request, session } from "../frame/page.js";
import { loadStyles } from "../frame/styles.js";
import { swap } from "../frame/swap.js";
import { showError } from "../frame/toasts.js";
import { InputBuffer } from "./input-buffer.js";
import { forwardKeys } from "./keys.js";
import { ScreenSocket } from "./socket.js";
import { forwardMouse } from "./mouse.js";
import { Picture } from "./picture.js";
import { forwardTouch } from "./touch.js";

const styled = loadStyles("live.css");

export async function start(view) {
  const { screen } = view.dataset;
  const path = `/api/sessions/${session}/screens/${screen}`;
  const [tab, keys, address, dialog] = [view.parentElement, $(".keys", view), $("[name=address]", view), $("dialog", view)];
  const setFlag = (flag, isSet) => view.toggleAttribute(`data-${flag}`, isSet);
  const picture = new Picture($(".stage", view));
  const socket = new ScreenSocket(path, { onMessage, onFrame: drawFrame, onLoss: () => setFlag("offline", true) });
  const buffer = new InputBuffer(screen);
  const isTaken = () => view.matches("[data-taken], [data-asked]") || Boolean($(`#taken-${screen}`));
  /** `inputTarget` names the tab or window in front, while the view is visible. */
  let activePane, inputTarget, location = "";

  function send(input) {
    const isKey = input.type === "key" || input.type === "text";
    if (!isTaken()) return isKey && showError({ message: `Take over the ${screen} to type in it. Esc twice leaves the view.` });
    if (socket.isLive && "taken" in view.dataset) return deliver(input);
    if (input.action === "move" || input.type === "wheel") return;
    // A click on an old picture could hit anything.
    if (isKey || socket.isLive) buffer.add(input, inputTarget);
    else buffer.discard();
  }

  function deliver(input) {
    if (view.matches("[data-open]:not([data-asleep])") || ["go", "choose", "reply"].includes(input.type)) socket.send(input, inputTarget);
    else if (input.key || input.text) showError({ message: `Nothing is open in the ${screen} to type into.` });
  }

  function onMessage({ type, data, content }) {
    if (type === "error") showError(data);
    if (type !== "scene") return;
    swap(content);
    activePane = data.panes.find((pane) => pane.active);
    const asleep = activePane?.asleep ?? false;
    const flags = { known: true, offline: false, running: data.running, open: data.panes.length > 0, asleep, taken: data.taken };
    Object.entries(flags).forEach(([flag, isSet]) => setFlag(flag, isSet));
    if (!flags.open || asleep) setFlag("drawn", false);
    // The field keeps the focus whatever happens, or the rest of a password would go elsewhere.
    keys.tabIndex = data.taken && flags.open && !asleep ? 0 : -1;
    inputTarget = `${activePane?.id} ${activePane?.address}`;
    buffer.restore(socket.takeLost(data.received), data.taken);
    if (data.taken) buffer.take(inputTarget).forEach(deliver);
    view.querySelectorAll("[aria-current]").forEach((each) => each.scrollIntoView({ block: "nearest", inline: "nearest" }));
    if (!address) return;
    if (data.taken && view.dataset.opens) openPreview();
    const isEdited = document.activeElement === address && address.value !== location;
    location = activePane?.address ?? "";
    address.readOnly = !data.taken && !("asked" in view.dataset);
    if (!isEdited) address.value = location;
  }

  /** Opens the address that running/live-view.js has left, in a tab of this view's size. */
  function openPreview() {
    const { clientWidth: width, clientHeight: height } = picture.stage;
    socket.send({ type: "go", to: view.dataset.opens, size: [width, height].map((each) => Math.min(4000, Math.max(200, each))) });
    delete view.dataset.opens;
  }

  async function drawFrame(frame) {
    await picture.draw(frame);
    setFlag("drawn", "open" in view.dataset && !activePane?.asleep);
  }

  const BUTTONS = {
    zoom: () => picture.toggleZoom(),
    keyboard: () => (document.activeElement === keys ? keys.blur() : keys.focus()),
    shut: () => dialog.showModal(),
    wake: () => send({ type: "choose", pane: activePane.id }),
  };

  view.addEventListener("click", ({ target }) => {
    const button = target.closest(":is(.live-bar, .stage) button");
    if (button?.dataset.pane) send({ type: "choose", pane: button.dataset.pane });
    else if (button?.form) send({ type: "go", to: button.name });
    else BUTTONS[button?.name]?.();
  });

  address?.form.addEventListener("submit", (event) => {
    event.preventDefault();
    if (!isTaken() || !address.value.trim()) return;
    send({ type: "go", to: address.value.trim() });
    location = address.value;
    if (matchMedia("(pointer: coarse)").matches) address.blur();
  });

  $(".asked", view).addEventListener("submit", (event) => {
    event.preventDefault();
    const { value, dataset: { option } } = event.submitter;
    send({ type: "reply", accept: value === "accept", text: event.target.elements.text?.value, option: option && Number(option) });
    if (!matchMedia("(pointer: coarse)").matches) keys.focus({ preventScroll: true });
  });

  dialog.onsubmit = ({ submitter }) => submitter.value && request(path, { method: "DELETE" }).catch(showError);
  $("[name=keyboard]", view).onmousedown = (event) => event.preventDefault(); // The focus stays where it is.
  forwardKeys(keys, send, () => ($(".handover button", view) ?? $("#panel [aria-selected=true]")).focus());
  forwardMouse(picture, keys, send, isTaken);
  forwardTouch(picture, send);
  onEvent("screen_returned", (returned) => returned.screen === screen && buffer.clear());

  function connectIfVisible() {
    if (!tab.hidden && !document.hidden) return socket.open();
    socket.close();
    inputTarget = undefined;
  }

  await styled;
  tab.addEventListener("moorage:tab", connectIfVisible);
  document.addEventListener("visibilitychange", connectIfVisible);
  addEventListener("online", connectIfVisible);
  connectIfVisible();
}
