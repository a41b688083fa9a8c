// A message that the server refuses goes back into its session's draft, whichever page is open by then.

import { recall, remember, session as current } from "./page.js";

export const isMessage = (command) => ["prompt", "steer", "follow_up", "shell"].includes(command?.type);
export const asTyped = ({ type, text, command }) => (type === "shell" ? `!${command}` : text);

document.addEventListener("moorage:error", ({ detail: { command, session, code } }) => {
  if (!isMessage(command)) return;
  const isGone = code === "not_found" && session !== current;
  const key = `draft:${isGone ? "new" : session}`;
  const draft = recall(key) ?? { text: "", files: [] };
  const text = [asTyped(command), draft.text].filter(Boolean).join("\n\n");
  // An artifact's name is a random word, a dash and the name of its file.
  const files = isGone ? [] : (command.attachments ?? []).map((name) => ({ name, label: name.replace(/^\w+-/, "") }));
  remember(key, { ...draft, text, files: [...files, ...draft.files] });
  if (key === `draft:${current ?? "new"}`) document.dispatchEvent(new CustomEvent("moorage:returned", { detail: { text, files } }));
});
