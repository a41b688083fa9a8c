// Tells a screen reader of whole things. The thread itself is no live region: it changes ten times a second.

import { $, root } from "../frame/page.js";

const LONGEST = 600;
const LINGER_MS = 3000;

const announcer = $("#announcer");

/** As a label that soon goes again, so that searching or selecting the page doesn't meet the words twice. */
export function announce(text) {
  const words = announcer.appendChild(Object.assign(document.createElement("span"), { role: "img", ariaLabel: text }));
  setTimeout(() => words.remove(), LINGER_MS);
}

const NEWS = {
  assistant_message: (data, seq) => $(`[data-seq="${seq}"] > .prose`)?.innerText,
  question: ({ text }) => `Question: ${text}`,
  turn_ended: ({ message }) => message,
  activity: ({ kind, reason }) => kind && `${kind}. ${reason}`,
};

document.addEventListener("moorage:event", ({ detail: { type, data, seq } }) => {
  const news = root.dataset.connection === "online" && NEWS[type]?.(data, seq);
  if (news) announce(news.slice(0, LONGEST));
});
