// Marks the section that is in view, in the list of sections and in the menu that stands in for it on a narrow screen.

import { $, $$ } from "../frame/page.js";

const scroller = $(".settings");
const menu = $(":scope > nav select", scroller);
const sections = $$(":scope > section", scroller);
const READING_LINE_PIXELS = 120;

function inView() {
  const { top } = scroller.getBoundingClientRect();
  const topOf = (section) => section.getBoundingClientRect().top - top;
  // The last sections never reach the top, so at the end the one that was asked for counts.
  const isAtEnd = scroller.scrollTop + scroller.clientHeight >= scroller.scrollHeight - 1;
  const asked = isAtEnd && sections.find((section) => `#${section.id}` === location.hash && topOf(section) >= 0);
  return asked || (sections.findLast((section) => topOf(section) <= READING_LINE_PIXELS) ?? sections[0]);
}

function mark() {
  menu.value = inView().id;
  for (const link of $$(":scope > nav a", scroller)) link.ariaCurrent = link.hash === `#${menu.value}` || null;
}

menu.addEventListener("change", () => {
  // Following a link would take the focus from the menu.
  history.replaceState(null, "", `#${menu.value}`);
  document.getElementById(menu.value).scrollIntoView();
});

// The sections above a linked one load late and push it away, so it is held in view until the person takes over.
const linked = sections.find((section) => `#${section.id}` === location.hash);
const growth = new ResizeObserver(() => linked.scrollIntoView());
if (linked) sections.forEach((section) => growth.observe(section));
for (const type of ["wheel", "pointerdown", "keydown", "change", "hashchange"]) addEventListener(type, () => growth.disconnect(), { capture: true, passive: true });

scroller.addEventListener("scroll", mark);
addEventListener("hashchange", mark);
mark();
