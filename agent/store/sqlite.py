"""The store on SQLite, in a file or in memory."""

import secrets
import sqlite3
import weakref
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from ..errors import BadInput, Unavailable
from ..offload import Offload, in_place
from .batches import Batches
from .database import LOCK_WAIT_SECONDS, Transaction
from .schema import migrate


class SQLite:
    """One connection per process, used by one caller at a time.

    A worker holds a file lock for as long as it lives. The system drops it at a crash, so a dead
    worker is known at once and a slow one is never taken for dead.
    """

    for_update = if_unlocked = ""
    is_away = False

    def __init__(self, path: Path | None, offload: Offload = in_place) -> None:
        self._path, self._offload = path and path.expanduser().resolve(), Batches(offload)
        self._connection: sqlite3.Connection | None = None
        self._worker = ""
        self._open = ExitStack()
        # Closing a connection that another thread is using crashes the interpreter.
        self._shut = partial(self._offload.between, self._open.close, LOCK_WAIT_SECONDS)
        weakref.finalize(self, self._shut)
        try:
            self._set_up()
        except (OSError, sqlite3.Error) as error:
            raise BadInput(f"Cannot open the store {path}: {error}.") from error

    def transact[T](self, work: Callable[[Transaction], T], *, write: bool = True) -> T:
        try:
            return self._offload(lambda: self._transact(work, write))
        except sqlite3.Error as error:
            raise Unavailable(f"The store is unavailable: {error}.") from error

    def stay_alive(self) -> None:
        pass

    def worker(self, tx: Transaction) -> str:
        if not self._worker:
            self._worker = secrets.token_hex(8)
            if self._path:
                lock = self._lock_of(self._worker)
                self._open.callback(Path(lock.lock_file).unlink, missing_ok=True)
                self._open.enter_context(lock)
        return self._worker

    def is_alive(self, tx: Transaction, worker: str) -> bool:
        if worker == self._worker:
            return True
        try:
            with self._lock_of(worker).acquire(blocking=False) as lock:
                path = Path(lock.lock_file)
        except Timeout:
            return True
        path.unlink(missing_ok=True)
        return False

    def close(self) -> None:
        self._shut()
        self._connection, self._worker = None, ""

    def _lock_of(self, worker: str) -> BaseFileLock:
        return FileLock(f"{self._path}-workers/{worker}", thread_local=False)

    def _set_up(self) -> None:
        if not self._path:
            return self._transact(migrate, write=True)
        self._path.parent.mkdir(parents=True, exist_ok=True)
        if not self._path.exists():
            self._path.touch(0o600)
        # Changing the journal mode fails at once, without waiting, if another worker is starting.
        with self._lock_of("starting"):
            try:
                self._transact(migrate, write=True)
                self._connect().execute("PRAGMA journal_mode = WAL")
            finally:
                self.close()  # A connection must not cross a fork.

    def _connect(self) -> sqlite3.Connection:
        if self._connection is None:
            self._connection = sqlite3.connect(
                self._path or ":memory:",
                timeout=LOCK_WAIT_SECONDS,
                isolation_level=None,
                check_same_thread=False,
            )
            self._open.callback(self._connection.close)
            self._connection.create_function("lower", 1, str.lower)  # SQLite's knows only ASCII.
            self._connection.executescript("PRAGMA foreign_keys = ON; PRAGMA synchronous = NORMAL")
        return self._connection

    def _transact[T](self, work: Callable[[Transaction], T], write: bool) -> T:
        with self._connect() as connection:
            connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            return work(connection)
