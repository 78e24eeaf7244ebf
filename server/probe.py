"""A fixed, paced stream, which shows whether anything on the way holds tokens back."""

import threading
import time
from collections import deque
from collections.abc import Iterator

from flask import Blueprint, Response

from ..agent import TooManyTurns
from .chat import Chat
from .sse import event_stream
from .wire import to_json

TICKS = 10
TICK_SECONDS = 0.2
PROBES_AT_ONCE = 32


def probe_routes(chat: Chat) -> Blueprint:
    routes = Blueprint("probe", __name__)
    began: deque[float] = deque(maxlen=PROBES_AT_ONCE)
    lock = threading.Lock()

    @routes.get("/api/probe")
    def probe() -> Response:
        with lock:
            if len(began) == PROBES_AT_ONCE and time.monotonic() - began[0] < TICKS * TICK_SECONDS:
                raise TooManyTurns(
                    f"The server is at its limit of {PROBES_AT_ONCE} probes at once."
                )
            began.append(time.monotonic())
        return event_stream(_ticks())

    return routes


def _ticks() -> Iterator[bytes]:
    began = time.monotonic()
    for number in range(1, TICKS + 1):
        time.sleep(TICK_SECONDS if number > 1 else 0)
        tick = {"number": number, "of": TICKS, "sent_at": round(time.monotonic() - began, 3)}
        yield b"event: tick\ndata: %b\n\n" % to_json(tick)
