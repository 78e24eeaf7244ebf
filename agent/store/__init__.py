"""Conversations and their turns: the only saved state."""

import itertools
import re
import secrets
from importlib.util import find_spec
from pathlib import Path

from ..errors import BadInput, needs_extra
from ..offload import Offload, in_place
from .conversations import Conversation, Conversations
from .database import Database, Transaction
from .keeper import Keeper
from .sqlite import SQLite
from .turns import Repeated, Turns

__all__ = ["Conversation", "Repeated", "Store"]

CONVERSATIONS_IN_MEMORY = 1000
TRIM_EVERY = 100


def _connect(url: str | Path | None, offload: Offload) -> Database:
    if url is None or isinstance(url, Path):
        return SQLite(url, offload)
    scheme, separator, rest = url.partition("://")
    # A mistyped address must not become a file that is named after its password.
    if not separator and not re.search(r"^(postgres|postgresql|sqlite):|^\w+=|:.*@", url):
        return SQLite(Path(url), offload)
    if scheme in ("postgresql", "postgres"):
        if not find_spec("psycopg"):
            raise needs_extra("Postgres")
        from .postgres import Postgres

        return Postgres(url)
    if scheme == "sqlite" and rest.startswith("/") and rest[1:] not in ("", ":memory:"):
        return SQLite(Path(rest[1:]), offload)
    raise BadInput("Name the store as sqlite:///PATH or postgresql://HOST/DATABASE.")


class Store:
    """Opens `sqlite:///PATH`, `postgresql://…` or a path. With none, it is bounded, in memory."""

    def __init__(self, url: str | Path | None = None, offload: Offload = in_place) -> None:
        self.url = url
        self._db = _connect(url, offload)
        self.turns = Turns(self._db)
        self.conversations = Conversations(self._db)
        self.keeper = Keeper(self.turns)
        self._started = itertools.count(1)

    @property
    def is_away(self) -> bool:
        return self._db.is_away

    def stay_alive(self) -> None:
        """For a server's worker, once any fork is behind it."""
        self._db.stay_alive()

    def make_room(self) -> None:
        """Call before each new turn."""
        if self.url is None and next(self._started) % TRIM_EVERY == 0:
            self.conversations.keep_latest(CONVERSATIONS_IN_MEMORY)

    def secret(self) -> str:
        """A random key, made once and the same for every worker."""

        def work(tx: Transaction) -> str:
            sql = "INSERT INTO ontoken_settings VALUES ('secret', ?) ON CONFLICT DO NOTHING"
            tx.execute(sql, (secrets.token_hex(32),))
            sql = "SELECT value FROM ontoken_settings WHERE name = 'secret'"
            return tx.execute(sql).fetchone()[0]

        return self._db.transact(work)

    def close(self) -> None:
        self.keeper.close()
        self._db.close()
