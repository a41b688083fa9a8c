// Sends the composer's text as a message, an answer or a command, and lists the messages not yet delivered.

import { pending, retryReason, send } from "../commands.js";
import { hasScreenKeyboard } from "../frame/layout.js";
import { $, clone, hasFlag, isComposing, isScreenTakenOver, readStorage, session, writeStorage } from "../frame/page.js";
import { isMessage, typedText } from "../frame/unsent.js";
import { showError, toastOnNextPage } from "../frame/toasts.js";
import { asAnswer } from "./answering.js";
import { hasAttachments, takeAttachments, uploadAll } from "./attachments.js";
import { form, messageBox, removeSent, wasJustRestored } from "./draft.js";
import { runAsCommand } from "./suggestions.js";
import "./history.js";

function delivery(isSwapped) {
  if (!hasFlag($("#session-head"), "busy")) return "prompt";
  return (form.elements.delivery.value === "steer") !== isSwapped ? "steer" : "follow_up";
}

async function submit(isSwapped) {
  const text = messageBox.value;
  const isShell = text.startsWith("!");
  const isEmpty = isShell ? !text.slice(1).trim() : !text.trim() && !hasAttachments();
  if (form.ariaBusy || isEmpty || wasJustRestored() || !form.reportValidity()) return;
  try {
    if (runAsCommand(text)) return;
    if (new Blob([text]).size > form.dataset.textLimit) throw new Error("The message is over 1 MB. Attach it as a file instead.");
    form.ariaBusy = messageBox.readOnly = true;
    const answer = !isSwapped && asAnswer();
    if (answer) return await send(answer).then(() => removeSent(text));
    const newSession = session ? null : await import("./new-session.js");
    const target = session ?? (await newSession.create(text));
    if (!isShell && hasAttachments()) await uploadAll(target);
    const command = isShell
      ? { type: "shell", command: text.slice(1) }
      : { type: delivery(isSwapped), text, attachments: takeAttachments() };
    removeSent(text);
    const sending = send(command, target).catch(({ message }) => session || toastOnNextPage(message));
    await newSession?.open(target, sending, isShell);
  } catch (error) {
    showError(error);
  } finally {
    form.ariaBusy = null;
    messageBox.readOnly = false;
  }
}

function showPending() {
  const items = pending(session).filter(isMessage);
  $("#pending").replaceChildren(...items.map((command) => {
    const item = clone("#pending-message");
    $(".truncate", item).textContent = typedText(command).slice(0, 300) || "Attached files";
    $("small", item).textContent = retryReason?.message ?? "";
    return item;
  }));
}

messageBox.addEventListener("keydown", (event) => {
  // A keyboard on the screen has no Shift+Enter, so there Enter makes the new line, and the button sends.
  if (event.key !== "Enter" || event.defaultPrevented || event.shiftKey || isComposing(event) || hasScreenKeyboard()) return;
  event.preventDefault();
  form.dispatchEvent(new CustomEvent("submit", { bubbles: true, cancelable: true, detail: event.altKey }));
});

form.addEventListener("submit", (event) => {
  event.preventDefault();
  submit(event.detail === true);
});

form.addEventListener("change", () => writeStorage("delivery", form.elements.delivery.value));
form.elements.delivery.value = readStorage("delivery") ?? "steer";
form.dispatchEvent(new Event("change"));

// A press on Send, or beside the text, leaves the focus, and a phone's keyboard, where they are.
$(".composer-box").addEventListener("mousedown", (event) => {
  if (!event.target.matches(".composer-box, .composer-tools, .composer-slot, #send, #send *")) return;
  event.preventDefault();
  messageBox.focus();
});

if (session) {
  document.addEventListener("moorage:outbox", showPending);
  showPending();
}
if (matchMedia("(pointer: fine)").matches && document.activeElement === document.body && !isScreenTakenOver()) messageBox.focus();
