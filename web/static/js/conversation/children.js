// Shows the questions of a session's sub-agents in its own conversation.

import { $, hasFlag, session } from "../frame/page.js";

const list = $("#child-questions");

document.addEventListener("moorage:event", async ({ detail: { type, data } }) => {
  const mayHaveChanged = ["synced", "inbox_changed"].includes(type) || (type === "child_updated" && data.status === "asking");
  if (!mayHaveChanged || !(list.children.length || hasFlag($("#session-head"), "child-asks"))) return;
  const { refresh } = await import("../inbox/cards.js");
  refresh(list, { below: session });
});
