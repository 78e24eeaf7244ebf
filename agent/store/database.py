"""What the store needs from a database. SQL is written once, with `?` for values."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Protocol, TypeVar

T = TypeVar("T")


class Rows(Protocol):
    @property
    def rowcount(self) -> int: ...
    def fetchone(self) -> Any: ...
    def fetchall(self) -> list[Any]: ...


class Transaction(Protocol):
    def execute(self, sql: str, values: Sequence[Any] = ..., /) -> Rows: ...
    def executemany(self, sql: str, values: Iterable[Sequence[Any]], /) -> object: ...


class Database(Protocol):
    for_update: str
    """Ends a SELECT whose rows the transaction goes on to change."""

    def transact(self, work: Callable[[Transaction], T], *, write: bool = True) -> T:
        """Run `work` atomically, or raise `Unavailable`."""
        ...

    def worker(self, tx: Transaction) -> str:
        """This process's id. Asking for it tells others that the process is alive."""
        ...

    def is_alive(self, tx: Transaction, worker: str) -> bool: ...

    def close(self) -> None: ...
