"""Cancellation that can interrupt a blocked read."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager


class Cancelled(Exception):
    """The caller cancelled the call. It is never retried and never fails over."""


class Cancel:
    """A one-way switch that any thread may throw."""

    def __init__(self) -> None:
        self.cancelled = False
        self._interrupts: list[Callable[[], object]] = []

    def cancel(self) -> None:
        self.cancelled = True
        for interrupt in self._interrupts[:]:
            interrupt()

    def check(self) -> None:
        if self.cancelled:
            raise Cancelled

    @contextmanager
    def interrupting(self, interrupt: Callable[[], object]) -> Iterator[None]:
        """Within the block, cancelling calls `interrupt`, perhaps twice and from any thread."""
        self._interrupts.append(interrupt)
        try:
            self.check()
            yield
        finally:
            self._interrupts.remove(interrupt)

    def sleep(self, seconds: float) -> None:
        """Sleep, or raise `Cancelled` as soon as the switch is thrown."""
        woken = threading.Event()
        with self.interrupting(woken.set):
            woken.wait(seconds)
        self.check()
