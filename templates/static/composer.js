// The text box. Its draft outlives a reload, and is forgotten only once the server has it.

import { byId } from "./dom.js";

const IME_KEY_CODE = 229;

const box = byId("message");
const key = () => `ontoken draft ${location.pathname}`;

export const draft = () => box.value;
export const focus = () => box.focus({ preventScroll: true });

export function saveDraft() {
  try {
    if (box.value) sessionStorage.setItem(key(), box.value);
    else forgetDraft();
  } catch {
    // Storage is full or turned off, and the box still has the text.
  }
}

export const forgetDraft = () => sessionStorage.removeItem(key());

export function setDraft(text) {
  box.value = text;
  fit();
}

export function showRunning(running) {
  const hadFocus = document.activeElement === byId(running ? "send" : "stop");
  byId("send").hidden = running;
  byId("stop").hidden = !running;
  if (hadFocus) focus();
}

function fit() {
  // If the form shrank while we measure, the conversation above it would lose its place.
  box.form.style.minHeight = `${box.form.offsetHeight}px`;
  box.style.height = "auto";
  box.style.height = `${box.scrollHeight}px`;
  box.form.style.minHeight = "";
}

box.addEventListener("input", () => {
  fit();
  saveDraft();
});
box.addEventListener("keydown", (event) => {
  // Safari ends a composition before the Enter that confirms it, and only the key code tells.
  const composing = event.isComposing || event.keyCode === IME_KEY_CODE;
  if (event.key !== "Enter" || event.shiftKey || composing) return;
  event.preventDefault();
  box.form.requestSubmit();
});
box.form.noValidate = true;
setDraft(box.value || (sessionStorage.getItem(key()) ?? ""));
