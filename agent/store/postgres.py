"""The store on Postgres."""

import itertools
import logging
import os
import random
import re
import secrets
import select
import threading
import time
import weakref
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing, suppress
from functools import lru_cache
from typing import Any

import psycopg
from psycopg import waiting
from psycopg.conninfo import conninfo_to_dict
from psycopg.errors import DeadlockDetected, LockNotAvailable

from ..errors import BadInput, Unavailable
from .database import LOCK_WAIT_SECONDS, Rows, Transaction
from .schema import migrate
from .urls import check_url, malformed

CONNECTIONS = 10
ANSWER_SECONDS = 10
RENEW_SECONDS = 0.5
RENEW_ANSWER_SECONDS = 3
LEASE_SECONDS = 10
WITNESS_SECONDS = 5
UNWITNESSED_SECONDS = 300
MIGRATION_LOCK = int.from_bytes(b"ontoken")

# A wait for a lock is cut short and tried again, so that it cannot keep a connection from others.
BEGIN = (
    "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL lock_timeout = '100ms'; "
    f"SET LOCAL idle_in_transaction_session_timeout = '{LEASE_SECONDS}s'"
)
NOW = "date_part('epoch', statement_timestamp())"
STARTED = "date_part('epoch', pg_postmaster_start_time())"
RENEW = f"""
    INSERT INTO ontoken_workers AS w VALUES (?, {NOW}, {NOW})
    ON CONFLICT (id) DO UPDATE SET seen = {NOW},
    since = CASE WHEN {NOW} - w.seen > {RENEW_ANSWER_SECONDS} THEN {NOW} ELSE w.since END
"""
# Every lease goes stale in an outage. So a silence counts only if another worker has shown, by
# renewing without a break, that the silent one could have renewed too.
IS_ALIVE = f"""
    SELECT 1 FROM ontoken_workers w WHERE id = ? AND (seen > {NOW} - {LEASE_SECONDS} OR (
        greatest(seen, {STARTED}) > {NOW} - {UNWITNESSED_SECONDS}
        AND NOT EXISTS (
            SELECT 1 FROM ontoken_workers witness
            WHERE witness.seen - greatest(witness.since, w.seen) > {WITNESS_SECONDS})))
"""
FORGET_OLD_WORKERS = f"""
    DELETE FROM ontoken_workers w WHERE seen < {NOW} - 86400
    AND NOT EXISTS (SELECT 1 FROM ontoken_turns WHERE worker = w.id)
"""

logger = logging.getLogger("ontoken")
_wait = waiting.wait_poll if hasattr(select, "poll") else waiting.wait_select


@lru_cache(maxsize=256)
def _numbered(sql: str) -> bytes:
    numbers = itertools.count(1)
    return re.sub(r"\?", lambda _: f"${next(numbers)}", sql).encode()


def _cause(error: psycopg.Error) -> str:
    """Later lines may quote a row."""
    return " ".join(str(error).partition("\n")[0].split()).rstrip(".") or "no answer"


class _Connection(psycopg.Connection[Any]):
    patience: float = ANSWER_SECONDS

    def wait(self, gen: Any, interval: float = 0, timeout: float | None = None) -> Any:
        """psycopg's own has no time limit, and blocks gevent if it was imported unpatched."""
        return _wait(gen, self.pgconn.socket, self.patience, self.patience)


class _Session:
    """A connection as a `Transaction`. A statement's rows last until the next statement."""

    def __init__(self, settings: dict[str, Any], patience: float = ANSWER_SECONDS) -> None:
        self.connection = _Connection.connect(autocommit=True, **settings)
        self.connection.patience = patience
        self._cursor = psycopg.RawCursor(self.connection)

    def execute(self, sql: str, values: Sequence[Any] = (), /) -> Rows:
        return self._cursor.execute(_numbered(sql), values or None)

    def executemany(self, sql: str, values: Iterable[Sequence[Any]], /) -> None:
        self._cursor.executemany(_numbered(sql), values)

    def is_reusable(self) -> bool:
        """Roll back what a failure left open."""
        statuses = psycopg.pq.TransactionStatus
        if self.connection.pgconn.transaction_status in (statuses.INTRANS, statuses.INERROR):
            with suppress(psycopg.Error):
                self.connection.rollback()
        return self.connection.pgconn.transaction_status == statuses.IDLE

    def close(self) -> None:
        self.connection.close()


