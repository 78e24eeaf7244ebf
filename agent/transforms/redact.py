"""Pattern redaction that is right across delta boundaries."""

import copy
import heapq
from typing import Any

from ..errors import BadInput
from .holding import patience


class Redact:
    """Replaces each match of `patterns`, strings or compiled, with the literal `replacement`.

    The result is that of substituting on the whole text: text is held for as long as it
    could still become part of a match. Every pattern sees the original text,
    and matches that overlap become one replacement. A pattern that is invalid, matches the
    empty string or cannot be decided on a stream raises `BadInput`.
    """

    def __init__(self, *patterns: Any, replacement: str = "[redacted]") -> None:
        from .patterns import StreamPattern

        if not patterns:
            raise BadInput(r'Redact needs at least one pattern, such as Redact(r"sk-\w+").')
        if not isinstance(replacement, str):
            raise BadInput(f"Redact's replacement must be a string, not {replacement!r}.")
        self._patterns = [StreamPattern(pattern) for pattern in patterns]
        self._replacement = replacement
        self._restart()

    def _restart(self) -> None:
        self._text = ""  # all of it, as a lookbehind can reach any distance
        self._released = 0
        self._settled = [0] * len(self._patterns)
        self._spans: list[tuple[int, int]] = []
        self._due = 0

    def feed(self, text: str) -> str:
        """Take the next piece, and return what can no longer be part of a match."""
        # CPython extends a string in place when a local variable is its only reference.
        whole, self._text = self._text, ""
        whole += text
        self._text = whole
        return "" if len(whole) < self._due else self._release(final=False)

    def flush(self) -> str:
        """Return what was held back, including the start of a match that never completed."""
        return self._release(final=True)

    def scrub(self, text: str) -> str:
        """Redact a whole string. Leaves the stream alone, and is safe from any thread."""
        fresh = copy.copy(self)
        fresh._restart()
        fresh._text = text
        return fresh.flush()

    def _release(self, final: bool) -> str:
        text, spans, settled = self._text, self._spans, self._settled
        for index, pattern in enumerate(self._patterns):
            found, settled[index] = pattern.scan(text, settled[index], final)
            for span in found:
                heapq.heappush(spans, span)
        safe, at, shown = min(settled), self._released, []
        while spans and spans[0][0] < safe:
            start, end = heapq.heappop(spans)
            if start >= at:
                shown += text[at:start], self._replacement
            at = max(at, end)
        shown.append(text[at:safe])
        self._released = max(at, safe)
        self._due = len(text) + patience(len(text) - safe)
        return "".join(shown)
