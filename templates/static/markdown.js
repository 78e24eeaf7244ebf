// Draws Markdown as it arrives. Only the blocks that can still change are parsed again.

import { byId, morph, parse } from "./dom.js";
import MarkdownIt from "./vendor/markdown-it-15.2.2/markdown-it.esm.min.mjs";

// A long open block is painted less often, so that the work grows with its length, not its square.
const CHARACTERS_PER_MS = 200;
const FRAME_MS = 16;
const MARKER = /[[【] ?\d[\d ,;，、–-]*[\]】]/g;
const LINE_END = /\r\n?|\n/;
const ONLY_SYNTAX = /^[-+*#>=_`~|:\s]*$/;

const md = newParser(JSON.parse(byId("dialect").textContent));

function newParser(dialect) {
  const parser = new MarkdownIt(dialect.options).disable(dialect.disabled);
  const { escapeHtml } = parser.utils;
  const { rules } = parser.renderer;
  parser.linkify.set({ fuzzyLink: false, fuzzyEmail: false });
  parser.validateLink = (url) => new RegExp(dialect.links, "i").test(url);
  parser.core.ruler.before("inline", "mend", mendLastWords);
  rules.text = (tokens, index) =>
    escapeHtml(tokens[index].content).replace(MARKER, '<span class="marker">$&</span>');
  for (const [kind, html] of Object.entries(dialect.html)) {
    rules[kind] = (tokens, index) => {
      const { info, content, attrs } = tokens[index];
      const values = { info: info.trim(), content, ...Object.fromEntries(attrs ?? []) };
      return html.replace(/{(\w+)}/g, (_, name) => escapeHtml(values[name] ?? ""));
    };
  }
  return parser;
}

/** Show half-written syntax as what it is about to be, so that it never flashes by raw. */
function mendLastWords({ tokens, env }) {
  const index = tokens.findLastIndex((token) => token.nesting !== -1 && !isEmptyCell(token));
  const last = tokens[index];
  if (last?.type !== "inline" || env.afterBlankLine) return;
  if (tokens[index - 1].type === "paragraph_open") {
    last.content = last.content.replace(/(^|\n)\|[^\n]*$/, ""); // A table's head, so far.
  }
  last.content = closeSpans(last.content.replace(/\[([^[\]]*)\]\([^\s()]*$/, "$1"));
}

const isEmptyCell = ({ type, content }) => type === "td_open" || (type === "inline" && !content);

function closeSpans(text) {
  const open = [];
  let end = text.length;
  for (const { 0: run, index } of text.matchAll(/\\.|`+|\*+|~~/g)) {
    const after = text[index + run.length];
    if (run === open.at(-1)) open.pop();
    else if (run[0] === "\\" || open.at(-1)?.[0] === "`") continue;
    else if (!after) end = index;
    else if (run[0] === "`" || (/\S/.test(after) && !/\w/.test(text[index - 1] ?? ""))) open.push(run);
  }
  return text.slice(0, end).trimEnd() + open.reverse().join("");
}

export class StreamedMarkdown {
  #root;
  #open = ""; // The source after the finished blocks.
  #finished = 0; // How many of the root's children are final.
  #frame;
  #timer;
  #due = false;

  constructor(root) {
    this.#root = root;
  }

  reset(text) {
    this.#open = "";
    this.#finished = 0;
    this.append(text);
  }

  append(text) {
    this.#open += text;
    if (this.#due) return;
    this.#due = true;
    const paint = () => (this.#frame = requestAnimationFrame(() => this.#paint()));
    const rest = (this.#open.length - text.length) / CHARACTERS_PER_MS;
    if (rest > FRAME_MS) this.#timer = setTimeout(paint, rest);
    else paint();
  }

  /** Paint no more. */
  close() {
    clearTimeout(this.#timer);
    cancelAnimationFrame(this.#frame);
    this.#due = false;
  }

  #paint() {
    this.#due = false;
    const lines = this.#open.split(LINE_END);
    const partial = lines.pop();
    const settled = ONLY_SYNTAX.test(partial) ? "" : partial;
    const env = { afterBlankLine: !settled && lines.at(-1) === "" };
    const tokens = md.parse([...lines, settled].join("\n"), env);
    this.#show(parse(md.renderer.render(tokens, md.options, env)));

    // Two whole lines settle that a block has begun, and so that all before it are finished.
    const starts = tokens.filter((t) => t.level === 0 && t.nesting !== -1).map((t) => t.map[0]);
    const firstOpen = starts.findLastIndex((line) => line + 2 <= lines.length);
    if (firstOpen > 0 && !this.#open.endsWith("\r")) {
      this.#finished += firstOpen;
      this.#open = [...lines.slice(starts[firstOpen]), partial].join("\n");
    }
  }

  // Each block is followed by a line break, as in the server's HTML.
  #show(fresh) {
    let shown = this.#root.children[this.#finished];
    for (const block of [...fresh.children]) {
      const next = shown?.nextElementSibling;
      if (!shown) this.#root.append(block, "\n");
      else if (shown.tagName === block.tagName) morph(shown, block);
      else shown.replaceWith(block);
      shown = next;
    }
    if (shown) {
      while (shown.nextSibling) shown.nextSibling.remove();
      shown.remove();
    }
  }
}
