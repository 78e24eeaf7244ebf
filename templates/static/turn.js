// A turn on the page while it runs. The server draws it at its end, exactly as for a reload.

import { announce, byId, morph } from "./dom.js";
import { follow } from "./follow.js";
import { FRAME_MS, StreamedMarkdown } from "./markdown.js";
import { get, sleep } from "./server.js";
import { Steps } from "./steps.js";

const CHIPS_AT_ONCE = 50;
const CHARACTERS_AT_ONCE = 20_000;

export const textOf = (element) => JSON.parse(element.dataset.text);

export function blankTurn(message) {
  const element = byId("blank-turn").content.firstElementChild.cloneNode(true);
  element.querySelector(".question").textContent = message;
  return element;
}

export function mark(element, status) {
  element.dataset.status = status;
  element.ariaBusy = status === "running";
}

// Parsing a long table in one go would freeze the page.
async function drawn(element) {
  const html = await get(`parts/turns/${element.dataset.turn}`);
  const inert = document.implementation.createHTMLDocument();
  inert.write("<!doctype html>");
  for (let at = 0; at < html.length; at += CHARACTERS_AT_ONCE) {
    if (at && !document.hidden) await sleep(0);
    inert.write(html.slice(at, at + CHARACTERS_AT_ONCE));
  }
  inert.close();
  return inert.body.firstElementChild;
}

export const redraw = async (element) => morph(element, await drawn(element));

/** Show a turn live until it ends or pauses. */
export async function watch(element) {
  do {
    const turn = new LiveTurn(element);
    let ending;
    try {
      await follow(turn);
      ending = await drawn(element);
    } catch (error) {
      mark(element, "lost");
      throw error;
    } finally {
      turn.close();
    }
    await turnMarkersIntoChips(element, ending);
    morph(element, ending);
  } while (element.dataset.status === "running"); // Another tab has approved a call.
  const parts = element.querySelectorAll(".answer, .card, .note, .failure p");
  announce([...parts].map((part) => part.textContent.trim()).join("\n"));
}

// Laying out hundreds of chips in one go would freeze the page. The last few are left to the morph.
async function turnMarkersIntoChips(element, ending) {
  const [markers, chips] = [element, ending].map((turn) => turn.querySelectorAll(".marker"));
  const count = Math.min(markers.length, chips.length);
  for (let done = 0; done + CHIPS_AT_ONCE < count && !document.hidden; done += CHIPS_AT_ONCE) {
    for (let i = done; i < done + CHIPS_AT_ONCE; i++) morph(markers[i], chips[i].cloneNode(true));
    await sleep(FRAME_MS);
  }
}

class LiveTurn {
  #text = "";
  #answer;
  #reasoning;

  constructor(element) {
    this.id = element.dataset.turn;
    this.lastEvent = Number(element.dataset.lastEvent);
    this.steps = new Steps(element.querySelector(".steps"));
    this.#answer = new StreamedMarkdown(element.querySelector(".answer"));
    this.#reasoning = element.querySelector(".reasoning");
    this.#write(textOf(element));
    mark(element, "running");
  }

  add({ delta, reset, finish_reason, metadata }) {
    if (reset) return this.#replace(delta, metadata.reasoning ?? "");
    if (!finish_reason) this.#think(metadata.reasoning);
    this.#write(delta);
  }

  catchUp(reply) {
    // Another worker's saved draft can be older than what the stream has shown.
    if (reply.last_event_id <= this.lastEvent) return;
    this.lastEvent = reply.last_event_id;
    this.#replace(reply.text, reply.reasoning);
  }

  close() {
    this.#answer.close();
    this.steps.close();
  }

  #write(text) {
    if (!text) return;
    this.#text += text;
    this.#answer.append(text);
    this.steps.fold();
  }

  #think(thought) {
    if (!thought) return;
    const paragraph = this.#reasoning.lastElementChild;
    (paragraph.firstChild ?? paragraph.appendChild(new Text())).appendData(thought);
    this.#reasoning.hidden = false;
  }

  #replace(text, reasoning) {
    if (!text.startsWith(this.#text)) {
      this.#text = "";
      this.#answer.reset();
    }
    this.#write(text.slice(this.#text.length));
    this.#reasoning.lastElementChild.textContent = reasoning;
    this.#reasoning.hidden = !reasoning;
  }
}
