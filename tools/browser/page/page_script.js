// What runs inside a page. Each function takes an element of the document that it is about.
(element, [name, argument]) => {
  const UNREAD = new Set(["script", "style", "noscript", "template", "head", "svg", "iframe", "frame", "object"]);
  const KEPT = ["href", "src", "alt", "title", "colspan", "rowspan", "start"];
  const EMPTY = new Set(["br", "hr", "img", "wbr", "col", "source", "track", "area", "embed"]);

  const escape = (text) => text.replace(/[&<>"]/g, (mark) => `&#${mark.charCodeAt(0)};`);

  function valueOf(field) {
    if (field.localName === "select") return [...field.selectedOptions].map((option) => option.label).join(", ");
    if (["checkbox", "radio"].includes(field.type)) return field.checked ? "x" : " ";
    return field.value && isSecret(field) ? "hidden" : field.value;
  }

  // The document as it is shown: with shadow roots and the fields' values, without what is hidden.
  function html(root, limit) {
    const parts = [];
    let room = limit;
    const put = (text) => room > 0 && (parts.push(text.slice(0, room)), (room -= text.length));
    const visit = (node) => {
      if (node.nodeType === Node.TEXT_NODE) return put(escape(node.data));
      if (node.nodeType !== Node.ELEMENT_NODE || UNREAD.has(node.localName) || room <= 0) return;
      const style = getComputedStyle(node);
      if (style.display === "none" || style.visibility === "hidden") return;
      if (matches(node, "input, textarea, select")) return put(escape(` [${valueOf(node)}] `));
      const isOwn = node.localName.includes("-") || matches(node, "slot, form, button, label");
      const tag = isOwn ? (style.display.startsWith("inline") ? "span" : "div") : node.localName;
      const kept = matches(node, "pre, code") ? ["class"] : KEPT.filter((each) => node.hasAttribute(each));
      put(`<${tag}${kept.map((each) => ` ${each}="${escape(node.getAttribute(each) ?? "")}"`).join("")}>`);
      const slotted = node.localName === "slot" ? node.assignedNodes() : [];
      for (const child of slotted.length ? slotted : (node.shadowRoot ?? node).childNodes) visit(child);
      if (!EMPTY.has(tag)) put(node.localName === "button" ? `</${tag}> ` : `</${tag}>`);
    };
    visit(root);
    return { html: parts.join(""), base: document.baseURI, cut: room < 0 };
  }

  // A site that draws its own checkbox often keeps the real one where no pointer can reach it.
  function isUnseen(field) {
    if (!field.matches("input:is([type=checkbox], [type=radio]):enabled")) return false;
    const { opacity, clip, clipPath } = getComputedStyle(field);
    return opacity === "0" || clip !== "auto" || clipPath !== "none" || field.offsetWidth < 3;
  }

  const innermost = (focused) => (focused?.shadowRoot?.activeElement ? innermost(focused.shadowRoot.activeElement) : focused);
  const isWholePage = () => element === document.body || element === document.documentElement;

  // Whether a key that is pressed now goes to the element, and not to some other one in or around it.
  function hasFocus() {
    const focused = innermost(document.activeElement);
    if (isWholePage()) return [null, document.body, document.documentElement].includes(focused);
    if (!focused || focused.matches("iframe, frame")) return false;
    // Some pages replace a field with its like as it is typed in.
    if (!element.isConnected) return ["localName", "type", "name"].every((each) => focused[each] === control[each]);
    if (element.shadowRoot?.delegatesFocus) return Boolean(element.shadowRoot.activeElement);
    return focused === control || (element.isContentEditable && focused.isContentEditable && focused.contains(element));
  }

  function takeFocus() {
    let editor = control;
    const wasInside = element.getRootNode() !== document || element.contains(getSelection()?.anchorNode);
    while (editor.parentElement?.isContentEditable && editor.isContentEditable) editor = editor.parentElement;
    if (isWholePage() && !hasFocus()) innermost(document.activeElement).blur();
    if (isWholePage()) window.focus();
    editor.focus();
    // Keys for one paragraph of an editor go to its end, unless the caret is in it already.
    if (element.isContentEditable && !wasInside) getSelection().collapse(element, element.childNodes.length);
    return hasFocus();
  }

  const elementAt = (x, y) => element.getRootNode().elementFromPoint?.(x, y);
  const centerOf = (rect) => [rect.x + rect.width / 2, rect.y + rect.height / 2];

  function isHitAt(x, y) {
    const hit = elementAt(x, y);
    return Boolean(hit) && (element.contains(hit) || element.contains(hit.assignedSlot));
  }

  // The point nearest to the centre that nothing covers, from the padding's corner. Null if the centre will do.
  function uncoveredPoint() {
    if (!element.isConnected || isHitAt(...centerOf(element.getBoundingClientRect()))) return null;
    element.scrollIntoViewIfNeeded?.();
    const rect = element.getBoundingClientRect();
    if (isHitAt(...centerOf(rect))) return null;
    const shares = [0.5, 0.35, 0.65, 0.2, 0.8, 0.1, 0.9, 0.04, 0.96];
    const free = shares
      .flatMap((x) => shares.map((y) => [x, y]))
      .sort((a, b) => Math.hypot(a[0] - 0.5, a[1] - 0.5) - Math.hypot(b[0] - 0.5, b[1] - 0.5))
      .map(([x, y]) => [x * rect.width, y * rect.height])
      .find(([x, y]) => [-1, 1].every((margin) => isHitAt(rect.x + x + margin, rect.y + y + margin)));
    return free ? [free[0] - element.clientLeft, free[1] - element.clientTop] : null;
  }

  // Returns a function to call after a hover. It waits until the icon is back, and gives it or its replacement.
  function watchIcon() {
    const [parent, before] = [element.parentNode, element.getBoundingClientRect()];
    const isAlike = ({ width, height }) => Math.abs(width - before.width) < 9 && Math.abs(height - before.height) < 9;
    const found = () => {
      if (element.checkVisibility()) return element.getBoundingClientRect().width && element.complete !== false ? element : null;
      const hit = parent.getRootNode().elementFromPoint?.(...centerOf(before));
      return hit && hit !== parent && parent.contains(hit) && isAlike(hit.getBoundingClientRect()) ? hit : null;
    };
    return async () => {
      for (let tries = 0, last = null; tries < 60; tries++) {
        await new Promise((resolve) => setTimeout(resolve, 25));
        const now = found();
        if (now && now === last) return now;
        last = now;
      }
      return null;
    };
  }

  const control = element.control ?? element; // A label stands for its field.

  return {
    options: () => [...(control.options ?? [])].map((option) => [option.label, option.value]),
    traits: () => ({
      kind: control.localName === "input" ? control.type : (control.getAttribute("role") ?? control.localName),
      is_secret: isSecret(control),
      is_editor: Boolean(element.isContentEditable),
      is_unseen: isUnseen(element),
      is_read_only: control.readOnly === true || control.getAttribute("aria-readonly") === "true",
      is_icon: !control.matches("input, textarea, select") && !element.textContent.trim() && element.checkVisibility() && element.clientHeight < 100,
      downloads: Boolean(element.closest("a[href][download]")),
    }),
    hasFocus,
    takeFocus,
    uncoveredPoint,
    watchIcon,
    isInView() {
      const [x, y] = centerOf(element.getBoundingClientRect());
      return element.getRootNode().elementsFromPoint(x, y).some((each) => element.contains(each));
    },
    accepts: (value) => Boolean(Object.assign(document.createElement("input"), { type: control.type, value }).value),
    secrets: () => secretFields().map((field) => field.value),
    html: (limit) => ({ ...html(element, limit), secrets: secretFields().map((field) => field.value) }),

    // Fills a field, which from then on counts as secret and shows dots. Returns false if it is no field of one line.
    enterSecret(value) {
      if (control.localName !== "input" || ![...TYPED, "email", "url"].includes(control.type)) return false;
      control[Symbol.for("secret")] = true;
      control.style.setProperty("-webkit-text-security", "disc", "important");
      control.autocomplete = "off"; // Or Chromium would store it, and restore it without the mark.
      control.focus();
      // Frameworks replace the field's own setter, and would take this for a change of theirs.
      Object.getOwnPropertyDescriptor(HTMLInputElement.prototype, "value").set.call(control, value);
      for (const type of ["input", "change"]) control.dispatchEvent(new Event(type, { bubbles: true, composed: true }));
      return true;
    },

    // Returns the text that a picture of the document could show, but for that of its secret fields.
    shownText() {
      const fields = [...everything(document, "input, textarea")].filter((field) => !isSecret(field) && field.checkVisibility());
      const shadowed = [...everything(document, "*")].flatMap((each) => [...(each.shadowRoot?.childNodes ?? [])]);
      const texts = [document.documentElement, ...shadowed].map((each) => each?.innerText ?? each?.textContent);
      return [document.title, ...texts, ...fields.map((field) => field.value)].join("\n");
    },

    // Draws the secret fields as dots, and returns what undoes that.
    hideSecrets() {
      const fields = secretFields();
      const before = fields.map((field) => field.style.cssText);
      for (const field of fields) field.style.setProperty("-webkit-text-security", "disc", "important");
      return () => fields.forEach((field, index) => (field.style.cssText = before[index]));
    },

    // Touching a frame's document gives it a place to run scripts in.
    wakeFrames: () => [...everything(document, "iframe")].forEach((frame) => frame.contentDocument?.title),

    // Resolves once the document's scripts have run and it has not changed for a moment.
    async waitUntilStill([moment, longest]) {
      const [load] = performance.getEntriesByType("navigation");
      if (document.readyState !== "complete" && !load?.domContentLoadedEventStart) {
        await new Promise((resolve) => ["DOMContentLoaded", "load"].forEach((each) => addEventListener(each, resolve)));
      }
      await new Promise((resolve) => {
        const done = () => (observer.disconnect(), resolve());
        let timer = setTimeout(done, moment);
        const observer = new MutationObserver(() => (clearTimeout(timer), (timer = setTimeout(done, moment))));
        observer.observe(document, { subtree: true, childList: true, attributes: true, characterData: true });
        setTimeout(done, longest);
      });
    },

    // Scrolls the nearest box that can scroll that way, and tells where it then stands.
    scroll([left, top]) {
      const page = document.scrollingElement ?? document.documentElement;
      const overflows = (box) => (top ? box.scrollHeight > box.clientHeight : box.scrollWidth > box.clientWidth);
      const scrolls = (box) => overflows(box) && /auto|scroll/.test(getComputedStyle(box)[top ? "overflowY" : "overflowX"]);
      let box = element;
      // Many applications scroll a pane and never the page.
      if (box === document.documentElement) box = overflows(page) ? page : document.elementFromPoint(innerWidth / 2, innerHeight / 2);
      while (box && !scrolls(box)) box = box.assignedSlot ?? box.parentElement ?? box.getRootNode().host;
      box ??= page;
      box.scrollBy({ left, top, behavior: "instant" });
      return top ? [box.scrollTop, box.scrollHeight - box.clientHeight] : [box.scrollLeft, box.scrollWidth - box.clientWidth];
    },
  }[name](argument);
}
