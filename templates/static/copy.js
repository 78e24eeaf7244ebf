import { announce } from "./dom.js";
import { textOf } from "./turn.js";

const TICK_SHOWN_MS = 1500;

async function write(text) {
  if (navigator.clipboard) return navigator.clipboard.writeText(text);
  // Over plain HTTP there is no clipboard object.
  const fill = (event) => {
    event.clipboardData.setData("text/plain", text);
    event.preventDefault();
  };
  document.addEventListener("copy", fill, { once: true });
  document.execCommand("copy");
}

export async function copyFrom(button) {
  const isCode = button.dataset.copy === "code";
  const code = isCode && button.nextElementSibling.textContent.replace(/\n$/, "");
  await write(isCode ? code : textOf(button.closest(".turn")));
  const icon = button.querySelector("use");
  icon.setAttribute("href", "#check");
  setTimeout(() => icon.setAttribute("href", "#copy"), TICK_SHOWN_MS);
  announce("Copied.");
}
