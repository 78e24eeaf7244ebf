"""Cutting a document into passages."""

import re
from collections.abc import Iterator
from itertools import pairwise, zip_longest

from msgspec import Struct

MAX_CHARACTERS = 1400
_OVERLAP = 250
_BULLET = re.compile(r"[-*+•▪◦–] |\d+[.)] |[\w ]{1,30}: ")


class Passage(Struct):
    """A piece of a document. `location` is its page, row or heading."""

    source: str
    text: str
    location: str = ""


class Section(Struct):
    """Text with one location. `context` is searched with it but not shown."""

    text: str
    location: str = ""
    context: str = ""
    is_row: bool = False


def cut(section: Section) -> list[str]:
    """Whole paragraphs where they fit, and otherwise whole sentences."""
    if len(section.text) <= MAX_CHARACTERS:
        return [text] if (text := section.text.strip()) else []
    from semantic_text_splitter import TextSplitter

    return TextSplitter(MAX_CHARACTERS, overlap=_OVERLAP).chunks(section.text)


def record(headers: list[str], cells: list[str]) -> str:
    """A table's row as one line that can be read without the table."""
    pairs = zip_longest(headers, (" ".join(cell.split()) for cell in cells), fillvalue="")
    return "; ".join(f"{header}: {cell}" if header else cell for header, cell in pairs if cell)


def unwrapped(text: str) -> str:
    """Join the lines that were only broken to fit a page."""
    lines = [line.strip() for line in text.split("\n")]
    widths = sorted(map(len, filter(None, lines)))
    full = max(widths[len(widths) * 3 // 4] * 0.75, 30) if widths else 0
    pieces = lines[:1]
    for line, following in pairwise(lines):
        wrapped = following and len(line) >= full and not _BULLET.match(following)
        pieces += [" " if wrapped else "\n", following]
    return "".join(pieces)


def markdown_sections(text: str) -> Iterator[Section]:
    """One section under each heading, with a line for each paragraph, list item and table row."""
    from markdown_it import MarkdownIt

    text = text.replace("\xa0", " ")
    text = re.sub(r"\A---\n((?:[\w-]+:.*\n|[ -]-* .*\n)+)---\n", r"\1\n", text)  # front matter
    headings: dict[str, str] = {}
    blocks: list[str] = []
    rows: list[list[str]] = []
    bullet = ""
    tokens = MarkdownIt().enable("table").disable("inline").parse(text)
    for token, following in zip(tokens, [*tokens[1:], *tokens[:1]], strict=True):
        match token.type:
            case "heading_open":
                deeper = all(level < token.tag for level in headings)
                yield from _section(headings, blocks, keep_heading=not deeper)
                headings = {level: name for level, name in headings.items() if level < token.tag}
                headings[token.tag] = " ".join(following.content.strip("*_ ").split())
                blocks = []
            case "list_item_open":
                bullet = f"{token.info}. " if token.info else "- "
            case "paragraph_open":
                blocks.append(bullet + _paragraph(following.content))
                bullet = ""
            case "fence" | "code_block":
                blocks.append(token.content.rstrip())
            case "html_block":
                blocks.append(_html_text(token.content))
            case "tr_open":
                rows.append([])
            case "th_open" | "td_open":
                rows[-1].append(following.content.strip("*"))
            case "table_close":
                blocks.append("\n".join(table_lines(rows)))
                rows = []
    yield from _section(headings, blocks, keep_heading=True)


def _paragraph(text: str) -> str:
    return re.sub(r"(?<!  )\n(?![\w *]{1,30}:\** ) *", " ", text)


def _html_text(html: str) -> str:
    from bs4 import BeautifulSoup

    return BeautifulSoup(f"<html>{html}", "lxml").get_text(" ", strip=True)


def table_lines(rows: list[list[str]]) -> list[str]:
    """A list item for each row. The header is the first row with several cells."""
    at = next((at for at, row in enumerate(rows) if sum(map(bool, row)) > 1), len(rows))
    plain = rows if at >= len(rows) - 1 else rows[:at]
    lines = [record([], row) for row in plain]
    lines += [record(rows[at], row) for row in rows[len(plain) + 1 :]]
    return [f"- {line}" for line in lines if line]


def _section(headings: dict[str, str], blocks: list[str], keep_heading: bool) -> Iterator[Section]:
    names = [name[:200] for name in headings.values()]
    if not blocks and keep_heading:
        blocks = list(headings.values())[-1:]
    if blocks:
        yield Section("\n\n".join(blocks), " > ".join(names), " ".join(names))
