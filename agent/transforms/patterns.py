"""Finding a pattern's matches in a text that is still growing."""

import re
from typing import Any

import regex

from ..errors import BadInput

_FLAGS = ("ASCII", "IGNORECASE", "MULTILINE", "DOTALL", "VERBOSE")
_SET = r"\[\^?+\]?+(?:\[:\^?\w+:\]|\\.|[^\]])*+\]"
_LEADING_RUN = re.compile(rf"(?:\(\?[aimsu]+\))?(?=({_SET}|\\[dsSw])\+(?!\?))")
_SYNTAX = "|".join(
    (
        r"\\.|\(\*|\(\?[R0]\)|\$",
        r"(?P<loop>\)\s*(?:[*+?]|\{[\d,]+\})[?+]?|[*+?}]\?(?![?+]))",
        _SET,  # in a set or a comment, those mean nothing
        r"\(\?\#[^)]*\)",
    )
)
_UNSTREAMABLE = (r"\K", r"\G", r"\X", "(*", "(?R)", "(?0)")
_UNSTREAMABLE_FLAGS = regex.REVERSE | regex.POSIX | regex.WORD
# Asks for a character beyond the end, which makes the match partial.
_AT_END = r"\Z[\s\S]"


class StreamPattern:
    """A pattern, and a probe that says from where more text could change its matches."""

    def __init__(self, pattern: Any) -> None:
        compiled = _compile(pattern)
        self._pattern = regex.compile(_once_per_run(compiled.pattern), compiled.flags)
        self._probe = _probe(compiled)

    def __deepcopy__(self, memo: dict[int, Any]) -> StreamPattern:
        return self

    def scan(self, text: str, at: int, final: bool) -> tuple[list[tuple[int, int]], int]:
        """The certain matches from `at` on, and the place from which to scan next time."""
        spans: list[tuple[int, int]] = []
        unsure = len(text) if final else self._unsure_from(text, at)
        while at < unsure:
            match = self._pattern.search(text, at, concurrent=False)
            if not match or match.start() >= unsure:
                break
            if match.end() > match.start():
                spans.append(match.span())
            at = max(match.end(), match.start() + 1)
            if at > unsure:
                unsure = self._unsure_from(text, at)
        return spans, unsure

    def _unsure_from(self, text: str, at: int) -> int:
        # Where a long match is still open, `match` spares trying each later place too.
        if self._probe.match(text, at, partial=True, concurrent=False):
            return at
        partial = self._probe.search(text, at, partial=True, concurrent=False)
        return partial.start() if partial else len(text)


def _compile(pattern: Any) -> regex.Pattern[str]:
    source = getattr(pattern, "pattern", pattern)
    if not isinstance(source, str):
        raise BadInput(
            f"Redact takes each pattern as its own argument, a string or a compiled text "
            f"pattern, not {type(source).__name__}."
        )
    flags = getattr(pattern, "flags", 0)
    if isinstance(pattern, re.Pattern):  # the two modules number their flags differently
        flags = sum(getattr(regex, name) for name in _FLAGS if flags & getattr(re, name))
    try:
        compiled = regex.compile(source, flags)
    except (regex.error, ValueError) as error:
        raise BadInput(
            f"Redact cannot compile {source!r}: {error}. For literal text, use re.escape()."
        ) from error
    if compiled.match(""):
        raise BadInput(f"Redact's pattern {source!r} matches the empty string. Use + for *.")
    return compiled


def _once_per_run(source: str) -> str:
    r"""Try a pattern such as `\w+@` only where a word starts.

    If it fails there it fails all through the word, and finding that out is quadratic.
    """
    run = _LEADING_RUN.match(source)
    return rf"{run[0]}(?:\G|(?<!{run[1]})){source[run.end() :]}" if run else source


def _probe(pattern: regex.Pattern[str]) -> regex.Pattern[str]:
    """A pattern that matches only partially, where trying `pattern` runs into the text's end.

    Partial matching alone will not do: it prefers a whole match that more text would
    lengthen, and it takes the end of the text so far for a boundary.
    """

    def refuse(what: str) -> BadInput:
        return BadInput(
            f"Redact cannot decide {pattern.pattern!r} on a stream, as it uses {what}. "
            "Use plain groups and lookarounds."
        )

    def guard(found: re.Match[str]) -> str:
        token = found[0]
        if token in _UNSTREAMABLE:
            raise refuse(token)
        if found["loop"]:  # a repeated group or a lazy repeat can stop at the end unnoticed
            return f"{token}(?:(?={_AT_END})|)"
        if token == "$":  # also matches before a last newline
            return rf"(?:(?=\n?{_AT_END})|$)"
        if token in (r"\b", r"\B", r"\m", r"\M", r"\Z", r"\z"):
            return f"(?:(?={_AT_END})|{token})"
        return token

    if pattern.flags & _UNSTREAMABLE_FLAGS:
        raise refuse("the REVERSE, POSIX or WORD flag")
    comment, end = (r"|\#[^\n]*", "\n") if pattern.flags & regex.VERBOSE else ("", "")
    guarded = re.sub(_SYNTAX + comment, guard, pattern.pattern, flags=re.DOTALL)
    # The second branch hides any literal from the engine, which in a partial search would look
    # for it from every position to the end of the text.
    return regex.compile(f"(?:(?>{_once_per_run(guarded)}{end})|(*FAIL))(*FAIL)", pattern.flags)
