"""Admits turns, and runs each apart from the request that started it."""

import logging
import threading
import time
from collections import Counter
from collections.abc import Callable

from ..agent import Interrupted, Reply, TooManyTurns, Unavailable
from ..agent.errors import where
from ..agent.events import Error, Event, InteractionLogged, NodeStarted, TurnCompleted
from ..agent.run import Run
from ..providers import TokenDelta
from .log import EventLog, Writer
from .metrics import Metrics, Usage
from .options import Options
from .pacing import Pacer

Start = Callable[[], Run]

logger = logging.getLogger("ontoken.turns")


class Runner:
    """`account` is whom a turn counts against, or None if only the overall limit applies."""

    def __init__(self, log: EventLog, options: Options, metrics: Metrics) -> None:
        self.draining = False
        self._log, self._options, self._metrics = log, options, metrics
        self._runs: dict[Run, Usage] = {}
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
            return run.execute()
        except Exception:
            if not run.reply.error:  # The outcome was not stored, so it is no answer.
                raise
            return run.agent.present(run.shown())
        finally:
            self._leave(run, account)

    def drain(self, seconds: float) -> None:
        """Refuse new turns, give running ones that long, and mark the rest as interrupted."""
        self.draining = True
        self._wait_until_idle(seconds)
        self.interrupt()
        self._wait_until_idle(2)

    def interrupt(self) -> None:
        for run in list(self._runs):
            run.abort(Interrupted())

    def _stream(self, run: Run, account: str | None, writer: Writer) -> None:
        pacer = Pacer(writer.append, lambda: self._admitted)
        moments: list[float] = []
        has_ended = False

        def on_token(delta: TokenDelta) -> None:
            moments.append(delta.latency_ms)
            pacer.on_token(delta)

        def on_event(event: Event) -> None:
            nonlocal has_ended
            if isinstance(event, NodeStarted):
                pacer.new_answer()
            elif isinstance(event, InteractionLogged):
                del moments[-1:]  # The terminal delta.
            if len(moments) > 1:
                self._metrics.tokens_came(moments)
            moments.clear()
            writer.append(event)
            has_ended = isinstance(event, TurnCompleted | Error)

        try:
            run.execute(on_token, on_event, pacer.before_read)
        except Exception as error:
            if not has_ended:
                logger.error("Turn %s broke off:\n%s", run.reply.turn_id, where(error))
        finally:
            writer.close(final=has_ended)  # Readers who had no ending get one from the store.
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
        self._runs[run] = self._metrics.run_began(run.reply)
        return run

    def _leave(self, run: Run | None, account: str | None) -> None:
        if run:
            self._metrics.run_ended(run.reply, self._runs.pop(run))
            _log_outcome(run.reply)
        with self._lock:
            self._admitted -= 1
            self._by_account[account] -= 1
            if not self._by_account[account]:
                del self._by_account[account]

    def _wait_until_idle(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while self._admitted and time.monotonic() < deadline:
            time.sleep(0.02)


def _log_outcome(reply: Reply) -> None:
    """An error's message is left out, since a provider's may quote the conversation."""
    if reply.error:
        logger.warning("Turn %s failed: %s", reply.turn_id, reply.error.code)
    else:
        facts = (reply.status, reply.latency_ms, reply.tokens_in, reply.tokens_out)
        logger.info("Turn %s %s in %.0f ms, tokens in %s, out %s", reply.turn_id, *facts)
