// Loads the script for a secret's form when one is used.

const load = () => import("../secrets/card.js");

document.addEventListener("submit", ({ target }) => target.dataset.secretPath && load().then(({ send }) => send(target)));

document.addEventListener("paste", (event) => {
  const text = event.target.matches?.("input[data-secret]") && event.clipboardData.getData("text").trim();
  if (!text || !text.includes("\n")) return;
  event.preventDefault();
  load().then(({ keepLines }) => keepLines(event.target, text));
});
