"""Lets code on real threads share sockets, locks and loops, as it could on any other server.

gevent ties a socket or lock to the first thread that uses it and has no public way to undo that. A
pooled connection would fail on the second thread to draw it, and a contended lock could wait for
ever on the loop of a thread that has gone idle.
"""

import asyncio
import math
import threading
import time
from functools import cache
from typing import Any

import gevent
from gevent import get_hub, monkey
from gevent.socket import socket as Socket
from gevent.thread import LockType

LONGEST_POLL_SECONDS = 0.005


@cache
def share_across_threads() -> None:
    """Call it on the loop's own thread, before any other thread runs."""
    _move_sockets(Socket)
    _poll_shared_locks(LockType)
    _wake_event_loops(asyncio.BaseEventLoop)


def _move_sockets(socket: Any) -> None:
    wait = socket._wait

    def wait_here(self: Any, watcher: Any, *args: Any, **options: Any) -> None:
        if watcher is not None and self.hub is not (hub := get_hub()):
            reading = watcher is self._read_event
            self.hub = hub
            self._read_event, self._write_event = (hub.loop.io(self.fileno(), n) for n in (1, 2))
            watcher = self._read_event if reading else self._write_event
        wait(self, watcher, *args, **options)

    socket._wait = wait_here


def _poll_shared_locks(lock: Any) -> None:
    real_thread: Any = monkey.get_original("_thread", "get_ident")
    acquire, home = lock.acquire, real_thread()

    def acquire_anywhere(self: Any, blocking: bool = True, timeout: float = -1) -> bool:
        if real_thread() != home:
            self.is_shared = True
        if not (self.is_shared and blocking):
            return acquire(self, blocking, timeout)
        if acquire(self, False):  # It uses no global, since at exit those may be gone.
            return True
        deadline = math.inf if timeout in (None, -1) else time.monotonic() + timeout
        pause = LONGEST_POLL_SECONDS / 64
        while not acquire(self, False):
            if time.monotonic() >= deadline:
                return False
            gevent.sleep(pause := min(pause * 2, LONGEST_POLL_SECONDS))
        return True

    lock.is_shared, lock.acquire = False, acquire_anywhere


def _wake_event_loops(loop: Any) -> None:
    """An executor's greenlets share their loop's real thread, so asyncio takes it to be awake."""
    call_soon = loop.call_soon

    def call_soon_from_anywhere(self: Any, *args: Any, **options: Any) -> Any:
        if self._thread_id in (None, threading.get_ident()):
            return call_soon(self, *args, **options)
        return self.call_soon_threadsafe(*args, **options)

    loop.call_soon = call_soon_from_anywhere
