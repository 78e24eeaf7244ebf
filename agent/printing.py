"""Prints deltas to a terminal or a pipe."""

import re
import shutil
import sys
import threading
import unicodedata

from ..providers import TokenDelta

CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
RESTART_MARK = "\n[The answer starts again.]\n"


def printable(text: str) -> str:
    """Text with nothing that a terminal would take as a command."""
    return CONTROLS.sub("", text)


def _rows(text: str, columns: int) -> int:
    rows = 0
    for line in text.split("\n"):
        rows, column = rows + 1, 0
        for character in line.expandtabs():
            width = 2 if unicodedata.east_asian_width(character) in "WF" else 1
            width = 0 if unicodedata.category(character) in ("Mn", "Me", "Cf") else width
            if (column := column + width) > columns:
                rows, column = rows + 1, width
    return rows


class TokenPrinter(threading.local):
    """An `on_token` callback. At a reset, a terminal is erased and a pipe is given a mark."""

    def __init__(self) -> None:
        self._shown: list[str] = []

    def __call__(self, delta: TokenDelta) -> None:
        text = printable(delta.delta)
        out = self._restart(text) if delta.reset else text
        self._shown.append(text)
        if delta.finish_reason:
            shown, self._shown = "".join(self._shown), []
            out += "\n" if shown and not shown.endswith("\n") else ""
        if out:
            sys.stdout.write(out)
            sys.stdout.flush()

    def _restart(self, text: str) -> str:
        shown, self._shown = "".join(self._shown), []
        if text.startswith(shown):
            return text[len(shown) :]
        size = shutil.get_terminal_size()
        rows = _rows(shown, size.columns)
        if not sys.stdout.isatty() or rows > size.lines:  # What has scrolled away cannot be erased.
            return RESTART_MARK + text
        return "\r" + (f"\x1b[{rows - 1}A" if rows > 1 else "") + "\x1b[J" + text


print_tokens = TokenPrinter()
