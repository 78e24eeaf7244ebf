"""A copy of the events of a turn that runs on another worker."""

import threading
import time
from collections.abc import Callable
from enum import IntEnum

from msgspec import Struct

from .log import KEEP_SECONDS, Batch, RunLog

FOLLOW_AGAIN_SECONDS = KEEP_SECONDS / 4


class State(IntEnum):
    RUNNING = 0
    PAUSED = 1
    ENDED = 2


class Entry(Struct, array_like=True):
    """The SSE records from number `after + 1`, and the run's state after the last of them."""

    turn_id: str
    after: int
    records: list[bytes]
    state: State

    @property
    def last_id(self) -> int:
        return self.after + len(self.records)


class Mirror:
    """Holds the latest unbroken stretch of events. Entries may repeat, overlap or be missing."""

    def __init__(self) -> None:
        self.read_at = time.monotonic()
        self._stretch = RunLog(0)
        self._paused_at = -1
        self._fresh_until = 0.0
        self._early: list[Entry] | None = []
        """Entries that were pushed while earlier ones were being fetched."""
        self._fetching, self._changing = threading.Lock(), threading.Lock()

    def refresh(self, fetch: Callable[[int], list[Entry]]) -> None:
        """If pushes may have been missed, `fetch` the entries from a number on."""
        self.read_at = time.monotonic()
        if self.read_at < self._fresh_until:
            return
        with self._fetching:
            if time.monotonic() < self._fresh_until:
                return
            with self._changing:
                self._early = self._early or []
            fetched = []
            try:
                fetched = fetch(self._stretch.last_id + 1)
                self._fresh_until = time.monotonic() + FOLLOW_AGAIN_SECONDS
            finally:
                with self._changing:
                    for entry in fetched + self._early:
                        self._add(entry)
                    self._early = None

    def push(self, entry: Entry) -> None:
        with self._changing:
            self._add(entry) if self._early is None else self._early.append(entry)

    def read(self, after: int, seconds: float) -> Batch | None:
        stretch = self._stretch
        if after < stretch.after:
            return None
        batch = stretch.read(after, seconds)
        if batch and batch.records:
            return batch._replace(closed=True) if batch.last_id == self._paused_at else batch
        if batch and seconds:
            self._fresh_until = 0
        return None

    def close(self) -> None:
        self._stretch.close(final=False)

    def _add(self, entry: Entry) -> None:
        if entry.after > self._stretch.last_id:
            broken, self._stretch = self._stretch, RunLog(entry.after)
            broken.close(final=False)
        if entry.state is State.PAUSED:
            self._paused_at = entry.last_id
        if entry.last_id >= self._stretch.last_id:
            self._stretch.extend(entry.records[self._stretch.last_id - entry.after :])
            if entry.state is State.ENDED:
                self._stretch.close(final=True)
