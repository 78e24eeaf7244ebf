"""Holding undecided text back, in linear time."""

import re
from abc import ABC, abstractmethod

_SHORT = 256


def patience(held: int) -> int:
    """How many more characters to await before `held` undecided ones are read again.

    Reading a long stretch again for every delta would take quadratic time.
    """
    return held // 4 if held > _SHORT else 0


def skip(pattern: re.Pattern[str], text: str, at: int) -> int:
    """Where `pattern` ends if it matches `at`, or else `at`."""
    found = pattern.match(text, at)
    return found.end() if found else at


class Holding(ABC):
    """A transform that reads as far as it can decide, and holds the rest for next time."""

    def __init__(self) -> None:
        self._held: list[str] = []
        self._awaited = 0

    @abstractmethod
    def _read(self, text: str, shown: list[str], final: bool) -> int:
        """Add what can be shown to `shown`, and return how much of `text` is dealt with."""

    def feed(self, text: str) -> str:
        """Take the next piece, and return what can be shown now."""
        self._held.append(text)
        self._awaited -= len(text)
        return "" if self._awaited > 0 else self._release(final=False)

    def flush(self) -> str:
        """Return what was held back."""
        return self._release(final=True)

    def _release(self, final: bool) -> str:
        text = "".join(self._held)
        shown: list[str] = []
        rest = text[self._read(text, shown, final) :]
        self._held = [rest] if rest else []
        self._awaited = patience(len(rest))
        return "".join(shown)
