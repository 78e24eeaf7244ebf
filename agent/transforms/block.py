"""The block of data that follows a prose answer."""

import re
from typing import Any

from .fields import FOLLOW_UPS, compact, leading_object
from .holding import Holding, skip

_OPEN, _CLOSE = "<reply_data>", "</reply_data>"

_CANDIDATE = re.compile(r"[\r\n<]|^[ \t`~]", re.MULTILINE)
_SPACE = re.compile(r"\s*+")
_FENCE = re.compile(r"(`{3,}+|~{3,}+)[ \t]*+([\w+#.-]*+)\s*+")
_FENCE_BEGUN = re.compile(r"(?:``?|~~?)\Z")
_QUOTED = re.compile(r"(?<=[ (]`)")
_INNER_FENCE = r"\s*+(?:(`++)\w{0,12}+\s*+)?+"
_BEFORE_BODY = re.compile(_INNER_FENCE)
_JSON = r"""(?:\{|\[\s*+["'{\]])"""
_BODY = re.compile(_JSON)
_BODY_BEGUN = re.compile(r"(?:\[\s*+)?\Z")
_NEXT_BLOCK = re.compile(_OPEN + _INNER_FENCE + _JSON)
_SENTENCE = re.compile(r" \w|[,.:;]")
_CLOSED = re.compile(r"[\s`]*+" + _CLOSE)
_PROSE_LINE = re.compile(r"""\n(?![\s"'{}\[\],`<]|\w++:\s*+["'\[{]|\Z)""")
_LEFTOVERS = re.compile(r"(?:\s*+[}\],])*+")
_MANGLED_CLOSE = re.compile(r"\s*+<(?:/?reply\w*+>?|/\w*+\Z|\Z)")
_CLOSING_FENCE = re.compile(r"\s*+(?:`++|~++)")


def block_instructions(schema: dict[str, Any] | None) -> str:
    """The system-prompt text that asks for the block: follow-ups, or an object of `schema`."""
    ask = "After your answer, end with this on a new line, and never mention it"
    if schema is None:
        return f"{ask}: {_OPEN}{{{FOLLOW_UPS}}}{_CLOSE}"
    return f"{ask}: {_OPEN}JSON{_CLOSE}, where JSON is an object of this schema: {compact(schema)}"


