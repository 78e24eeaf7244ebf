"""One event loop for all async tools, so that the clients they share keep working."""

import asyncio
import threading
from collections.abc import Awaitable
from concurrent.futures import Future
from contextlib import suppress
from typing import TypeVar

from .offload import Offload

T = TypeVar("T")

_loop: Future[asyncio.AbstractEventLoop] = Future()
_first = threading.Lock()


def _run_loop() -> None:
    # Under gevent, a loop works only on the thread that made it.
    _loop.set_result(loop := asyncio.new_event_loop())
    while True:
        with suppress(SystemExit, KeyboardInterrupt):  # A tool's, which also reaches its caller.
            loop.run_forever()


def wait_for(awaitable: Awaitable[T], offload: Offload) -> T:
    if _first.acquire(blocking=False):
        threading.Thread(target=offload, args=[_run_loop], daemon=True).start()

    async def result() -> T:
        return await awaitable

    return asyncio.run_coroutine_threadsafe(result(), _loop.result()).result()
