// Narrates a running turn: its steps as a list until the first word, then the current one in a line.

const TICK_MS = 100;

const seconds = (ms) => `${(ms / 1000).toFixed(1)} s`;
const duration = (ms) => (ms < 1000 ? `${Math.ceil(ms)} ms` : seconds(ms));
const keyOf = (step) => step.call_id ?? step.node;

export class Steps {
  #details;
  #running = new Map();
  #began = performance.now();
  #ticker = setInterval(() => this.#tick(), TICK_MS);
  #speaking = false;

  constructor(details) {
    this.#details = details;
    this.#headline();
  }

  start(step) {
    const item = document.createElement("li");
    item.className = "running";
    item.innerHTML = '<span></span> <span class="elapsed"></span>';
    item.firstChild.textContent = step.label;
    this.#details.querySelector("ol").append(item);
    this.#running.set(keyOf(step), { item, label: step.label, began: performance.now() });
    this.#headline();
  }

  finish(step) {
    if (!this.#running.has(keyOf(step))) this.start(step);
    const { item } = this.#running.get(keyOf(step));
    this.#running.delete(keyOf(step));
    item.className = "";
    item.lastChild.textContent = duration(step.elapsed_ms);
    if (this.#running.size) this.#headline();
  }

  /** Give the list's place to the answer. */
  fold() {
    if (this.#speaking) return;
    this.#speaking = true;
    this.#details.open = false;
    this.#headline();
  }

  close() {
    clearInterval(this.#ticker);
    this.fold();
  }

  #headline() {
    const current = this.#speaking && [...this.#running.values()].at(-1);
    this.#details.querySelector(".label").textContent = current?.label ?? "Working";
  }

  #tick() {
    const now = performance.now();
    this.#details.querySelector("summary .elapsed").textContent = seconds(now - this.#began);
    for (const { item, began } of this.#running.values()) {
      item.lastChild.textContent = seconds(now - began);
    }
  }
}
