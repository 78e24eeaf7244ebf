import morphdom from "./vendor/morphdom-2.7.8/morphdom-esm.js";

export const byId = (id) => document.getElementById(id);

export function parse(html) {
  const template = document.createElement("template");
  template.innerHTML = html;
  return template.content;
}

/** Make `shown` like `wanted`, keeping its nodes, and with them any selection. */
export function morph(shown, wanted) {
  morphdom(shown, wanted, {
    onBeforeElUpdated(from, to) {
      if (from.isEqualNode(to)) return false;
      if (from.tagName === "DETAILS") to.open = from.open;
      extendText(from, to);
      return true;
    },
  });
}

// Replacing a text node's value would drop a selection inside it. Appending to it does not.
function extendText(from, to) {
  for (let a = from.firstChild, b = to.firstChild; a && b; a = a.nextSibling, b = b.nextSibling) {
    const grew = a instanceof Text && b instanceof Text && b.length > a.length;
    if (grew && b.data.startsWith(a.data)) a.appendData(b.data.slice(a.length));
  }
}

let forgetting;

/** Say something to a screen reader, once. */
export function announce(text) {
  byId("announcer").textContent = text;
  clearTimeout(forgetting);
  forgetting = setTimeout(() => byId("announcer").replaceChildren(), 5000);
}
