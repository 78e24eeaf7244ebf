"""One event loop for all async tools, so that the clients they share keep working."""

import asyncio
import threading
from collections.abc import Awaitable
from typing import TypeVar

from .offload import Offload

T = TypeVar("T")

_loop: asyncio.AbstractEventLoop | None = None
_lock = threading.Lock()


def wait_for(awaitable: Awaitable[T], offload: Offload) -> T:
    global _loop
    with _lock:
        if _loop is None:
            _loop = offload(asyncio.new_event_loop)
            threading.Thread(target=offload, args=[_loop.run_forever], daemon=True).start()

    async def result() -> T:
        return await awaitable

    return asyncio.run_coroutine_threadsafe(result(), _loop).result()
