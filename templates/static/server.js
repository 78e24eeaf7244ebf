import { byId } from "./dom.js";

const PATIENCE_MS = 20_000;
const LONGEST_PAUSE_MS = 4000;

export const address = (path) => document.body.dataset.root + path;
export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** The server heard the request and said no. Any other error means that it was not reached. */
export class Refusal extends Error {}

async function request(path, options) {
  const signal = AbortSignal.timeout(PATIENCE_MS);
  const response = await fetch(address(path), { ...options, signal, redirect: "manual" });
  if (response.status === 401 || response.type === "opaqueredirect") {
    throw new Refusal("You are signed out. Reload the page to sign in.");
  }
  if (response.ok) return response.text();
  const { error } = await response.json().catch(() => ({}));
  const message = error?.message ?? `The server answered ${response.status}.`;
  const passing = response.status >= 500 && !(error && options);
  throw passing ? new Error(message) : new Refusal(message);
}

export async function post(path, body = {}) {
  const headers = { "Content-Type": "application/json" };
  return JSON.parse(await request(path, { method: "POST", headers, body: JSON.stringify(body) }));
}

/** Resolves with the body, however long the server takes to come back. */
export async function get(path) {
  for (let pause = 250; ; pause = Math.min(pause * 2, LONGEST_PAUSE_MS)) {
    try {
      const body = await request(path);
      showConnection(true);
      return body;
    } catch (error) {
      showConnection(error instanceof Refusal);
      if (error instanceof Refusal) throw error;
    }
    await sleep(pause);
  }
}

function showConnection(connected) {
  const text = connected ? "" : "Connection lost. Reconnecting…";
  if (byId("connection").textContent !== text) byId("connection").textContent = text;
}
