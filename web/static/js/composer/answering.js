// Decides whether the message answers the agent's question. It does if the question was open before the typing began.

import { $, $$ } from "../frame/page.js";
import { hasAttachments } from "./attachments.js";
import { currentDraft, form, messageBox, updateDraft } from "./draft.js";

const line = $("#answering");
const checkbox = $("input", line);
const defaultPlaceholder = messageBox.placeholder;

/** The question that the message answers, and the last one that was open while the box was empty. */
let targetQuestion = currentDraft().answers;
let defaultQuestion = targetQuestion;

function onlyQuestion() {
  const forms = $$("#questions form:has(textarea[name=value])");
  return forms.length === 1 ? JSON.parse(forms[0].dataset.command).question : undefined;
}

function render() {
  const question = onlyQuestion();
  if (!messageBox.value && question !== defaultQuestion) targetQuestion = defaultQuestion = question;
  const isPlain = !hasAttachments() && !/^(!|\/[\w:-]+(\s|$))/.test(messageBox.value);
  line.hidden = !question || !isPlain || form.elements.delivery.value !== "steer";
  checkbox.checked = !line.hidden && targetQuestion === question;
  const placeholder = checkbox.checked ? "Type your answer" : defaultPlaceholder;
  if (messageBox.placeholder !== placeholder) messageBox.placeholder = placeholder;
}

/** Returns the message as an `answer` command, or false if it is no answer. */
export const asAnswer = () => checkbox.checked && { type: "answer", question: targetQuestion, value: messageBox.value };

function saveChoice() {
  render();
  updateDraft({ answers: targetQuestion });
}

checkbox.addEventListener("change", () => {
  defaultQuestion = onlyQuestion();
  targetQuestion = checkbox.checked ? defaultQuestion : undefined;
  saveChoice();
  messageBox.focus();
});

form.addEventListener("moorage:draft", () => {
  targetQuestion = defaultQuestion = currentDraft().answers;
  render();
});

// A returned text was not written for the open question.
document.addEventListener("moorage:returned", () => {
  targetQuestion = defaultQuestion = undefined;
  saveChoice();
});

messageBox.addEventListener("input", saveChoice);
for (const type of ["change", "moorage:files"]) form.addEventListener(type, render);
document.addEventListener("moorage:event", ({ detail }) => (detail.seq || detail.type === "synced") && render());
render();
