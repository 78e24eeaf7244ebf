"""How an agent runs work that may block."""

from collections.abc import Callable
from typing import Protocol, TypeVar

T = TypeVar("T")


class Offload(Protocol):
    """Runs `work` and returns its result. A server's does so on a real thread."""

    def __call__(self, work: Callable[[], T], /) -> T: ...


def in_place(work: Callable[[], T], /) -> T:
    return work()
