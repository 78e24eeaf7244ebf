"""The streamed `text` of an answer that is written as a JSON object."""

import re
from collections.abc import Callable
from typing import Any

from .fields import FOLLOW_UPS, compact, leading_object, valid_unicode
from .holding import Holding, skip

_KINDS = ("answer", "clarification", "refusal")

# Prose must stream, so a preamble is held back, and so can be dropped, only if it starts
# as preambles do. After any other, an envelope that comes soon enough is still decoded.
_PREAMBLES = (
    *("here is", "here's", "here’s", "here you go", "below is", "sure", "certainly"),
    *("of course", "okay", "ok,", "ok.", "json", "response:", "answer:", "output:"),
)
_LONGEST_HELD_PREAMBLE, _LONGEST_PREAMBLE = 100, 200

_BLANK = re.compile(r"[\s\ufeff]*+")
_OPENING = re.compile(
    r"""(?<![`~]) (?: (?:`{3,}+|~{3,}+) (?i:json\w?)? \s*+ )? \{ \s*+ (?=")
      | (?<![`~]) (?P<begun> (?:`++|~++) (?i:j|js|jso|json\w?)? \s*+ (?:\{\s*+)? | \{\s*+ ) \Z""",
    re.VERBOSE,
)
_STRING_BODY = r'(?:[^"\\]++|\\.)*+'
_TOKEN = re.compile(rf'\s*+("{_STRING_BODY}"|[{{}}\[\],:]|(?P<word>[^\s"{{}}\[\],:]++))', re.DOTALL)
_SCALAR = re.compile(r"true|false|null|-?\d[\d.eE+-]*")
_QUOTE = re.compile(r'\s*+"')
_CHARACTERS = re.compile(
    r"""(?: [^"\\\ud800-\udbff]++
          | (?! (?:\\u[dD][89abAB][0-9a-fA-F]{2}|[\ud800-\udbff])?  # may be cut short
                (?:\\(?:u[0-9a-fA-F]{0,3})?)? \Z )
            (?:\\.|[^"]) )*+""",
    re.VERBOSE | re.DOTALL,
)
_ESCAPE = re.compile(r"""\\(?:u([0-9a-fA-F]{4})|(["'\\/bfnrt]))""")
_CONTROLS = {"b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t"}
# Models forget to escape quotes, so one ends the text only if the object goes on after it.
_TEXT_END = re.compile(rf'"\s*+(?:(?:,\s*+)?\}}|(?:,\s*+"{_STRING_BODY}"|"\w++")\s*+:)')
_TEXT_END_BEGUN = re.compile(
    rf'"\s*+(?:,\s*+(?:"{_STRING_BODY}(?:\\|"\s*+)?)?|"\w*+(?:"\s*+)?|`++\s*+)?\Z'
)
_CLOSING_FENCE = re.compile(r"\s*+(?:`++|~++)?+(?P<gap>\s*+)")


def envelope_instructions(schema: dict[str, Any] | None) -> str:
    """The system-prompt text that asks for the envelope, with follow-ups or `schema`'s fields."""
    kinds = " or ".join(f'"{kind}"' for kind in _KINDS)
    ask = (
        "Reply with one JSON object and nothing else, its keys in this order: "
        f'{{"kind": {kinds}, "text": your whole reply to the user, as a string'
    )
    if schema is None:
        return f"{ask}, {FOLLOW_UPS}}}"
    return f"{ask}, ...}}, where ... is the properties of this schema: {compact(schema)}"


