// Keeps the list of what runs up to date while it is visible. The server looks for ports only when it is asked.

import { $, request, session, writeStorage } from "../frame/page.js";
import { loadStyles } from "../frame/styles.js";
import { swap } from "../frame/swap.js";
import { showError } from "../frame/toasts.js";

const REFRESH_MS = 2000;
const [list, failed] = [$("#running-list"), $("#running-failed")];
let timer, isLoading;

await loadStyles("running.css");

async function refresh() {
  if (isLoading) return;
  clearTimeout(timer);
  if (document.hidden || list.parentElement.hidden) return;
  isLoading = true;
  try {
    const response = await request(`/running/list?session=${session ?? ""}`, { signal: AbortSignal.timeout(30_000) });
    swap(await response.text(), list, "innerMorph");
    failed.hidden = true;
  } catch ({ message }) {
    Object.assign(failed, { textContent: message, hidden: false });
  }
  isLoading = false;
  timer = setTimeout(refresh, REFRESH_MS);
}

list.onclick = ({ target }) => {
  const path = target.closest("[data-ends]")?.dataset.ends;
  if (path) request(path, { method: "DELETE" }).then(refresh, showError);
  const { terminal, of } = target.closest("[data-terminal]")?.dataset ?? {};
  if (!terminal) return;
  writeStorage(`panel:${of}`, "terminal", sessionStorage);
  writeStorage(`terminal:${of}`, terminal, sessionStorage);
};
list.parentElement.addEventListener("moorage:tab", refresh);
document.addEventListener("visibilitychange", refresh);
refresh();
