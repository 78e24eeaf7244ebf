"""One event loop for all async tools, so that the clients they share keep working."""

import asyncio
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from .offload import Offload

_loop: Future[asyncio.AbstractEventLoop] = Future()
_first = threading.Lock()


class _Daemons(ThreadPoolExecutor):
    """For name look-ups and `to_thread`. Under gevent, exit would wait for ever on a usual pool."""

    def submit[T](self, fn: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        future: Future[T] = Future()

        def work() -> None:
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(fn(*args, **kwargs))
                except BaseException as error:
                    future.set_exception(error)

        threading.Thread(target=work, daemon=True).start()
        return future


def _run_loop() -> None:
    # Under gevent, a loop works only on the thread that made it.
    loop = asyncio.new_event_loop()
    loop.set_default_executor(_Daemons())
    _loop.set_result(loop)
    while True:
        with suppress(SystemExit, KeyboardInterrupt):  # A tool's, which also reaches its caller.
            loop.run_forever()


def wait_for[T](awaitable: Awaitable[T], offload: Offload) -> T:
    if _first.acquire(blocking=False):
        threading.Thread(target=offload, args=[_run_loop], daemon=True).start()

    async def result() -> T:
        return await awaitable

    return asyncio.run_coroutine_threadsafe(result(), _loop.result()).result()
