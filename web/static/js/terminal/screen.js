// Shows one terminal at a time with xterm.js: its size, its colours, its keys and its scrollback.

import { FitAddon } from "../../vendor/xterm-fit.min.js";
import { Terminal } from "../../vendor/xterm.min.js";
import { root } from "../frame/page.js";
import { TerminalSocket } from "./socket.js";
import { themeOf } from "./styles.js";

const SCROLLBACK = 10_000;
const SETTLE_MS = 1000;
const ARROWS = { Up: "A", Down: "B", Right: "C", Left: "D" };
const isApple = /Mac|iPhone|iPad/.test(navigator.userAgent);
const encoder = new TextEncoder();

export class Screen {
  #element; #listeners; #xterm; #socket;
  #fit = new FitAddon();
  /** When the whole scrollback was fetched, and when output last came. In between, tmux may have skipped lines. */
  #fetchedAt = 0;
  #outputAt = 0;
  /** How far to scroll back once the scrollback has come. Null unless it is on its way. */
  #rowsBack = null;
  #holdsControl = false;

  constructor(element, listeners) {
    [this.#element, this.#listeners] = [element, listeners];
    const { fontFamily, fontSize } = getComputedStyle(element);
    const options = { fontFamily, fontSize: parseFloat(fontSize), scrollback: SCROLLBACK, minimumContrastRatio: 4.5 };
    const xterm = (this.#xterm = new Terminal({ ...options, theme: themeOf(element) }));
    xterm.loadAddon(this.#fit);
    xterm.open(element);
    xterm.textarea.classList.add("keys");
    xterm.textarea.ariaDescription = "Shift+Tab leaves the terminal.";
    xterm.attachCustomKeyEventHandler((event) => !this.#isForTheBrowser(event));
    xterm.onData((text) => this.#type(text));
    xterm.onBinary((text) => this.#socket?.send(Uint8Array.from(text, (each) => each.charCodeAt(0))));
    xterm.onResize(() => this.#socket?.send({ type: "resize", ...this.#size() }));
    new ResizeObserver(() => element.offsetHeight && this.#fit.fit()).observe(element);
    const applyTheme = () => (xterm.options.theme = themeOf(element));
    new MutationObserver(applyTheme).observe(root, { attributeFilter: ["data-theme"] });
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", applyTheme);
    document.addEventListener("visibilitychange", () => document.hidden || this.#socket?.checkAfterSleep());
    this.#watchScrolling();
  }

  /** Shows a terminal by its name, or none. */
  show(name) {
    this.#socket?.close();
    this.#socket = this.#rowsBack = null;
    this.#xterm.reset();
    this.holdControl(false);
    if (!name) return;
    this.#fit.fit();
    this.#socket = new TerminalSocket(name, {
      ...this.#listeners,
      size: () => this.#size(),
      onOutput: (bytes, isFirst) => this.#write(bytes, isFirst),
    });
    this.#socket.open();
  }

  focus() {
    this.#xterm.focus();
  }

  paste(text) {
    this.#xterm.paste(text);
  }

  type(text) {
    this.#xterm.input(text);
  }

  /** Types a password and Enter. Returns false if there is no connection. */
  sendPassword(text) {
    return Boolean(this.#socket?.send({ type: "password", text }));
  }

  /** Presses a key of the phone's row. Ctrl applies to the next key. */
  press(key) {
    if (key === "Ctrl") return this.holdControl(!this.#holdsControl);
    const prefix = this.#holdsControl ? "[1;5" : this.#xterm.modes.applicationCursorKeysMode ? "O" : "[";
    this.holdControl(false);
    this.type({ Escape: "\x1b", Tab: "\t" }[key] ?? `\x1b${prefix}${ARROWS[key]}`);
  }

  holdControl(isHeld) {
    this.#holdsControl = isHeld;
    this.#listeners.onControl(isHeld);
  }

  #size() {
    const within = (count) => Math.max(2, Math.min(1000, count));
    return { cols: within(this.#xterm.cols), rows: within(this.#xterm.rows) };
  }

  #type(text) {
    if (this.#holdsControl && /^[ -~]$/.test(text)) {
      text = String.fromCharCode(text.charCodeAt(0) & 31);
      this.holdControl(false);
    }
    this.#socket?.send(encoder.encode(text));
  }

  #write(bytes, isFirst) {
    this.#outputAt = Date.now();
    if (!isFirst) return this.#xterm.write(bytes);
    this.#fetchedAt = this.#rowsBack === null ? 0 : Date.now();
    this.#listeners.onConnect();
    this.#xterm.write("\x1bc");
    this.#xterm.write(bytes, () => requestAnimationFrame(() => {
      if (this.#rowsBack) this.#xterm.scrollLines(-this.#rowsBack);
      this.#rowsBack = null;
    }));
  }

  /** Says whether a key keeps its usual meaning: leaving the terminal, pasting, or copying a selection. */
  #isForTheBrowser({ key, ctrlKey, shiftKey, altKey }) {
    if (key === "Tab") return shiftKey;
    const letter = !isApple && ctrlKey && !altKey && key?.toLowerCase();
    return letter === "v" || (letter === "c" && this.#xterm.hasSelection());
  }

  /** Fetches the whole scrollback when the person starts to scroll back. Returns whether it is on its way. */
  #fetchScrollback(rows) {
    const { baseY, viewportY } = this.#xterm.buffer.active;
    if (this.#rowsBack !== null) this.#rowsBack += rows;
    else if (this.#socket && viewportY === baseY && this.#outputAt > this.#fetchedAt + SETTLE_MS) {
      this.#rowsBack = rows;
      this.#socket.open(SCROLLBACK);
    }
    return this.#rowsBack !== null;
  }

  #watchScrolling() {
    const [element, xterm] = [this.#element, this.#xterm];
    const rowHeight = () => element.clientHeight / xterm.rows;
    const onWheel = ({ deltaY }) => deltaY < 0 && xterm.modes.mouseTrackingMode === "none" && this.#fetchScrollback(Math.ceil(-deltaY / rowHeight()));
    element.addEventListener("wheel", onWheel, { capture: true, passive: true });
    element.addEventListener("keydown", ({ key, shiftKey }) => key === "PageUp" && shiftKey && this.#fetchScrollback(xterm.rows - 1), true);
    element.addEventListener("pointerdown", ({ target }) => target.closest(".scrollbar") && this.#fetchScrollback(0), true);
    // xterm.js does not scroll by touch. Pointer events go on when the row under the finger is drawn anew.
    let fingerY;
    element.addEventListener("pointerdown", ({ y }) => (fingerY = y));
    element.addEventListener("pointermove", ({ pointerType, pointerId, y }) => {
      const rows = pointerType === "touch" && Math.trunc((y - fingerY) / rowHeight());
      if (!rows) return;
      element.setPointerCapture(pointerId);
      fingerY += rows * rowHeight();
      if (!(rows > 0 && this.#fetchScrollback(rows))) xterm.scrollLines(-rows);
    });
  }
}
