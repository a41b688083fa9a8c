// Offers push for this device in /settings, or says why it cannot have it.

import { $, $$ } from "../frame/page.js";
import { clearOutcome, showOutcome } from "../settings/outcome.js";
import { recipientId, refresh, turnOn } from "./subscription.js";

const [offer, list] = [$("#push-offer"), $("#recipient-list")];
const button = $("button", offer);

function obstacle() {
  if (!isSecureContext) return "It needs an address with HTTPS, or localhost.";
  if (navigator.serviceWorker && window.PushManager && window.Notification) return null;
  return navigator.standalone === false ? "Choose Share, then Add to Home Screen, and turn it on in that app." : "This browser has no push.";
}

function render() {
  const rows = $$("[data-recipient]", list);
  for (const row of rows) row.classList.toggle("is-this-device", row.dataset.recipient === recipientId());
  offer.hidden = Boolean($(".is-this-device", list));
}

if (obstacle()) {
  $("small", offer).textContent = obstacle();
  button.hidden = true;
}

button.addEventListener("click", async () => {
  if (button.ariaBusy) return;
  button.ariaBusy = "true";
  clearOutcome(offer);
  try {
    await turnOn();
  } catch ({ name, message }) {
    const isRefused = name === "AbortError"; // As in a private window, or where the browser's push service is off.
    showOutcome(offer, { message: isRefused ? `The browser could not subscribe with its push service. ${message}` : message });
  } finally {
    button.ariaBusy = null;
  }
});

document.addEventListener("htmx:after:swap", ({ detail }) => {
  if (detail.ctx.target !== list) return;
  render();
  if (!offer.hidden) refresh();
});
if (list.children.length) render();
