// Handles the copy buttons of code blocks, messages and answers.

import { $, request } from "../frame/page.js";
import { showError } from "../frame/toasts.js";
import { announce } from "./announce.js";

const CONFIRMED_MS = 1500;

/** Safari copies only during the click, so it is given a text that is still on its way as a promise. */
const itemOf = (loading) => new ClipboardItem({ "text/plain": loading.then((text) => new Blob([text], { type: "text/plain" })) });

/** Copies a text, or the promise of one. It falls back to `execCommand`, since plain HTTP has no clipboard API. */
export async function copyText(text) {
  try {
    await (text.then ? navigator.clipboard.write([itemOf(text)]) : navigator.clipboard.writeText(text));
  } catch {
    text = await text;
    const fill = (event) => {
      event.clipboardData.setData("text/plain", text);
      event.preventDefault();
    };
    document.addEventListener("copy", fill);
    const isCopied = document.execCommand("copy");
    document.removeEventListener("copy", fill);
    if (!isCopied) throw new Error("The browser did not allow copying. Try once more.");
  }
}

function textFor(button) {
  const { text, from } = button.dataset;
  // It is kept, so that a second click works where only `execCommand` during the click does.
  if (from && !text) return request(from).then(async (response) => (button.dataset.text = await response.text()));
  return text ?? $("pre, .bubble", button.closest(".code, .prompt")).textContent.replace(/\n$/, "");
}

document.addEventListener("click", async ({ target }) => {
  const button = target.closest(".copy");
  if (!button) return;
  try {
    await copyText(textFor(button));
  } catch (error) {
    return showError(error);
  }
  button.classList.add("copied");
  announce("Copied");
  setTimeout(() => button.classList.remove("copied"), CONFIRMED_MS);
});
