"""How an agent runs work that may block."""

from collections.abc import Callable
from typing import Protocol


class Offload(Protocol):
    """Runs `work` and returns its result. A server's does so on a real thread."""

    def __call__[T](self, work: Callable[[], T], /) -> T: ...


def in_place[T](work: Callable[[], T], /) -> T:
    return work()
