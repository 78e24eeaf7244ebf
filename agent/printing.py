"""Prints deltas to a terminal or a pipe."""

import os
import re
import shutil
import sys
import threading
import unicodedata
from typing import TextIO

from ..providers import TokenDelta

CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
RESTART_MARK = "[The answer starts again.]\n"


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

    def __init__(self, file: TextIO | None = None) -> None:
        self._file = file
        self._begin()

    def __call__(self, delta: TokenDelta) -> None:
        if 0 < delta.latency_ms < self._latency_ms and not delta.reset:
            self.end()  # The clock began again, so the last answer failed without an ending.
        self._latency_ms = delta.latency_ms
        text = printable(delta.delta)
        self._add(self._restart(text) if delta.reset else text)
        if delta.finish_reason == "tool_calls":
            self.keep()  # If it is resumed, the answer comes again from its start.
        elif delta.finish_reason:
            self.end()

    def keep(self) -> None:
        """Finish the line, so that something else can be printed before the answer goes on."""
        shown, self._erasable = "".join(self._erasable), []
        self._kept += shown
        if shown and not shown.endswith("\n"):
            self._write("\n")
            self._line_break_ahead = True

    def end(self) -> None:
        self.keep()
        self._begin()

    def _begin(self) -> None:
        self._kept = ""
        self._erasable: list[str] = []
        self._line_break_ahead = False
        self._latency_ms = 0.0

    def _add(self, text: str) -> None:
        if text and self._line_break_ahead:
            self._line_break_ahead = False
            if text.startswith("\n"):
                self._kept, text = self._kept + "\n", text[1:]
        if text:
            self._erasable.append(text)
            self._write(text)

    def _restart(self, text: str) -> str:
        """Take back what `text` does not begin with, and return what is left to print."""
        shown = "".join(self._erasable)
        if text.startswith(self._kept + shown):
            return text[len(self._kept + shown) :]
        if text.startswith(self._kept) and self._erase(shown):
            return text[len(self._kept) :]
        self.end()
        self._write(RESTART_MARK)
        return text

    def _erase(self, shown: str) -> bool:
        if not (self._file or sys.stdout).isatty() or os.environ.get("TERM") == "dumb":
            return False
        size = shutil.get_terminal_size()
        if (rows := _rows(shown, size.columns)) > size.lines:  # Some has scrolled out of reach.
            return False
        self._write("\r" + (f"\x1b[{rows - 1}A" if rows > 1 else "") + "\x1b[J")
        self._erasable = []
        return True

    def _write(self, text: str) -> None:
        print(text, end="", file=self._file, flush=True)


print_tokens = TokenPrinter()
