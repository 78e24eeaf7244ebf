"""Whitespace and heading tidying for Markdown."""

import re

from .holding import Holding, skip

_BLANK = " \t\r\n"
_GAP = re.compile(r"[ \t\r\n]*+")
_BULLET = r"(?:[-*+]|\d{1,9}[.)])[ \t]++"
_LIST_ITEM = re.compile(_BULLET)
_FENCE = re.compile(rf"(?:{_BULLET})*+(`{{3,}}+(?![^`\n]*+`)|~{{3,}}+)")
_HEADING = re.compile(r"#{1,6}[ \t]")
_CRAMPED_HEADING = re.compile(r"#{2,6}(?=[^\W_]|\*)")
_UNDECIDED = re.compile(
    rf"(?:#{{1,6}}|(?:{_BULLET})*+(?:[-*+]|\d{{1,9}}[.)]?|``?|~++|`{{3,}}+[^`\n]*+)?)\Z"
)
_FENCE_LINE = re.compile(r"([ \t]*+)(`++|~++|)[ \t\r]*+(?=\n|\Z)")


class Tidy(Holding):
    """Tidies Markdown without changing what it means.

    Drops blank space at both ends, shortens runs of blank lines to one, turns `##Heading`
    into `## Heading`, and puts a blank line before a heading. Fenced and indented code,
    hard line breaks, `#1` and `#hashtag` are left alone. Blank space is held until the
    next word shows that it is not the end.
    """

    def __init__(self) -> None:
        super().__init__()
        self._begun = False
        self._indented = False  # the current line may be indented code
        self._fence = ""  # what opened the code block, while inside it
        self._closing_indent = 0  # the deepest at which a fence closes it
        self._line_start = False  # kept only inside a code block

    def _read(self, text: str, shown: list[str], final: bool) -> int:
        at = 0
        while at < len(text):
            end = (self._code if self._fence else self._prose)(text, at, shown, final)
            if end == at:
                break
            at = end
        return at

    def _prose(self, text: str, at: int, shown: list[str], final: bool) -> int:
        """Show the blank space `at`, and the words after it as far as the line's end."""
        start = skip(_GAP, text, at)
        if start == len(text):
            return at
        gap = text[at:start]
        if "\n" in gap or not self._begun:
            if not final and _UNDECIDED.match(text, start):
                return at
            gap, start = self._begin_line(gap, text, start)
        line_end = text.find("\n", start)
        words = text[start : line_end if line_end >= 0 else len(text)].rstrip(_BLANK)
        shown.append(gap + words)
        return start + len(words)

    def _begin_line(self, gap: str, text: str, start: int) -> tuple[str, int]:
        """What to show in place of the `gap` before a line, and where the line goes on."""
        indent = gap[gap.rfind("\n") + 1 :]
        width = len(indent.expandtabs(4))
        fence = _FENCE.match(text, start) if width < 4 else None
        if not self._begun:
            if width < 4 and not fence and not _LIST_ITEM.match(text, start):
                indent = ""
            gap = indent
        cramped = None if indent else _CRAMPED_HEADING.match(text, start)
        heading = cramped or (not indent and _HEADING.match(text, start))
        if self._begun and width < 4 and (heading or gap.count("\n") > 1):
            code_tail = gap[: gap.index("\n")].rstrip("\r") if self._indented else ""
            gap = code_tail + ("\r\n" if "\r\n" in gap else "\n") * 2 + indent
        self._begun, self._indented = True, width >= 4
        if fence:
            column = width + fence.start(1) - start
            # From the third column on, the fence may be in a list item, whose margin counts.
            self._closing_indent = 3 + (column if column > 1 else 0)
            self._fence, self._line_start = fence[1], False
        return (f"{gap}{cramped[0]} ", cramped.end()) if cramped else (gap, start)

    def _code(self, text: str, at: int, shown: list[str], final: bool) -> int:
        """Show a line of fenced code as it is."""
        line = _FENCE_LINE.match(text, at) if self._line_start else None
        if line and line.end() == len(text) and not final:
            return at
        if (
            line
            and line[2].startswith(self._fence)
            and len(line[1].expandtabs(4)) <= self._closing_indent
        ):
            self._fence, end = "", line.end(2)
        else:
            end = text.find("\n", at) + 1 or len(text)
            self._line_start = text[end - 1] == "\n"
        shown.append(text[at:end])
        return end
