"""Conversations in the store."""

import re
import time
from collections.abc import Sequence
from typing import Any

from msgspec import Struct

from ..errors import BadInput, NotFound
from ..reply import Reply
from .database import Database, storable
from .turns import searchable, title_of

SELECT = "SELECT id, title, updated_at, owner FROM ontoken_conversations"


class Conversation(Struct, omit_defaults=True):
    """`updated_at` is in Unix seconds. A list of conversations leaves `turns` out."""

    id: str
    title: str
    updated_at: float
    owner: str | None = None
    turns: list[Reply] = []


def _anywhere(text: str) -> str:
    return "%" + re.sub("[!%_]", r"!\g<0>", text) + "%"


class Conversations:
    def __init__(self, database: Database) -> None:
        self._db = database

    def get(self, conversation_id: str) -> Conversation:
        if found := self._select("WHERE id = ?", [storable(conversation_id)]):
            return found[0]
        raise NotFound("There is no such conversation.")

    def of(
        self, owner: str, query: str = "", limit: int = 50, offset: int = 0
    ) -> list[Conversation]:
        """The owner's conversations, latest first, whose title or text has `query`."""
        where, values = "WHERE owner = ?", [owner]
        if words := searchable(query):
            where += (
                " AND (lower(title) LIKE lower(?) ESCAPE '!' OR EXISTS (SELECT 1 FROM ontoken_turns"
                " WHERE conversation_id = ontoken_conversations.id AND words LIKE ? ESCAPE '!'))"
            )
            values += [_anywhere(title_of(query)), _anywhere(words)]
        order = "ORDER BY updated_at DESC LIMIT ? OFFSET ?"
        return self._select(f"{where} {order}", [*values, limit, offset])

    def rename(self, conversation_id: str, title: str) -> None:
        if not (title := title_of(title.strip())):
            raise BadInput("The title is empty.")
        sql = "UPDATE ontoken_conversations SET title = ? WHERE id = ?"
        self._change(sql, title, storable(conversation_id))

    def delete(self, conversation_id: str) -> None:
        self._change("DELETE FROM ontoken_conversations WHERE id = ?", storable(conversation_id))

    def expire(self, seconds: float) -> None:
        """Delete the conversations that have had no new turn for that long."""
        self._delete_idle("updated_at < ?", time.time() - seconds)

    def keep_latest(self, count: int) -> None:
        self._delete_idle(
            "id NOT IN (SELECT id FROM ontoken_conversations ORDER BY updated_at DESC LIMIT ?)",
            count,
        )

    def _delete_idle(self, condition: str, value: float) -> None:
        self._change(
            f"DELETE FROM ontoken_conversations WHERE {condition} "
            "AND id NOT IN (SELECT conversation_id FROM ontoken_turns WHERE worker IS NOT NULL)",
            value,
        )

    def _change(self, sql: str, *values: object) -> None:
        self._db.transact(lambda tx: tx.execute(sql, values).rowcount)

    def _select(self, clauses: str, values: Sequence[Any]) -> list[Conversation]:
        rows = self._db.transact(
            lambda tx: tx.execute(f"{SELECT} {clauses}", values).fetchall(), write=False
        )
        return [Conversation(*row) for row in rows]
