// Finds the password and card fields of a document. Both the page script and the reader start with this.
const SECRET_PURPOSE = /\b(cc-(number|csc|exp)|(current|new)-password|one-time-code)/i;
const SECRET_NAME =
  /pass(word|wd|code|phrase)|(^|[^a-z])(pwd|cv[vc]2?|csc)($|[^a-z])|(card|\bcc).?(num|no\b)|credit.?card|security.?code/i;
const TYPED = new Set(["text", "password", "tel", "number", "month", "search"]);

// A form's own `matches` is its field of that name, if it has one.
const matches = (element, selector) => Element.prototype.matches.call(element, selector);

function* everything(root, selector) {
  for (const each of root.querySelectorAll("*")) {
    if (matches(each, selector)) yield each;
    if (each.shadowRoot) yield* everything(each.shadowRoot, selector);
  }
}

function isSecret(field) {
  if (field[Symbol.for("secret")] === true) return true;
  if (field.localName !== "input" || !TYPED.has(field.type)) return false;
  const words = ["name", "id", "aria-label", "placeholder"].map((each) => field.getAttribute(each) ?? "");
  // The mark lasts when a "show password" button changes the field's type.
  return (field[Symbol.for("secret")] ||=
    field.type === "password" ||
    SECRET_PURPOSE.test(field.getAttribute("autocomplete") ?? "") ||
    [...words, ...[...field.labels].map((label) => label.textContent)].some((each) => SECRET_NAME.test(each)) ||
    ["disc", "circle", "square"].includes(getComputedStyle(field).webkitTextSecurity));
}

const secretFields = () => [...everything(document, "input")].filter((field) => isSecret(field) && field.value);