class Envelope(Holding):
    """Streams only the decoded top-level `text` of `{"kind": ..., "text": ...}`.

    After `flush`, `data` is the other top-level fields, or None, and `broken` says that an
    envelope began whose `text` is missing or never closed. Code fences around it are dropped,
    as is a short preamble such as "Here is the JSON:". Prose passes through unchanged, and
    so does JSON that is no envelope.
    """

    def __init__(self) -> None:
        super().__init__()
        self.data: dict[str, Any] | None = None
        self.broken = False
        self._state: Callable[[str, int, list[str], bool], int] = self._seek
        self._in_text = False
        self._preamble = False
        self._preamble_shown = 0
        self._unsure: list[str] | None = []  # what was read, until it proves to be an envelope
        self._depth = 1
        self._member: list[str] = []  # the tokens of the top-level field being read
        self._fields: dict[str, Any] = {}
        self._text_closed = False

    def feed(self, text: str) -> str:
        plain = '"' not in text and "\\" not in text and text.isascii()
        if plain and self._in_text and not self._held:
            return text
        return super().feed(text)

    def flush(self) -> str:
        rest = super().flush()
        if self._unsure is None:
            self._fields.pop("text", None)
            self.data = self._fields or None
            self.broken = not self._text_closed
        return rest

    def _read(self, text: str, shown: list[str], final: bool) -> int:
        at, state = 0, None
        while state != self._state:
            state = self._state
            at = state(text, at, shown, final)
        return at

    def _seek(self, text: str, at: int, shown: list[str], final: bool) -> int:
        """Look for the opening brace. All of `text` stays held, though some may be shown."""
        first = skip(_BLANK, text, 0)
        opening = _OPENING.search(text, first)
        start = opening.start() if opening else len(text)
        if start - first > _LONGEST_PREAMBLE or (final and (not opening or opening["begun"])):
            self._state = self._prose
            return self._preamble_shown
        head = text[first : first + 12].lower()
        may_drop = start - first <= _LONGEST_HELD_PREAMBLE and any(
            head.startswith(words) or words.startswith(head) for words in _PREAMBLES
        )
        if start > first and not may_drop:
            shown.append(text[self._preamble_shown : start])
            self._preamble_shown = start
        if not opening or opening["begun"]:
            return 0
        self._preamble = start > first
        self._unsure = [text[self._preamble_shown : opening.end()]]
        self._state = self._object
        return opening.end()

    def _object(self, text: str, at: int, shown: list[str], final: bool) -> int:
        """Read the fields other than the text."""
        start, stray = at, False
        while self._depth and not stray:
            if self._text_is_next() and (quote := _QUOTE.match(text, at)):
                self._unsure, self._member = None, []
                self._state, self._in_text = self._text, True
                return quote.end()
            token = _TOKEN.match(text, at)
            if not token or (token["word"] and token.end() == len(text)):
                break
            at = token.end()
            self._take(token[1])
            if token["word"] and self._unsure is not None:
                stray = not _SCALAR.fullmatch(token["word"])
        if self._unsure is not None:
            self._unsure.append(text[start:at])
        if final or stray or not self._depth:
            self._end_object(shown, cut_off=bool(self._depth) and not stray)
        return at

    def _text_is_next(self) -> bool:
        # After a preamble, {"text": ...} with no kind is likelier an example in a prose answer.
        return (
            self._member == ['"text"', ":"]
            and not self._text_closed
            and (not self._preamble or "kind" in self._fields)
        )

    def _take(self, token: str) -> None:
        self._depth += (token in "{[") - (token in "}]")
        if self._depth == 0 or (self._depth == 1 and token == ","):
            self._end_member()
        else:
            self._member.append(token)

    def _end_member(self) -> None:
        field, _ = leading_object("{" + " ".join(self._member) + "}")
        self._fields.update(field or {})
        self._member = []
        if self._fields.get("kind") in _KINDS:
            self._unsure = None

    def _end_object(self, shown: list[str], cut_off: bool) -> None:
        self._end_member()
        if cut_off and not self._preamble:
            self._unsure = None
        if self._unsure is not None:
            shown += self._unsure
            self._state = self._prose
            return
        if not self._text_closed and isinstance(self._fields.get("text"), str):
            shown.append(self._fields["text"])
            self._text_closed = True
        # If the object may have been part of a prose answer, what follows it must not be lost.
        doubtful = self._preamble_shown or "kind" not in self._fields
        self._state = self._after if doubtful and not cut_off else self._discard

    def _text(self, text: str, at: int, shown: list[str], final: bool) -> int:
        """Decode the text, up to its closing quote."""
        while characters := _CHARACTERS.match(text, at):
            shown.append(valid_unicode(_ESCAPE.sub(_unescape, characters[0])))
            at = characters.end()
            if not text.startswith('"', at):
                break
            if not _TEXT_END.match(text, at):
                if not _TEXT_END_BEGUN.match(text, at):
                    shown.append('"')
                    at += 1
                    continue
                if not final:
                    break
            self._state, self._in_text, self._text_closed = self._object, False, True
            return at + 1
        return at

    def _after(self, text: str, at: int, shown: list[str], final: bool) -> int:
        fence = _CLOSING_FENCE.match(text, at)
        if not fence or fence.end() == len(text):
            return at
        self._state = self._prose
        return fence.start("gap") if fence[0].strip() else at

    def _prose(self, text: str, at: int, shown: list[str], final: bool) -> int:
        shown.append(text[at:])
        return len(text)

    def _discard(self, text: str, at: int, shown: list[str], final: bool) -> int:
        return len(text)


def _unescape(escape: re.Match[str]) -> str:
    return chr(int(escape[1], 16)) if escape[1] else _CONTROLS.get(escape[2], escape[2])
