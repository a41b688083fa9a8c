// Runs the dialogs that share and export a session. Each first shows what looks like a key.

import { actions } from "../frame/actions.js";
import { $, $$, base, onEvent, request } from "../frame/page.js";
import { loadStyles } from "../frame/styles.js";

const dialog = Object.assign(document.createElement("dialog"), { id: "share", className: "dialog" });
dialog.setAttribute("aria-labelledby", "share-heading");
dialog.onclose = () => dialog.open || dialog.replaceChildren(); // A link's secret does not stay in the page.
document.body.append(dialog);

const styled = loadStyles("sharing.css"); // Not awaited here: Safari would hand a second import the unfinished module.

const fragment = async (path, options) => (await request(path, options)).text();

const linkIds = (within) => $$("[data-revoke]", within).map((button) => button.dataset.revoke);
let latestRefresh;

/** Follows the links that were made, revoked or have expired, here or elsewhere. */
async function refreshLinks() {
  const form = $("form", dialog);
  if (!form) return;
  const { session, made } = form.dataset;
  const refresh = (latestRefresh = fragment(`/s/${session}/shares`).catch(() => null));
  const html = await refresh;
  if (html === null || refresh !== latestRefresh) return;
  const fresh = Object.assign($(".links", form).cloneNode(), { innerHTML: html });
  // The same links stay in place, or a click on Revoke could be lost.
  if (linkIds(fresh).join() !== linkIds(form).join()) $(".links", form).replaceWith(fresh);
  if (made === form.dataset.made && !linkIds(fresh).includes(made)) delete form.dataset.made;
}

onEvent("sharing_changed", refreshLinks);
addEventListener("focus", refreshLinks);

/** Shows the scan's findings in a dialog. Resolves to false if a later scan has taken the place. */
async function scan(within, id, purpose) {
  const place = Object.assign($(".keys", within).cloneNode(), { textContent: "Looking for keys…" });
  $(".keys", within).replaceWith(place);
  place.onclick = ({ target }) => target.dataset.purge && actions.purge({}, target.dataset.purge);
  try {
    place.innerHTML = await fragment(`/s/${id}/keys?purpose=${purpose}`);
  } catch ({ message }) {
    place.textContent = `The session could not be checked for keys. ${message}`;
  }
  return place.isConnected;
}

export async function openExport(id) {
  await styled;
  const links = $$("#export a[data-format]");
  links.forEach((link) => link.removeAttribute("href"));
  const scanning = scan($("#export"), id, "export");
  $("#export").showModal();
  if (await scanning) for (const link of links) link.href = `${base}/api/sessions/${id}/export?format=${link.dataset.format}`;
}

export async function openShare(id) {
  await styled;
  dialog.innerHTML = await fragment(`/s/${id}/share`);
  const [form, problem, create] = [$("form", dialog), $(".note.danger", dialog), $("[name=create]", dialog)];
  form.dataset.session = id;

  async function change(button, work) {
    [button.disabled, problem.hidden] = [true, true];
    await work().catch(({ message }) => Object.assign(problem, { textContent: message, hidden: false }));
    button.disabled = false;
    await refreshLinks();
  }

  form.onsubmit = (event) => {
    event.preventDefault();
    change(create, async () => {
      const json = { expires_in: Number(form.elements.expires_in.value) };
      const made = await (await request(`/api/sessions/${id}/shares`, { method: "POST", json })).json();
      form.dataset.made = made.id;
      form.elements.url.value = made.url;
      form.elements.url.select();
      form.elements.url.focus();
    });
  };
  form.onclick = async ({ target }) => {
    const { revoke } = target.dataset;
    if (revoke) {
      await change(target, async () => {
        await request(`/api/sessions/${id}/shares/${revoke}`, { method: "DELETE" });
        if (form.dataset.made === revoke) delete form.dataset.made;
      });
      $("[data-close]", form).focus();
    } else if (target.name === "copy") {
      form.elements.url.select();
      if (document.execCommand("copy")) target.textContent = "Copied"; // Plain HTTP has no clipboard API.
    }
  };
  if (!dialog.open) dialog.showModal();
  if (await scan(dialog, id, "share")) create.disabled = false;
}
