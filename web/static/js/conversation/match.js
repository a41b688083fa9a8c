// The row that a search has led to: marks the words in the address's `mark`, and brings them into view.

import { $ } from "../frame/page.js";

const MOST_MARKS = 200;

/** Colours cut a text into many nodes, so the words are found in the whole and traced back to their nodes. */
function rangesOf(words, element) {
  const pattern = new RegExp(words.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&").replace(/\s+/g, "\\s+"), "gi");
  const walker = document.createTreeWalker(element, NodeFilter.SHOW_TEXT);
  let passed = 0;
  walker.nextNode();

  function pointAt(offset) {
    for (; passed + walker.currentNode.length < offset; walker.nextNode()) passed += walker.currentNode.length;
    return [walker.currentNode, offset - passed];
  }

  return [...element.textContent.matchAll(pattern)].slice(0, MOST_MARKS).map(({ index, 0: found }) => {
    const range = new Range();
    const [node, afterFirst] = pointAt(index + 1);
    range.setStart(node, afterFirst - 1);
    range.setEnd(...pointAt(index + found.length));
    return range;
  });
}

/** A long output scrolls by itself, so each box around the range may have to move. */
function reveal(range, scroller) {
  for (let box = range.startContainer.parentElement; scroller.contains(box); box = box.parentElement) {
    const [inner, outer] = [range.getBoundingClientRect(), box.getBoundingClientRect()];
    if (inner.top < outer.top || inner.bottom > outer.bottom) box.scrollTop += inner.top - outer.top - outer.height / 2;
    if (inner.right > outer.right) box.scrollLeft += inner.left - outer.left - outer.width / 4;
  }
}

export function showMatch(match, scroller) {
  match.scrollIntoView({ block: match.offsetHeight < scroller.clientHeight ? "center" : "start" });
  const words = new URLSearchParams(location.search).get("mark")?.trim();
  const ranges = words ? rangesOf(words, match) : [];
  CSS.highlights?.set("match", new Highlight(...ranges));
  // A call's line and its input may repeat the words, but the search found them in its result.
  const found = match.matches(".call") ? $(".sheet > :last-child", match) : match;
  const first = ranges.find((range) => found?.contains(range.startContainer)) ?? ranges[0];
  if (first) reveal(first, scroller);
}
