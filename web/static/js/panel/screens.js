// Loads the live view when it is first shown, and brings it up when the agent starts to use a screen.

import { $$, onFrame, recall, remember, session } from "../frame/page.js";
import { offerTab } from "./index.js";

const views = $$(".live-view");
let calls = [];

for (const view of views) {
  const tab = view.parentElement;
  const load = () => import("../live/index.js").then(({ start }) => start(view));
  if (tab.hidden) tab.addEventListener("moorage:tab", load, { once: true });
  else load();
}

onFrame("assistant_message", ({ blocks }) => (calls = blocks));
onFrame("question", ({ screen }) => screen && offerTab(screen));

// Only the first time, so a panel that the person closed stays closed.
onFrame("tool_started", ({ call }) => {
  const name = calls.find(({ id }) => id === call)?.name;
  const key = `offered:${session}:${name}`;
  if (!views.some((view) => view.dataset.screen === name) || recall(key, sessionStorage)) return;
  remember(key, true, sessionStorage);
  offerTab(name);
});
