// Shows where a text is, and purges it. The text travels only in a request's body, never in an address.

import { $, readStorage, request, writeStorage } from "../frame/page.js";

const form = $("#purge form");
const report = $("#purge-report");
const problem = $("#purge > .note");
const { text, secret } = form.elements;

const chosen = () => (secret?.value ? { secret: secret.value } : { text: text.value });

async function show(button, remove) {
  if ($("#purge [aria-busy]")) return;
  const [json, label] = [chosen(), button.textContent];
  Object.assign(button, { ariaBusy: "true", textContent: remove ? "Purging…" : "Looking…" });
  problem.hidden = true;
  try {
    const html = await (await request(`/purge/report?remove=${remove}`, { method: "POST", json })).text();
    if (remove) text.value = "";
    // The report's button purges what the form holds, so a report on anything else must not show.
    if (remove || JSON.stringify(json) === JSON.stringify(chosen())) {
      report.innerHTML = html;
      report.focus();
    }
  } catch ({ message }) {
    Object.assign(problem, { textContent: message.replace(/^text: /, ""), hidden: false });
  }
  Object.assign(button, { ariaBusy: null, textContent: label });
}

form.oninput = () => {
  text.disabled = Boolean(secret?.value);
  report.replaceChildren();
};
form.onsubmit = (event) => {
  event.preventDefault();
  show($("button", form), false);
};
report.onclick = ({ target }) => target.name === "purge" && show(target, true);

text.value = readStorage("purge", sessionStorage) ?? "";
writeStorage("purge", null, sessionStorage);
form.oninput();
if (text.value || secret?.value) form.requestSubmit();
