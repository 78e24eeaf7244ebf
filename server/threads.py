"""Real threads for work that would freeze gevent's loop. Unpatched, there is nothing to do."""

import contextvars
import threading
from collections.abc import Callable
from functools import partial
from typing import Any

import gevent.event
from gevent import monkey
from gevent.resolver.thread import Resolver
from gevent.threadpool import ThreadPool

from .sharing import share_across_threads

LOOKUP_SECONDS = 0.2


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

    def __call__[T](self, work: Callable[[], T], /) -> T:
        if not is_patched():
            return work()
        if self._pool is None:
            share_across_threads()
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


class SharedLookups(Resolver):
    """Connections that open together share one look-up, where each would queue for a thread."""

    def __init__(self) -> None:
        super().__init__()
        self._recent: dict[Any, Any] = {}

    def getaddrinfo(self, *args: Any, **options: Any) -> Any:
        key = (*args, *options.items())
        if key not in self._recent:
            look_up = partial(super().getaddrinfo, *args, **options)
            self._recent[key] = gevent.spawn(_caught, look_up)
            gevent.spawn_later(LOOKUP_SECONDS, self._recent.pop, key)
        addresses, error = self._recent[key].get()
        if error:
            raise error
        return addresses
