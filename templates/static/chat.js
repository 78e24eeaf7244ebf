// Takes over the page's forms, each named by its `data-action`, and sends them to the API.

import * as composer from "./composer.js";
import { copyFrom } from "./copy.js";
import { announce, byId } from "./dom.js";
import { toLatest } from "./scroll.js";
import { Refusal, address, get, post, sleep } from "./server.js";
import { refreshList } from "./sidebar.js";
import { blankTurn, mark, redraw, watch } from "./turn.js";

// An answer's last word is on screen a moment before its turn ends.
const ENDING_MS = 1000;

const page = document.body.dataset;
const thread = byId("thread");
/** From a request that starts a turn until the turn ends: a promise of its element. */
let current = null;
/** A message whose fate is unknown keeps its id, so that sending it again cannot double it. */
let unconfirmed = null;

async function begin(message) {
  const earlier = thread.lastElementChild;
  const element = thread.appendChild(blankTurn(message));
  toLatest();
  if (unconfirmed?.message !== message) {
    unconfirmed = { message, request_id: crypto.getRandomValues(new Uint32Array(4)).join("-") };
  }
  try {
    const body = { ...unconfirmed, conversation_id: page.conversation || null };
    const accepted = await post("api/turns", body);
    element.dataset.turn = accepted.turn_id;
    enter(accepted.conversation_id);
  } catch (error) {
    element.remove();
    throw error;
  }
  unconfirmed = null;
  if (earlier?.dataset.status === "paused") redraw(earlier).catch(complain);
  return element;
}

function enter(conversationId) {
  composer.forgetDraft();
  page.conversation = conversationId;
  history.replaceState(null, "", address(`c/${conversationId}`));
  composer.saveDraft();
  refreshList().catch(complain);
}

async function sendDraft() {
  const message = composer.draft();
  composer.setDraft("");
  try {
    return await begin(message);
  } catch (error) {
    composer.setDraft([message, composer.draft()].filter(Boolean).join("\n"));
    composer.saveDraft();
    throw error;
  }
}

async function retry(old) {
  const accepted = await post(`api/turns/${old.dataset.turn}/retry`);
  const element = blankTurn(old.querySelector(".question").textContent);
  element.dataset.turn = accepted.turn_id;
  old.replaceWith(element);
  return element;
}

async function decide(card, button) {
  const element = card.closest(".turn");
  const decisions = { [button.name]: button.value === "approve" };
  mark(element, "running");
  try {
    await post(`api/turns/${element.dataset.turn}/resume`, { decisions });
    card.remove();
  } catch (error) {
    mark(element, "paused");
    if (!(error instanceof Refusal)) throw error;
    complain(error);
    await redraw(element); // It may have been decided in another tab.
  }
  return element;
}

/** Run one turn at a time. `start` resolves with the turn's element once the server has it. */
async function run(start) {
  if (current) return;
  byId("problem").replaceChildren();
  composer.showRunning(true);
  try {
    current = start();
    announce("Answering.");
    await watch(await current);
  } catch (error) {
    complain(error);
  } finally {
    current = null;
    composer.showRunning(false);
  }
}

async function send() {
  const deadline = performance.now() + ENDING_MS;
  while (composer.draft().trim()) {
    if (!current) return run(sendDraft);
    if (performance.now() > deadline) return announce("Wait for this answer, or stop it first.");
    await sleep(20);
  }
}

async function stop() {
  const element = await current?.catch(() => null);
  if (element) await post(`api/turns/${element.dataset.turn}/stop`).catch(complain);
}

async function complain(error) {
  const refused = error instanceof Refusal;
  byId("problem").textContent = refused ? error.message : "The server was not reached. Try again.";
  if (!refused) await get("healthz").catch(() => {}); // Shows the lost connection until it is back.
}

const actions = {
  send,
  suggest: (form, button) => run(() => begin(button.value)),
  retry: (form) => run(() => retry(form.closest(".turn"))),
  decide: (form, button) => run(() => decide(form, button)),
  stop,
};

document.addEventListener("submit", (event) => {
  const action = actions[event.target.dataset.action];
  if (!action) return;
  event.preventDefault();
  // The button is about to go. On a touch screen, focus in the box would raise the keyboard.
  if (matchMedia("(hover: hover)").matches) composer.focus();
  action(event.target, event.submitter);
});
document.addEventListener("click", (event) => {
  // A double click's second half would land on what came next: Stop, or another Approve.
  if (event.detail > 1 && event.target.closest("button")?.form) event.preventDefault();
  const button = event.target.closest("[data-copy]");
  if (button) copyFrom(button);
});

const latest = thread.lastElementChild;
if (latest?.dataset.status === "running") run(async () => latest);
