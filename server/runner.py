"""Admits turns, and runs each apart from the request that started it."""

import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress

from ..agent import Interrupted, Reply, TooManyTurns, Unavailable
from ..agent.events import Event, NodeStarted
from ..agent.run import Run
from .log import EventLog, Writer
from .options import Options
from .pacing import Pacer

Start = Callable[[], Run]


class Runner:
    """`account` is whom a turn counts against, or None if only the overall limit applies."""

    def __init__(self, log: EventLog, options: Options) -> None:
        self.draining = False
        self._log, self._options = log, options
        self._runs: set[Run] = set()
        self._admitted = 0
        self._by_account: Counter[str | None] = Counter()
        self._lock = threading.Lock()

    def stream(self, start: Start, account: str | None, writer: Writer | None = None) -> Run:
        """Store the turn, set it going and return. Its events go to `writer`, or else the log."""
        run = self._begin(start, account)
        writer = writer or self._log.open(run.reply.turn_id, run.reply.last_event_id)
        threading.Thread(target=self._stream, args=(run, account, writer), daemon=True).start()
        return run

    def answer(self, start: Start, account: str | None) -> Reply:
        """Run a turn with no callback, so that its model calls are buffered."""
        run = self._begin(start, account)
        try:
            with suppress(Exception):  # The outcome says how it failed.
                run.execute()
            return run.agent.present(run.shown())
        finally:
            self._leave(run, account)

    def drain(self, seconds: float) -> None:
        """Refuse new turns, give running ones that long, and mark the rest as interrupted."""
        self.draining = True
        self._wait_until_idle(seconds)
        for run in list(self._runs):
            run.abort(Interrupted())
        self._wait_until_idle(2)

    def _stream(self, run: Run, account: str | None, writer: Writer) -> None:
        pacer = Pacer(writer.append, lambda: self._admitted)

        def on_event(event: Event) -> None:
            if isinstance(event, NodeStarted):
                pacer.new_answer()
            writer.append(event)

        try:
            with suppress(Exception):  # Readers have had the `error` event.
                run.execute(pacer.on_token, on_event, pacer.before_read)
        finally:
            writer.close(final=run.reply.status != "paused")
            self._leave(run, account)

    def _begin(self, start: Start, account: str | None) -> Run:
        options = self._options
        with self._lock:
            if self.draining:
                raise Unavailable("The server is shutting down: try again shortly.")
            if self._admitted >= options.max_turns:
                raise Unavailable(f"The server is at its limit of {options.max_turns} turns.")
            if account and self._by_account[account] >= options.max_turns_per_user:
                limit = options.max_turns_per_user
                raise TooManyTurns(f"You are at the limit of {limit} turns at once.")
            self._admitted += 1
            self._by_account[account] += 1
        try:
            run = start()
        except BaseException:
            self._leave(None, account)
            raise
        self._runs.add(run)
        return run

    def _leave(self, run: Run | None, account: str | None) -> None:
        with self._lock:
            self._runs.discard(run)
            self._admitted -= 1
            self._by_account[account] -= 1
            if not self._by_account[account]:
                del self._by_account[account]

    def _wait_until_idle(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while self._admitted and time.monotonic() < deadline:
            time.sleep(0.02)
