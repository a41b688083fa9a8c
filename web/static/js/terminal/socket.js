// Connects to one terminal's WebSocket, and reconnects when it is lost.

import { base, session } from "../frame/page.js";

const SILENCE_MS = 40_000; // The server sends a heartbeat every 15 s.
const MISSED_HEARTBEAT_MS = 20_000;
const CONNECT_MS = 10_000;
const BACKOFF_MS = [250, 500, 1000, 2000, 3000];
const GONE = 4404;
const MAX_WAITING = 1000;

export class TerminalSocket {
  #name; #listeners; #socket; #timer; #heardAt;
  #failures = 0;
  #isLive = false;
  /** Input that waits for a connection. Null after a loss: keys that came late could land at another prompt. */
  #waiting = [];

  constructor(name, listeners) {
    this.#name = name;
    this.#listeners = listeners;
  }

  /** Connects anew. The first output then holds that many rows of the scrollback. */
  open(scrollback = 200) {
    this.close();
    const query = new URLSearchParams({ ...this.#listeners.size(), scrollback });
    const url = `${location.origin.replace("http", "ws")}${base}/api/sessions/${session}/terminals/${this.#name}?${query}`;
    this.#socket = Object.assign(new WebSocket(url), { binaryType: "arraybuffer" });
    this.#socket.onclose = ({ code }) => this.#reconnect(code);
    this.#socket.onmessage = ({ data }) => {
      this.#heardAt = Date.now();
      this.#after(SILENCE_MS, () => this.#reconnect());
      if (typeof data === "string") return this.#listeners.onMessage(JSON.parse(data));
      const isFirst = !this.#isLive;
      this.#isLive = true;
      this.#listeners.onOutput(new Uint8Array(data), isFirst);
      if (!isFirst) return;
      for (const frame of this.#waiting ?? []) this.#socket.send(frame);
      [this.#waiting, this.#failures] = [[], 0];
    };
    this.#after(CONNECT_MS, () => this.#reconnect());
  }

  /** Connects anew if a heartbeat is overdue. A phone's timers stand still while it sleeps, and its dead socket looks open. */
  checkAfterSleep() {
    if (this.#isLive && Date.now() - this.#heardAt > MISSED_HEARTBEAT_MS) this.open();
  }

  close() {
    clearTimeout(this.#timer);
    this.#isLive = false;
    if (!this.#socket) return;
    this.#socket.onmessage = this.#socket.onclose = null;
    this.#socket.close();
    this.#socket = null;
  }

  /** Sends bytes, or any other object as JSON. Returns false if it had to be dropped. */
  send(message) {
    const frame = message instanceof Uint8Array ? message : JSON.stringify(message);
    if (this.#isLive) this.#socket.send(frame);
    else if (this.#waiting?.length < MAX_WAITING) this.#waiting.push(frame);
    else return false;
    return true;
  }

  #reconnect(code) {
    this.close();
    this.#waiting = null;
    this.#after(BACKOFF_MS[Math.min(this.#failures++, BACKOFF_MS.length - 1)], () => this.open());
    this.#listeners.onLoss(code === GONE);
  }

  #after(delay, action) {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(action, delay);
  }
}