class TrailingBlock(Holding):
    """Keeps `<reply_data>{json}</reply_data>`, and the newlines before it, off the screen.

    After `flush`, `data` is the block's JSON object, or None. A block that is cut off,
    malformed, unclosed or fenced is hidden too, and prose after it is kept. An answer with
    no block comes out unchanged, even if it mentions the tag.
    """

    def __init__(self) -> None:
        super().__init__()
        self.data: dict[str, Any] | None = None
        self._before = "\n"  # the latest text dealt with
        self._mid_line = False  # and nothing is held
        self._fence = ""  # what opened the answer's own code block, while inside it
        self._begun = False

    def feed(self, text: str) -> str:
        if self._mid_line and text and "\n" not in text and "<" not in text and "\r" not in text:
            self._before = text if len(text) > 1 else self._before[-1] + text
            return text
        return super().feed(text)

    def _read(self, text: str, shown: list[str], final: bool) -> int:
        before = self._before[-2:]
        text, at = before + text, len(before)
        while at < len(text):
            found = _CANDIDATE.search(text, at)
            if found and found.start() == at:
                step = self._candidate(text, at, final)
                if step is None:
                    break
                kept, at = step
            else:
                end = found.start() if found else len(text)
                kept, at = text[at:end], end
            shown.append(kept)
            self._begun = self._begun or bool(kept)
        self._before = text[max(at - 2, 0) : at]
        self._mid_line = at == len(text) and text[-1] != "\n"
        return at - len(before)

    def _candidate(self, text: str, at: int, final: bool) -> tuple[str, int] | None:
        """What to show for a line break or `<`, and where to go on; None until that is known."""
        start = tag = skip(_SPACE, text, at)
        own_line = "\n" in text[at - 1 : start]
        fence = _FENCE.match(text, start) if own_line else None
        if not final and (
            (fence and fence.end() == len(text)) or (own_line and _FENCE_BEGUN.match(text, start))
        ):
            return None
        if fence and not self._fence:
            tag = fence.end()
        elif own_line and text.startswith("`", start):
            tag += 1
        ahead = text[tag : tag + len(_OPEN)]
        if ahead == _OPEN and (own_line or not _QUOTED.match(text, tag)):
            is_block = _is_block(text, tag + len(_OPEN), own_line, final)
            if is_block is None:
                return None
            if is_block:
                return self._hide(text, text[at:start], tag + len(_OPEN), tag > start, final)
        elif not final and ahead != _OPEN and _OPEN.startswith(ahead):
            return None
        if fence:
            self._note_fence(fence)
        end = min(start + 1, len(text)) if own_line else max(start, at + 1)
        return text[at:end], end

    def _note_fence(self, fence: re.Match[str]) -> None:
        if not self._fence:
            if not fence.string.startswith("`", fence.end(2)):  # else it is inline code
                self._fence = fence[1]
        elif fence[1].startswith(self._fence) and not fence[2]:
            self._fence = ""

    def _hide(
        self, text: str, gap: str, at: int, fenced: bool, final: bool
    ) -> tuple[str, int] | None:
        """Read the block whose tag ends `at`; only a gap before any further prose is shown."""
        if not final and text.find(_CLOSE, at) < 0:
            return None
        start = skip(_BEFORE_BODY, text, at)
        following = _NEXT_BLOCK.search(text, start)
        body = text[start : following.start() if following else len(text)]
        data, length = leading_object(body)
        if not (final or following or (data is not None and _CLOSED.match(body, length))):
            return None
        end = start + _block_length(body, length, fenced="`" in text[at:start])
        if fenced:
            end = skip(_CLOSING_FENCE, text, end)
        prose = skip(_SPACE, text, end)
        ahead = text[prose : prose + len(_OPEN)]
        if not final and ahead != _OPEN and _OPEN.startswith(ahead):
            return None
        if data is not None:
            self.data = data
        if prose == len(text) or not self._begun:
            return "", prose
        if ahead == _OPEN or "\n" in text[end:prose]:
            return "", end
        return gap or text[end:prose], prose


def _is_block(text: str, at: int, own_line: bool, final: bool) -> bool | None:
    """Whether the tag that ends `at` opens a block or is only mentioned; None until known."""
    start = skip(_BEFORE_BODY, text, at)
    if _BODY.match(text, start):
        return True
    if _BODY_BEGUN.match(text, start):
        return own_line if final else None
    if text.startswith("</", start) or own_line:
        # No JSON follows, so only a closing tag nearby shows it to be a block.
        if _SENTENCE.match(text, at):
            return False
        reach = start + 500
        if text.find(_CLOSE, start, reach) >= 0:
            return True
        return False if final or len(text) >= reach else None
    return None if not final and text[start : start + 2] == "<" else False


def _block_length(body: str, json_length: int, fenced: bool) -> int:
    """How much of `body` belongs to the block, given how much is valid JSON."""
    close = body.find(_CLOSE, json_length)
    if close >= 0:
        return close + len(_CLOSE)
    end = json_length
    if not end:
        prose = _PROSE_LINE.search(body)
        end = len(body[: prose.start()].rstrip()) if prose else len(body)
        if 0 < body.count("{", 0, end) <= body.count("}", 0, end):
            end = body.rindex("}", 0, end) + 1
    end = skip(_LEFTOVERS, body, end)
    if fenced:
        end = skip(_CLOSING_FENCE, body, end)
    return skip(_MANGLED_CLOSE, body, end)
