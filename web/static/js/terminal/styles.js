// Loads the terminal's styles, and gives xterm.js a way to add its own under the page's security policy.

import { loadStyles } from "../frame/styles.js";

/** Stands in for <style> in the vendored xterm.js; see scripts/vendor-xterm. */
class AdoptedStyle extends HTMLElement {
  #sheet = new CSSStyleSheet();

  set textContent(css) {
    this.#sheet.replaceSync(css);
  }

  connectedCallback() {
    document.adoptedStyleSheets = [...document.adoptedStyleSheets, this.#sheet];
  }

  disconnectedCallback() {
    document.adoptedStyleSheets = document.adoptedStyleSheets.filter((sheet) => sheet !== this.#sheet);
  }
}

customElements.define("adopted-style", AdoptedStyle);

export const stylesLoaded = Promise.all(["../vendor/xterm.css", "terminal.css"].map(loadStyles));

/** Returns xterm.js' theme in the page's present colours, which terminal.css sets on the element. */
export function themeOf(element) {
  const { color, backgroundColor, caretColor } = getComputedStyle(element);
  return { foreground: color, background: backgroundColor, cursor: caretColor, cursorAccent: backgroundColor, selectionBackground: "#16a36555" };
}
