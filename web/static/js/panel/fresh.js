// Keeps a tab's view fresh while it can be seen, and says so when it cannot be fetched.

import { $, onFrame } from "../frame/page.js";

/** `draw` gets a signal, which the next load aborts. `events` are those of the session that may outdate the view. */
export function keepFresh(name, draw, { events, delay, isInUse }) {
  const [tab, failed] = [$(`#tab-${name}`), $(`#${name}-failed`)];
  let loading, timer;

  async function load(how) {
    loading?.abort();
    const { signal } = (loading = new AbortController());
    try {
      await draw(signal, how);
      failed.hidden = true;
    } catch ({ message }) {
      if (signal.aborted) return;
      $("span", failed).textContent = message;
      failed.hidden = false;
    }
    loading = null;
  }

  /** Events come in bursts, and a slow view must be let finish. */
  function refreshSoon() {
    timer ??= setTimeout(() => {
      timer = null;
      if (tab.hidden || document.hidden) return;
      if (loading || isInUse?.()) refreshSoon();
      else load();
    }, delay);
  }

  tab.addEventListener("moorage:tab", () => tab.hidden || (isInUse?.() ? refreshSoon() : load()));
  $("button", failed).onclick = () => load();
  for (const type of [...events, "synced"]) onFrame(type, refreshSoon);
  for (const type of ["focus", "visibilitychange"]) addEventListener(type, refreshSoon);
  if (!tab.hidden) load();
  return load;
}
