// /webhooks: shows a new secret once, copies, and loads the deliveries of the open rows. js/settings sends the forms.

import { copyText } from "../conversation/copy.js";
import { $, $$ } from "../frame/page.js";
import { showError, toast } from "../frame/toasts.js";
import "../settings/index.js";

const REFRESH_MS = 5000;
const dialog = $("#settings-dialog");
const list = $("#webhook-list");

function showSecret({ url, secret }) {
  dialog.replaceChildren($("#secret-view").content.cloneNode(true));
  $("#new-url").value = url;
  $("#new-secret").value = secret;
  dialog.showModal();
  $("#new-secret").focus();
}

function loadDeliveries() {
  if (!document.hidden) $$("[open] [data-deliveries]", list).forEach((rows) => rows.dispatchEvent(new Event("shown")));
}

document.addEventListener("webhooks-changed", ({ detail }) => detail?.secret && showSecret(detail));

document.addEventListener("click", ({ target }) => {
  const id = target.closest("[data-copies]")?.dataset.copies;
  if (id) copyText(document.getElementById(id).value).then(() => toast("Copied."), showError);
});

dialog.addEventListener("change", ({ target }) => {
  if (target.name === "machine") target.form.elements.workspace.value = target.selectedOptions[0].dataset.workspace ?? "";
});

list.addEventListener("toggle", () => document.dispatchEvent(new Event("webhooks-changed")), true);
list.addEventListener("toggle", loadDeliveries, true);
setInterval(loadDeliveries, REFRESH_MS);
