"""Races providers for the first token, each on a thread, and relays the winner on the caller's."""

import contextvars
import queue
import threading
from collections.abc import Callable, Sequence
from time import monotonic
from typing import Any

from msgspec.structs import replace

from .cancel import Cancel
from .errors import ProviderError
from .relay import Relay, speaks
from .types import Completion, Message, Params, Provider, TokenDelta


class Outpaced(ProviderError):
    """Not a failure: another provider spoke first."""

    code = "outpaced"
    retryable = True


class _Runner[P: Provider]:
    """One attempt. It posts its deltas, its wishes to read on, and last its outcome."""

    def __init__(self, provider: P, inbox: queue.SimpleQueue[Any]) -> None:
        self.provider = provider
        self.cancel = Cancel()
        self._inbox = inbox
        self._spoke = False

    def start(self, messages: Sequence[Message], params: Params) -> None:
        before_read = params.before_read and self._before_read
        params = replace(params, cancel=self.cancel, before_read=before_read)
        arguments = (self._run, messages, params)
        threading.Thread(target=contextvars.copy_context().run, args=arguments, daemon=True).start()

    def _run(self, messages: Sequence[Message], params: Params) -> None:
        try:
            outcome = self.provider.complete(messages, params, self._on_token)
        except BaseException as error:
            outcome = error
        self._inbox.put((self, outcome))

    def _on_token(self, delta: TokenDelta) -> None:
        self.cancel.check()  # This stops even an adapter that pays no heed to `cancel`.
        if speaks(delta):
            self._spoke = True
            self._inbox.put((self, delta))

    def _before_read(self) -> None:
        if self._spoke:
            rested = threading.Event()
            with self.cancel.interrupting(rested.set):
                self._inbox.put((self, rested))
                rested.wait()


class Race[P: Provider]:
    """Takes providers from `waiting`, another whenever `hedge_after` passes without a token."""

    def __init__(
        self,
        waiting: list[P],
        hedge_after: float,
        relay: Relay,
        on_failure: Callable[[P, BaseException], None],
    ) -> None:
        self._waiting = waiting
        self._hedge_after = hedge_after
        self._relay = relay
        self._on_failure = on_failure
        self._inbox: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._running: list[_Runner[P]] = []
        self._leader: _Runner[P] | None = None
        self._next_start = 0.0

    def run(self, messages: Sequence[Message], params: Params) -> tuple[P, Completion] | None:
        """The winner and its answer, or None if all failed."""
        cancel = params.cancel or Cancel()
        try:
            with cancel.interrupting(lambda: self._inbox.put((None, None))):
                while self._running or self._waiting:
                    runner, news = self._next_news(messages, params)
                    cancel.check()
                    if runner in self._running and self._is_answer(runner, news, params):
                        return runner.provider, news
            return None
        finally:
            for runner in self._running:
                runner.cancel.cancel()

    def _next_news(self, messages: Sequence[Message], params: Params) -> Any:
        while self._leader is None and self._waiting:
            try:
                return self._inbox.get(timeout=max(self._next_start - monotonic(), 0))
            except queue.Empty:
                self._running.append(_Runner(self._waiting.pop(0), self._inbox))
                self._running[-1].start(messages, params)
                self._next_start = monotonic() + self._hedge_after
        return self._inbox.get()

    def _is_answer(self, runner: _Runner[P], news: Any, params: Params) -> bool:
        if isinstance(news, TokenDelta):
            if self._leader is None:
                self._lead(runner)
            self._relay(news)
        elif isinstance(news, threading.Event) and params.before_read:
            params.before_read()
            news.set()
        elif isinstance(news, BaseException):
            self._running.remove(runner)
            self._leader, self._next_start = None, 0.0
            self._on_failure(runner.provider, news)
        else:
            self._lead(runner)
            return True
        return False

    def _lead(self, leader: _Runner[P]) -> None:
        """Close the others. They did not fail, so they are next in line should the leader."""
        losers = [runner for runner in self._running if runner is not leader]
        self._leader, self._running = leader, [leader]
        for loser in losers:
            loser.cancel.cancel()
            self._on_failure(loser.provider, Outpaced("Another provider spoke first."))
        self._waiting[:0] = [loser.provider for loser in losers]
