// Follows a running turn. Over HTTP/1.1 a browser has six connections to a server for all its
// tabs, so only the newest few visible tabs hold a stream, and the others poll.

import { address, get, sleep } from "./server.js";

const STREAMS = 4;
const POLL_MS = 400;
const HIDDEN_POLL_MS = 2000;
// EventSource hides heartbeats, so a dead line looks like a slow tool until we ask.
const SILENCE_MS = 15_000;

const tab = Math.random();
const tabs = new BroadcastChannel("ontoken streams");
const newerStreams = new Set();
let letGo = () => {};

const mayStream = () => !document.hidden && newerStreams.size < STREAMS;

tabs.onmessage = ({ data }) => {
  newerStreams[data.streaming ? "add" : "delete"](data.tab);
  if (!mayStream()) letGo();
};
document.addEventListener("visibilitychange", () => document.hidden && letGo());
// The tab that the reader turns to takes a stream back.
addEventListener("focus", () => mayStream() || newerStreams.clear());
addEventListener("offline", () => letGo());
addEventListener("pagehide", () => letGo());

/** Feed `turn` until it ends or pauses. */
export async function follow(turn) {
  newerStreams.clear();
  for (;;) {
    if (mayStream() && (await listen(turn))) return;
    const reply = JSON.parse(await get(`api/turns/${turn.id}`));
    turn.catchUp(reply);
    if (reply.status !== "running") return;
    await sleep(document.hidden ? HIDDEN_POLL_MS : POLL_MS);
  }
}

/** Resolves true at the turn's end, and false if the stream is lost or given up before it. */
function listen(turn) {
  return new Promise((resolve) => {
    const source = new EventSource(address(`api/turns/${turn.id}/events?after=${turn.lastEvent}`));
    let heard = turn.lastEvent;
    const watchdog = setInterval(() => {
      if (heard === turn.lastEvent) close(false);
      heard = turn.lastEvent;
    }, SILENCE_MS);

    function close(ended) {
      source.close();
      clearInterval(watchdog);
      letGo = () => {};
      tabs.postMessage({ tab, streaming: false });
      resolve(ended);
    }

    function on(name, handle) {
      source.addEventListener(name, (event) => {
        turn.lastEvent = Number(event.lastEventId);
        handle(JSON.parse(event.data));
      });
    }

    letGo = () => close(false);
    newerStreams.clear();
    tabs.postMessage({ tab, streaming: true });
    on("token_delta", (delta) => turn.add(delta));
    on("node_started", (step) => turn.steps.start(step));
    on("node_completed", (step) => turn.steps.finish(step));
    on("paused", () => close(true));
    on("turn_completed", () => close(true));
    // The browser's own connection error has the same name as ours, and no data.
    source.addEventListener("error", (event) => close(Boolean(event.data)));
  });
}