class _Lease:
    """Says that this process lives, on a connection of its own, so that no query can delay it."""

    def __init__(self, settings: dict[str, Any]) -> None:
        self._name, self.failing = secrets.token_hex(8), False
        self._settings = settings
        self._started = threading.Lock()
        self._tried, self._ended = threading.Event(), threading.Event()
        self._renewed = False

    @property
    def worker(self) -> str:
        return f"{self._name}-{os.getpid()}"  # A store may be opened before a fork.

    def start(self) -> None:
        if self._started.acquire(blocking=False):
            threading.Thread(target=self._keep, name="ontoken-lease", daemon=True).start()

    def claim(self, tx: Transaction) -> str:
        """A turn must never be seen before its worker's lease is."""
        if not self._renewed:
            self.start()
            self._tried.wait(ANSWER_SECONDS)
            if not self._renewed:
                tx.execute(RENEW, (self.worker,))
        return self.worker

    def end(self) -> None:
        self._ended.set()

    def _keep(self) -> None:
        while not self._ended.is_set():
            try:
                with closing(_Session(self._settings, RENEW_ANSWER_SECONDS)) as session:
                    self._renew_on(session)
            except psycopg.Error as error:
                if not self.failing:
                    logger.warning("Postgres is away: %s.", _cause(error))
                self._renewed, self.failing = False, True
                self._tried.set()
                self._ended.wait(RENEW_SECONDS)

    def _renew_on(self, session: _Session) -> None:
        while True:
            session.execute(RENEW, (self.worker,))
            if self.failing:
                logger.warning("Postgres is back.")
            self._renewed, self.failing = True, False
            self._tried.set()
            if self._ended.wait(RENEW_SECONDS):
                return


class Postgres:
    """A few connections per process, opened when needed. A worker lives while it renews a lease."""

    for_update = " FOR UPDATE"
    if_unlocked = " FOR UPDATE SKIP LOCKED"

    def __init__(self, url: str) -> None:
        check_url(url, "Postgres")
        try:
            given = conninfo_to_dict(url)
        except psycopg.Error, ValueError:
            raise malformed("Postgres") from None
        defaults = {"connect_timeout": RENEW_ANSWER_SECONDS, "application_name": "ontoken"}
        self._settings: dict[str, Any] = defaults | given | {"client_encoding": "UTF8"}
        self._idle: list[_Session] = []
        self._slots = threading.Semaphore(CONNECTIONS)
        self._lease = _Lease(self._settings)
        self._finalize = weakref.finalize(self, _shut, self._lease, self._idle)
        try:
            self._with_lock_retries(_set_up, write=True)
        except psycopg.Error as error:
            raise BadInput(f"Cannot open the store on Postgres: {_cause(error)}.") from None
        finally:
            _close_all(self._idle)  # A connection must not cross a fork.

    @property
    def is_away(self) -> bool:
        return self._lease.failing

    def transact[T](self, work: Callable[[Transaction], T], *, write: bool = True) -> T:
        try:
            return self._with_lock_retries(work, write)
        except psycopg.DataError:
            raise BadInput("A name holds a character that Postgres cannot store.") from None
        except psycopg.Error as error:
            if not self.is_away:
                logger.warning("Postgres failed: %s.", _cause(error))
            raise Unavailable("The store (Postgres) is unavailable: try again shortly.") from None

    def stay_alive(self) -> None:
        self._lease.start()

    def worker(self, tx: Transaction) -> str:
        return self._lease.claim(tx)

    def is_alive(self, tx: Transaction, worker: str) -> bool:
        self._lease.start()  # It may take this process to bear witness.
        return worker == self._lease.worker or bool(tx.execute(IS_ALIVE, (worker,)).fetchone())

    def close(self) -> None:
        self._finalize()

    def _with_lock_retries[T](self, work: Callable[[Transaction], T], write: bool) -> T:
        deadline = time.monotonic() + LOCK_WAIT_SECONDS
        while True:
            if not self._slots.acquire(timeout=ANSWER_SECONDS):
                raise psycopg.OperationalError("every connection is busy")
            try:
                return self._attempt(work, write)
            except LockNotAvailable, DeadlockDetected:
                if time.monotonic() > deadline:
                    raise
            finally:
                self._slots.release()
            time.sleep(random.uniform(0.05, 0.4))

    def _attempt[T](self, work: Callable[[Transaction], T], write: bool) -> T:
        try:
            session, may_be_stale = self._idle.pop(), True
        except IndexError:
            session, may_be_stale = _Session(self._settings), False
        try:
            if not write:
                return work(session)
            session.execute(BEGIN)
            may_be_stale = False
            result = work(session)
            session.connection.commit()
            return result
        except psycopg.Error:
            if not (may_be_stale and session.connection.broken):
                raise
        finally:
            if self._finalize.alive and session.is_reusable():
                self._idle.append(session)
            else:
                session.close()
        _close_all(self._idle)  # Postgres has restarted since they were last used.
        return self._attempt(work, write)


def _set_up(tx: Transaction) -> None:
    encoding = tx.execute("SHOW server_encoding").fetchone()[0]
    if encoding not in ("UTF8", "SQL_ASCII"):
        raise BadInput(f"The database's encoding is {encoding}: create one with ENCODING 'UTF8'.")
    tx.execute("SELECT pg_advisory_xact_lock(?)", (MIGRATION_LOCK,))
    migrate(tx)
    tx.execute(FORGET_OLD_WORKERS)


def _close_all(sessions: list[_Session]) -> None:
    with suppress(IndexError):
        while True:
            sessions.pop().close()


def _shut(lease: _Lease, idle: list[_Session]) -> None:
    lease.end()
    _close_all(idle)
