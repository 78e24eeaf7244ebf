"""A turn's event log: what its readers follow while it runs, and for a while after."""

import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple, Protocol

from ..agent.events import Event
from ..providers import TokenDelta
from .threads import new_signal
from .wire import record

KEEP_SECONDS = 300
KEEP_BYTES = 16 * 2**20
EVENTS_PER_BATCH = 2000


class Batch(NamedTuple):
    """SSE records up to number `last_id`.

    After a `closed` batch the run has no more, and after a `final` one the turn has none.
    """

    records: bytes
    last_id: int
    final: bool = False
    closed: bool = False


class Writer(Protocol):
    """Takes the events of one run. It never raises, and never waits for a reader."""

    def append(self, event: TokenDelta | Event) -> None: ...

    def close(self, final: bool) -> None:
        """`final` says that the turn's last event has been appended."""
        ...


class EventLog(Protocol):
    is_away: bool
    """Whether other workers' events are out of reach."""

    def start(self) -> None:
        """Call once, in the process that will serve."""
        ...

    def announce_stop(self, turn_id: str) -> None:
        """Tell the turn's worker sooner than the store would, if that can be done."""
        ...

    def open(self, turn_id: str, after: int) -> Writer:
        """Begin a run whose first event has the number `after + 1`."""
        ...

    def read(self, turn_id: str, after: int, seconds: float) -> Batch | None:
        """The events from number `after + 1`, waiting at most `seconds` for one.

        An empty batch means that the turn is alive but silent. None means that only the store
        can tell: the events are gone, are elsewhere, or have come to an end.
        """
        ...


class RunLog:
    """An unbroken stretch of events, from number `after + 1`."""

    def __init__(
        self,
        after: int,
        earlier: RunLog | None = None,
        closed: Callable[[RunLog], None] = lambda _: None,
    ) -> None:
        self.after, self.earlier, self._closed = after, earlier, closed
        self.records: list[bytes] = []
        self.last_id = after
        self._open, self._final = True, False
        self._waiting: list[Any] = []

    def append(self, event: TokenDelta | Event) -> None:
        self.last_id += 1
        self.records.append(record(self.last_id, event))
        if self._waiting:
            self._wake()

    def extend(self, records: list[bytes]) -> None:
        self.last_id += len(records)
        self.records += records
        self._wake()

    def close(self, final: bool) -> None:
        self._final, self._open = final, False
        self._wake()
        self._closed(self)

    def read(self, after: int, seconds: float) -> Batch | None:
        start = after - self.after
        if seconds and self._open and start >= len(self.records):
            signal = new_signal()
            self._waiting.append(signal)
            if self._open and start >= len(self.records) and not signal.wait(seconds):
                with suppress(ValueError):
                    self._waiting.remove(signal)
        was_open, final = self._open, self._final
        records = self.records[start : start + EVENTS_PER_BATCH]
        if not records and not was_open:
            return None
        closed = not was_open and start + len(records) == len(self.records)
        return Batch(b"".join(records), after + len(records), final and closed, closed)

    def _wake(self) -> None:
        waiting, self._waiting = self._waiting, []
        for signal in waiting[:]:
            signal.set()


class MemoryLog:
    """For one process. Finished runs are dropped by age and by their total size."""

    is_away = False

    def __init__(self) -> None:
        self._latest: dict[str, RunLog] = {}
        self._finished: deque[tuple[float, str, RunLog]] = deque()
        self._finished_bytes = 0
        self._lock = threading.Lock()

    def start(self) -> None:
        pass

    def announce_stop(self, turn_id: str) -> None:
        pass

    def open(self, turn_id: str, after: int) -> RunLog:
        with self._lock:
            run = RunLog(after, self._latest.get(turn_id), lambda run: self._retire(turn_id, run))
            self._latest[turn_id] = run
        return run

    def read(self, turn_id: str, after: int, seconds: float) -> Batch | None:
        run = self._latest.get(turn_id)
        while run and run.after > after:
            run = run.earlier
        return run.read(after, seconds) if run else None

    def _retire(self, turn_id: str, run: RunLog) -> None:
        now, finished = time.monotonic(), self._finished
        with self._lock:
            while finished and (
                self._finished_bytes > KEEP_BYTES or finished[0][0] < now - KEEP_SECONDS
            ):
                _, old_id, old = finished.popleft()
                self._finished_bytes -= sum(map(len, old.records))
                if self._latest.get(old_id) is old:
                    del self._latest[old_id]
            finished.append((now, turn_id, run))
            self._finished_bytes += sum(map(len, run.records))
