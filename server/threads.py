"""Real threads for work that would freeze gevent's loop. Unpatched, there is nothing to do."""

import contextvars
import threading
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

import gevent.event
import gevent.socket
from gevent import get_hub, monkey
from gevent.threadpool import ThreadPool

T = TypeVar("T")


def is_patched() -> bool:
    return monkey.is_module_patched("threading")


def new_signal() -> threading.Event | gevent.event.Event:
    """A patched `threading.Event` would work too, at several times the cost."""
    return gevent.event.Event() if is_patched() else threading.Event()


class RealThreads:
    """An `Offload`. The pool is made at first use, which is after any fork."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._pool: Any = None

    def __call__(self, work: Callable[[], T], /) -> T:
        if not is_patched():
            return work()
        if self._pool is None:
            _let_sockets_change_threads()
            self._pool = ThreadPool(self._size)
        outcome: Any = self._pool.apply(contextvars.copy_context().run, (_caught, work))
        result, error = outcome
        if error:
            raise error
        return result


def _caught(work: Callable[[], Any]) -> tuple[Any, BaseException | None]:
    # The pool would print the exception as well as raise it.
    try:
        return work(), None
    except BaseException as error:
        return None, error


@cache
def _let_sockets_change_threads() -> None:
    """Let tools share an HTTP session or a database pool, as they could on any other server.

    gevent ties a socket to the thread that opened it and has no public way to move it, so a
    pooled connection would fail on the second thread to draw it.
    """
    socket: Any = gevent.socket.socket
    wait = socket._wait

    def wait_here(self: Any, watcher: Any, *args: Any, **options: Any) -> None:
        if watcher is not None and self.hub is not (hub := get_hub()):
            reading = watcher is self._read_event
            self.hub = hub
            self._read_event, self._write_event = (hub.loop.io(self.fileno(), n) for n in (1, 2))
            watcher = self._read_event if reading else self._write_event
        wait(self, watcher, *args, **options)

    socket._wait = wait_here
