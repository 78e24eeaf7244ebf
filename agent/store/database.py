"""What the store needs from a database. SQL is written once, with `?` for values."""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Protocol

LOCK_WAIT_SECONDS = 15

_UNSTORABLE = re.compile("[\0\ud800-\udfff]")


def storable(text: str) -> str:
    """With a space for each character that a database would refuse. No id has a space."""
    return _UNSTORABLE.sub(" ", text)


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
    if_unlocked: str
    """The same, but leaves out the rows that it would have to wait for."""

    @property
    def is_away(self) -> bool:
        """Whether the database was out of reach a moment ago. It does not ask."""
        ...

    def transact[T](self, work: Callable[[Transaction], T], *, write: bool = True) -> T:
        """Run `work` atomically, or raise `Unavailable`.

        It may be rolled back and run again if it meets a lock. Unless it is a `write`, each of its
        statements may see a later state than the last.
        """
        ...

    def stay_alive(self) -> None:
        """Take part from now on in telling live workers from dead ones, even while idle."""
        ...

    def worker(self, tx: Transaction) -> str:
        """This process's id. Asking for it tells others that the process is alive."""
        ...

    def is_alive(self, tx: Transaction, worker: str) -> bool: ...

    def close(self) -> None: ...
