// Keeps the end of the conversation in view, unless the reader has scrolled up.

import { byId } from "./dom.js";

const NEAR_END_PX = 40;

const scroller = byId("scroller");
let following = true;
let lastTop = 0;
let lastHeight = 0;

export function toLatest() {
  scroller.scrollTop = scroller.scrollHeight;
  lastTop = scroller.scrollTop;
  setFollowing(true);
}

function setFollowing(value) {
  following = value;
  if (byId("to-latest").hidden !== value) byId("to-latest").hidden = value;
}

function noticeMovement() {
  const top = scroller.scrollTop;
  const below = scroller.scrollHeight - scroller.clientHeight - top;
  // The top also moves up when the content shrinks or the view is resized.
  if (top < lastTop && below > 1 && scroller.clientHeight === lastHeight) setFollowing(false);
  else if (top > lastTop && below < NEAR_END_PX) setFollowing(true);
  lastTop = top;
}

const sizes = new ResizeObserver(() => {
  lastHeight = scroller.clientHeight;
  if (following) toLatest();
});
sizes.observe(scroller);
sizes.observe(byId("thread"));
scroller.addEventListener("scroll", noticeMovement);
byId("to-latest").addEventListener("click", toLatest);
toLatest();
