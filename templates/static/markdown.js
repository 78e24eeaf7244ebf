// Draws Markdown as it arrives. Only the blocks that can still change are parsed again.

import { byId, morph, parse } from "./dom.js";
import MarkdownIt from "./vendor/markdown-it-15.3.0/markdown-it.esm.min.mjs";

// A paint costs more with a long open block, or under many finished ones. Resting in proportion
// makes the work grow with the answer's length, not with its square.
const CHARACTERS_PER_MS = 200;
const BLOCKS_PER_MS = 10;
export const FRAME_MS = 16;
const MARKER = /[[【] ?\d[\d ,;，、–-]*[\]】]/g;
const TABLE_HEAD_LINES = 2;
const LINE_END = /\r?\n|\r(?!$)/; // A last \r may be the first half of \r\n.
const ONLY_SYNTAX = /^[-+*#>=_`~|:\s]*$/;
const ITEM_NUMBER = /^\s*\d{1,3}[.)]?\s*$/;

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
  for (const { 0: run, index } of text.matchAll(/\\.|`+|\*+|~+/g)) {
    const after = text[index + run.length];
    const beginsWord = /\S/.test(after ?? "") && !/\w/.test(text[index - 1] ?? "");
    if (run === open.at(-1)) open.pop();
    else if (run[0] === "\\" || open.at(-1)?.[0] === "`") continue;
    else if (!after) end = index;
    else if (run[0] === "`" || (run !== "~" && beginsWord)) open.push(run);
  }
  return text.slice(0, end).trimEnd() + open.reverse().join("");
}

/** Make the children of `parent`, from number `first` on, like `wanted`. */
function showFrom(parent, first, wanted) {
  let shown = parent.children[first];
  for (const element of wanted) {
    const next = shown?.nextElementSibling;
    if (!shown) parent.append(element, "\n"); // The server's HTML has these line breaks.
    else if (shown.tagName === element.tagName) morph(shown, element);
    else shown.replaceWith(element);
    shown = next;
  }
  while (shown?.nextSibling) shown.nextSibling.remove();
  shown?.remove();
}

export class StreamedMarkdown {
  #root;
  #open = ""; // The source, less the finished blocks and the open table's finished rows.
  #blocks = 0;
  #rows = 0;
  #unfinishedLength = 0;
  #cancelPaint = null;

  constructor(root) {
    this.#root = root;
  }

  reset() {
    this.close();
    this.#open = "";
    this.#blocks = this.#rows = this.#unfinishedLength = 0;
    this.append("");
  }

  append(text) {
    const rest = this.#unfinishedLength / CHARACTERS_PER_MS + this.#blocks / BLOCKS_PER_MS;
    this.#open += text;
    this.#unfinishedLength += text.length;
    if (this.#cancelPaint) return;
    if (rest < FRAME_MS) return this.#paintNextFrame();
    const timer = setTimeout(() => this.#paintNextFrame(), rest);
    this.#cancelPaint = () => clearTimeout(timer);
  }

  close() {
    this.#cancelPaint?.();
    this.#cancelPaint = null;
  }

  #paintNextFrame() {
    const frame = requestAnimationFrame(() => this.#paint());
    this.#cancelPaint = () => cancelAnimationFrame(frame);
  }

  #paint() {
    this.#cancelPaint = null;
    const lines = this.#open.split(LINE_END);
    const partial = lines.pop();
    const undecided = ONLY_SYNTAX.test(partial) || (lines.length && ITEM_NUMBER.test(partial));
    const settled = undecided ? "" : partial;
    const env = { afterBlankLine: !settled && lines.at(-1) === "" };
    const tokens = md.parse([...lines, settled].join("\n"), env);
    const blocks = [...parse(md.renderer.render(tokens, md.options, env)).children];
    if (this.#rows) {
      const body = this.#root.children[this.#blocks].querySelector("tbody");
      showFrom(body, this.#rows, blocks.shift().querySelectorAll("tbody > tr"));
    }
    showFrom(this.#root, this.#blocks + (this.#rows ? 1 : 0), blocks);
    this.#forgetFinished(tokens, lines, partial);
  }

  #forgetFinished(tokens, lines, partial) {
    // Two whole lines settle that a block has begun, and so that all before it are finished.
    const blocks = tokens.filter((token) => token.level === 0 && token.nesting !== -1);
    const finished = blocks.findLastIndex(({ map }) => map[0] + 2 <= lines.length);
    if (finished < 0) return;
    const { type, map } = blocks[finished];
    const open = [...lines.slice(map[0]), partial];
    if (finished) {
      this.#blocks += finished;
      this.#rows = 0;
      this.#unfinishedLength = open.join("\n").length;
    }
    if (type === "table_open") {
      const allButLastRow = Math.min(map[1], lines.length) - map[0] - TABLE_HEAD_LINES - 1;
      this.#rows += open.splice(TABLE_HEAD_LINES, allButLastRow).length;
    }
    this.#open = open.join("\n");
  }
}
