// The conversation list. Rename, export and delete are plain forms and links.

import { byId, parse } from "./dom.js";
import { get } from "./server.js";

const TYPING_PAUSE_MS = 150;

const list = byId("conversations");
const search = document.querySelector(".search input");
let asked = 0;
let typing;

async function fetchList(offset) {
  const conversation_id = document.body.dataset.conversation;
  const query = new URLSearchParams({ q: search.value, conversation_id, offset });
  return parse(await get(`parts/conversations?${query}`));
}

export async function refreshList() {
  const mine = ++asked;
  const fresh = await fetchList(0);
  if (mine !== asked || list.querySelector(":popover-open")) return;
  list.replaceChildren(fresh);
  const title = list.querySelector("[aria-current]")?.textContent;
  if (title) document.title = `${title} · ${document.body.dataset.name}`;
}

search.addEventListener("input", () => {
  clearTimeout(typing);
  typing = setTimeout(refreshList, TYPING_PAUSE_MS);
});
list.addEventListener("click", async (event) => {
  const link = event.target.closest("[data-older]");
  if (!link) return;
  event.preventDefault();
  const older = await fetchList(link.dataset.older);
  const first = older.querySelector("a");
  link.replaceWith(older);
  first?.focus();
});
document.querySelector(".account")?.addEventListener("submit", () => sessionStorage.clear());
