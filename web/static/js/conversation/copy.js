// Handles the copy buttons of code blocks, messages and answers.

import { $, request } from "../frame/page.js";
import { showError } from "../frame/toasts.js";
import { announce } from "./announce.js";

const CONFIRMED_MS = 1500;

/** Copies a text. It falls back to `execCommand`, since plain HTTP has no clipboard API. */
export async function copyText(text) {
  try {
    await navigator.clipboard.writeText(text);
  } catch {
    const fill = (event) => {
      event.clipboardData.setData("text/plain", text);
      event.preventDefault();
    };
    document.addEventListener("copy", fill);
    const isCopied = document.execCommand("copy");
    document.removeEventListener("copy", fill);
    if (!isCopied) throw new Error("The browser did not allow copying.");
  }
}

async function textFor(button) {
  const { text, from } = button.dataset;
  if (from) return (await request(from)).text();
  return text ?? $("pre, .bubble", button.closest(".code, .prompt")).textContent.replace(/\n$/, "");
}

document.addEventListener("click", async ({ target }) => {
  const button = target.closest(".copy");
  if (!button) return;
  try {
    await copyText(await textFor(button));
  } catch (error) {
    return showError(error);
  }
  button.classList.add("copied");
  announce("Copied");
  setTimeout(() => button.classList.remove("copied"), CONFIRMED_MS);
});
