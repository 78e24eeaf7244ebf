"""Rests between reads of a provider's stream. Waking up costs more than a token does."""

import time
from collections.abc import Callable

from ..providers import OnToken, TokenDelta

TOKENS_WORTH_A_WAKE = 32
BUSY_REST_SECONDS = 0.002


def rest_seconds(turns: int) -> float:
    """None for a few turns, 30 ms for 20, 60 ms for 200, and never over 300 ms."""
    return 0 if turns < 5 else min(turns * 0.0015, max(0.06, turns * 0.0002), 0.3)


class Pacer:
    """Sits on one run's token path. A first token is never held back, after a tool round either."""

    def __init__(self, deliver: OnToken, turns: Callable[[], int]) -> None:
        self._deliver, self._turns = deliver, turns
        self._speaking = False
        self._unrested = 0

    def on_token(self, delta: TokenDelta) -> None:
        self._deliver(delta)
        self._unrested += 1
        if not self._speaking and delta.delta:
            self._speaking = True
            time.sleep(0)  # Let readers have it before we parse whatever came with it.

    def new_answer(self) -> None:
        self._speaking = False

    def before_read(self) -> None:
        tokens, self._unrested = self._unrested, 0
        if tokens >= TOKENS_WORTH_A_WAKE:
            # A socket that is always ready would starve the other turns. After a sleep of 0,
            # gevent would come back fifty times before it looked at their sockets.
            time.sleep(BUSY_REST_SECONDS)
        elif tokens and self._speaking and (rest := rest_seconds(self._turns())):
            time.sleep(rest)
