// Follows the newest text until the person scrolls away.

import { $ } from "../frame/page.js";
import { showMatch } from "./match.js";
import { foldRuns } from "./runs.js";

const NEAR_PX = 24;
const SPEAKING = ["prompt", "steer", "follow_up", "shell", "answer", "retry", "release_message", "rewind"];

export const scroller = $("#scroller");
const jump = $("#jump");
let isFollowing = true;
let lastTop = 0;

const distance = () => scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight;

function scrollTo(top) {
  scroller.scrollTop = top;
  lastTop = scroller.scrollTop;
}

function update() {
  if (isFollowing) scrollTo(scroller.scrollHeight);
  else if (distance() <= 1) isFollowing = true;
  const isAtEnd = isFollowing || distance() < 4 * NEAR_PX;
  if (jump.hidden !== isAtEnd) jump.hidden = isAtEnd;
}

/** Only moving up lets go: growing text also leaves the view short of the end for a moment. */
function noticeScroll() {
  const top = scroller.scrollTop;
  if (top < lastTop && distance() > 1) isFollowing = false;
  else if (top > lastTop && distance() < NEAR_PX) isFollowing = true;
  lastTop = top;
}

function follow() {
  if (location.search) history.replaceState(null, "", location.pathname); // Or a reload would go back to a search's match.
  isFollowing = true;
  update();
}

/** Adds something above the view without moving what the person sees. Safari doesn't do so by itself. */
export function keepingPlace(change) {
  const below = scroller.scrollHeight - scroller.scrollTop;
  change();
  scrollTo(scroller.scrollHeight - below);
}

scroller.addEventListener("scroll", () => {
  noticeScroll();
  if (!isFollowing || !jump.hidden) update();
});

// What the person unfolds stays where it is.
scroller.addEventListener("click", ({ target }) => {
  if (target.closest("summary, .run, [data-whole]") && !target.closest("a, [open] > summary")) isFollowing = false;
});

jump.addEventListener("click", () => {
  follow();
  scroller.focus({ preventScroll: true });
});

document.addEventListener("moorage:outbox", ({ detail: sent }) => SPEAKING.includes(sent?.type) && follow());

const sizes = new ResizeObserver(update);
sizes.observe(scroller);
sizes.observe(scroller.firstElementChild);

foldRuns();
const match = $(".match", scroller);
if (match) {
  isFollowing = false;
  showMatch(match, scroller);
  lastTop = scroller.scrollTop;
}
update();
