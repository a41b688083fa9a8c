// The text and the files that have not been sent yet. Each session keeps its own in this browser.

import { $, recall, remember, session } from "../frame/page.js";

const key = `draft:${session ?? "new"}`;

export const form = $("#composer");
export const box = $("#message");
export const saved = () => recall(key) ?? { text: "", files: [] };

export function save(changes) {
  const draft = { ...saved(), ...changes };
  remember(key, draft.text || draft.files.length ? draft : null);
}

/** Shows a text without making it the draft. */
export function display(text) {
  box.value = text;
  fit();
}

export function write(text) {
  box.value = text;
  box.dispatchEvent(new Event("input"));
}

function fit() {
  form.classList.toggle("filled", box.value.trim() !== "");
  form.classList.toggle("shell", box.value.startsWith("!"));
  // Holding the height of what surrounds it keeps the conversation still while the box is measured.
  box.parentElement.style.minHeight = `${box.parentElement.offsetHeight}px`;
  box.style.height = "auto";
  box.style.height = `${box.scrollHeight}px`;
  box.parentElement.style.minHeight = "";
}

// What was typed before this script arrived is kept too.
display(saved().text + box.value);
save({ text: box.value });
box.addEventListener("input", () => {
  fit();
  save({ text: box.value });
});
document.addEventListener("moorage:returned", ({ detail }) => write(detail.text));
addEventListener("resize", fit);
addEventListener("pageshow", ({ persisted }) => persisted && display(saved().text));
