// Keeps a guest's page up to date. The socket only brings HTML, and takes nothing.

const LINK_ENDED = [4401, 4404];
const SILENT_MS = 45_000;
const main = document.querySelector("main");
const [head, thread, draft, status] = main.children;
const page = document.documentElement;
let failures = 0;

const parse = (html) => Object.assign(document.createElement("template"), { innerHTML: html }).content;

/** Adds a row, or replaces it if it has changed. What the guest has unfolded stays so. */
function place(row) {
  const old = document.getElementById(row.id);
  if (!old) return thread.append(row);
  const folds = row.querySelectorAll("details");
  old.querySelectorAll("details").forEach(({ open }, index) => folds[index]?.toggleAttribute("open", open));
  if (!old.isEqualNode(row)) old.replaceWith(row);
}

function update(html) {
  const isAtEnd = page.scrollHeight - page.scrollTop - page.clientHeight < 40;
  for (const part of [...parse(html).children]) {
    if (part.matches("header")) head.replaceChildren(...part.childNodes);
    else if (part.matches("footer")) draft.replaceChildren(...part.childNodes);
    else {
      if ("replacesAll" in part.dataset) thread.replaceChildren(...part.children);
      else [...part.children].forEach(place);
      thread.dataset.seq = part.dataset.seq;
    }
  }
  if (isAtEnd) page.scrollTop = page.scrollHeight;
}

function end() {
  for (const part of [head, thread, draft]) part.replaceChildren();
  status.textContent = "This link has expired or has been revoked.";
}

function connect() {
  const address = new URL(`${main.dataset.address}/live?after=${thread.dataset.seq}`, location.href);
  const socket = new WebSocket(address.href.replace(/^http/, "ws"));
  let silence;
  const closed = ({ code }) => {
    clearTimeout(silence);
    socket.onmessage = socket.onclose = null;
    socket.close();
    if (LINK_ENDED.includes(code)) return end();
    status.textContent = "Not live at the moment. Reconnecting…";
    setTimeout(connect, Math.min(500 * 2 ** failures++, 15_000));
  };
  socket.onclose = closed;
  socket.onmessage = ({ data }) => {
    clearTimeout(silence);
    silence = setTimeout(closed, SILENT_MS, {});
    [failures, status.textContent] = [0, ""];
    if (data) update(data);
  };
}

thread.onclick = async ({ target: button }) => {
  if (!button.dataset.earlier) return;
  button.disabled = true;
  const html = await fetch(button.dataset.earlier).then((response) => (response.ok ? response.text() : null)).catch(() => null);
  if (html === null) return Object.assign(button, { disabled: false, textContent: "That failed. Try again" });
  const fromEnd = page.scrollHeight - page.scrollTop;
  button.replaceWith(parse(html));
  page.scrollTop = page.scrollHeight - fromEnd;
};

// A page that the browser has kept for its Back button may be of a link that has ended since.
addEventListener("pageshow", ({ persisted }) => persisted && location.reload());
connect();
