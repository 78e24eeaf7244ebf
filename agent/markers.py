"""Finding citation markers in Markdown: `[1]`, `[1, 2]` and `[1-3]`, but not in code or links."""

import re
from bisect import bisect_right
from itertools import accumulate

from msgspec import Struct

_ITEM = r"[0-9]{1,3}(?:[-–][0-9]{1,3})?"
_MARKER = re.compile(rf"(?<!\\)[\[【] ?({_ITEM}(?: ?[,;，、] ?{_ITEM})*) ?[\]】](?!\([^\s()]*\))")
_TICKS_OR_BREAK = re.compile(r"`+|\n[ \t]*(?:\n|[-*+] |\d+\. )")
_MAYBE_CODE_BLOCK = re.compile(r"```|~~~|^(?:    |\t)", re.MULTILINE)
_LONGEST_RANGE = 10


class Marker(Struct):
    start: int
    end: int
    numbers: list[int]


def find_markers(text: str) -> list[Marker]:
    matches = list(_MARKER.finditer(text))
    if not matches:
        return []
    edges = _code_edges(text)
    return [
        Marker(match.start(), match.end(), numbers)
        for match in matches
        if bisect_right(edges, match.start()) % 2 == 0 and (numbers := _numbers(match[1]))
    ]


def needs_parsing(text: str) -> bool:
    """Whether finding its markers takes a Markdown parser, and so a millisecond for each KB."""
    return bool(_MARKER.search(text) and _MAYBE_CODE_BLOCK.search(text))


def _numbers(listed: str) -> list[int]:
    numbers: list[int] = []
    for first, last in re.findall(r"(\d+)(?:[-–](\d+))?", listed):
        span = range(int(first), int(last or first) + 1)
        if not 0 < len(span) <= _LONGEST_RANGE:
            return []
        numbers += span
    return numbers


def _code_edges(text: str) -> list[int]:
    """The offsets where code starts and ends, by turns."""
    edges: list[int] = []
    position = 0
    for start, end in _code_blocks(text):
        edges += [*_code_spans(text, position, start), start, end]
        position = end
    return edges + _code_spans(text, position, len(text))


def _code_blocks(text: str) -> list[tuple[int, int]]:
    if not _MAYBE_CODE_BLOCK.search(text):
        return []
    from markdown_it import MarkdownIt

    lines = [0, *accumulate(map(len, re.findall(r"[^\r\n]*(?:\r\n?|\n|\Z)", text)))]
    return [
        (lines[token.map[0]], lines[token.map[1]])
        for token in MarkdownIt().disable("inline").parse(text)
        if token.map and token.type in ("fence", "code_block")
    ]


def _code_spans(text: str, start: int, end: int) -> list[int]:
    """A run of backticks is closed by the next run of the same length in its paragraph."""
    runs = list(_TICKS_OR_BREAK.finditer(text, start, end))
    closers: dict[int, re.Match[str]] = {}
    ahead: dict[str, re.Match[str]] = {}
    for run in reversed(runs):
        if run[0][0] == "\n":
            ahead = {}
            continue
        if run[0] in ahead:
            closers[run.start()] = ahead[run[0]]
        ahead[run[0]] = run
    edges: list[int] = []
    for opening in sorted(closers):
        if (not edges or opening >= edges[-1]) and text[opening - 1 : opening] != "\\":
            edges += [opening, closers[opening].end()]
    return edges
