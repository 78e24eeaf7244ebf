"""Takes work to the store's thread in batches. The trip costs more than a transaction does."""

import threading
from collections.abc import Callable
from typing import Any

from ..errors import Unavailable
from ..offload import Offload


class _Job:
    result: Any = None
    error: Exception | None = None
    has_run = False

    def __init__(self, work: Callable[[], Any]) -> None:
        self._work = work

    def run(self) -> None:
        try:
            self.result = self._work()
        except Exception as error:
            self.error = error
        self.has_run = True


class Batches:
    """An `Offload` that runs one job at a time, in order. Whoever opens a batch sees it through."""

    def __init__(self, offload: Offload) -> None:
        self._offload = offload
        self._joining, self._running = threading.Lock(), threading.Lock()
        self._open: tuple[list[_Job], threading.Lock] | None = None

    def __call__[T](self, work: Callable[[], T], /) -> T:
        job = _Job(work)
        with self._joining:
            if self._open is None:
                self._open = ([], threading.Lock())
                self._open[1].acquire()
            jobs, gate = batch = self._open
            jobs.append(job)
        if jobs[0] is job:
            try:
                with self._running:
                    self._close(batch)
                    self._offload(lambda: [each.run() for each in jobs])
            finally:
                self._close(batch)
                gate.release()
        else:
            with gate:
                pass
        if job.error:
            raise job.error
        if not job.has_run:
            raise Unavailable("The store's work was interrupted: try again.")
        return job.result

    def between(self, work: Callable[[], object], patience: float) -> None:
        """Run `work` on this thread while no batch runs, or not at all if one is stuck."""
        if self._running.acquire(timeout=patience):
            try:
                work()
            finally:
                self._running.release()

    def _close(self, batch: object) -> None:
        with self._joining:
            if self._open is batch:
                self._open = None
