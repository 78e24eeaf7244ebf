"""Turns in the store. Each change is one transaction."""

import time
from collections.abc import Callable, Container, Iterator, Sequence
from typing import Any

import msgspec

from ..errors import Conflict, NotFound, TurnFailed
from ..turn import Scrub, Turn, scrubbed
from .database import Database, Transaction, storable

COLUMNS = "record, draft, last_event_id, worker"
TITLE_LENGTH = 80
PAGE = 24

_decode = msgspec.json.Decoder(Turn).decode


class Repeated(Exception):
    """The request was made before, and `turn_id` is the turn that it started."""

    def __init__(self, turn_id: str) -> None:
        self.turn_id = turn_id


def searchable(text: str) -> str:
    return " ".join(text.replace("\0", " ").casefold().split())


def title_of(text: str) -> str:
    words = " ".join(storable(text[: 4 * TITLE_LENGTH]).split())
    return words if len(words) <= TITLE_LENGTH else words[: TITLE_LENGTH - 1] + "…"


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def _record(turn: Turn) -> str:
    """Users' code fills in parts of a turn. An unreadable one would spoil its conversation."""
    try:
        _decode(record := _json(turn))
    except (TypeError, ValueError, RecursionError, msgspec.MsgspecError) as error:
        raise TurnFailed(f"The turn cannot be stored: {error}.") from None
    return record


def _read(row: Sequence[Any]) -> Turn:
    record, draft, last_event_id, _ = row
    turn = _decode(record)
    turn.reply.last_event_id = last_event_id
    if draft is not None:
        turn.reply.text = msgspec.json.decode(draft)
    return turn


class Turns:
    """A running turn belongs to one worker, and no other's write to it takes effect.

    Whoever gets or changes a turn whose worker has died marks it failed.
    """

    def __init__(self, database: Database) -> None:
        self._db = database

    def begin(self, turn: Turn, request_key: str | None, *, is_first: bool, scrub: Scrub) -> None:
        """Add `turn` to its conversation, declining whatever awaited approval there."""
        reply = turn.reply

        def work(tx: Transaction) -> None:
            if is_first:
                tx.execute(
                    "INSERT INTO ontoken_conversations VALUES (?, ?, ?, ?)",
                    (reply.conversation_id, turn.owner, title_of(reply.message), time.time()),
                )
                return self._insert(tx, turn, 1, request_key)
            owner = self._enter(tx, reply.conversation_id)
            if owner not in (None, turn.owner):
                raise NotFound("There is no such conversation.")
            turn.owner = owner
            self._refuse_repeat(tx, request_key)
            position, _ = self._close_latest(tx, reply.conversation_id, scrub)
            return self._insert(tx, turn, position + 1, request_key)

        self._db.transact(work)

    def begin_again[T](self, turn_id: str, adopt: Callable[[Turn], T], scrub: Scrub) -> T:
        """Replace a conversation's latest turn. `adopt` sees the new one before it is stored."""

        def work(tx: Transaction) -> T:
            conversation_id = _read(self._row(tx, turn_id)).reply.conversation_id
            self._enter(tx, conversation_id)
            position, latest = self._close_latest(tx, conversation_id, scrub)
            if latest.reply.turn_id != turn_id:
                raise Conflict("Only a conversation's latest turn can be answered again.")
            tx.execute("UPDATE ontoken_turns SET position = NULL WHERE id = ?", (turn_id,))
            turn = latest.again()
            adopted = adopt(turn)
            self._insert(tx, turn, position, None)
            return adopted

        return self._db.transact(work)

    def reopen[T](self, turn_id: str, adopt: Callable[[Turn], T]) -> T:
        """Take over a paused turn, unless `adopt` raises."""

        def work(tx: Transaction) -> T:
            turn = self._locked(tx, turn_id)
            if turn.reply.status != "paused":
                raise Conflict(f"The turn is {turn.reply.status}, not waiting for approval.")
            turn.reply.status, turn.reply.finish_reason = "running", None
            adopted = adopt(turn)
            self._write(tx, turn)
            return adopted

        return self._db.transact(work)

    def save(self, turn: Turn) -> None:
        """Write a turn that this worker runs. Saving a call as running is its claim."""

        def work(tx: Transaction) -> bool:
            if self._write(tx, turn, if_mine=True):
                return True
            # An earlier try may have been committed, and only its answer lost.
            sql = "SELECT 1 FROM ontoken_turns WHERE id = ? AND record = ?"
            return bool(tx.execute(sql, (turn.reply.turn_id, _json(turn))).fetchone())

        if not self._db.transact(work):
            raise Conflict("The turn was deleted or given up while it ran.")

    def save_drafts(self, drafts: Sequence[tuple[str, str, int]]) -> None:
        """Keep the text so far, given as turn id, text and the last event that it covers.

        A turn that someone has locked is passed over.
        """

        def work(tx: Transaction) -> None:
            mine = self._take_mine(tx)
            tx.executemany(
                "UPDATE ontoken_turns SET draft = ?, last_event_id = ? "
                "WHERE id = ? AND last_event_id < ?",
                [(_json(text), last, id, last) for id, text, last in drafts if id in mine],
            )

        self._db.transact(work)

    def request_stop(self, turn_id: str, scrub: Scrub) -> None:
        """Stop a paused turn, or flag a running one for its worker."""

        def work(tx: Transaction) -> None:
            turn = self._locked(tx, turn_id)
            self._decline(tx, turn, scrub)
            if turn.reply.status == "running":
                tx.execute("UPDATE ontoken_turns SET stop_requested = 1 WHERE id = ?", (turn_id,))

        self._db.transact(work)

    def roll_call(self, held: Container[str]) -> list[tuple[str, int, int]]:
        """This worker's turns as id, Stop flag and last event. It fails any that are not `held`."""
        rows = self._db.transact(
            lambda tx: tx.execute(
                "SELECT id, stop_requested, last_event_id FROM ontoken_turns WHERE worker = ?",
                (self._db.worker(tx),),
            ).fetchall(),
            write=False,
        )

        def let_go(tx: Transaction) -> None:
            for id in self._take_mine(tx) & lost:
                if id not in held:
                    self._abandon(tx, _read(self._row(tx, id)))

        if lost := {id for id, _, _ in rows if id not in held}:
            self._db.transact(let_go)
        return rows

    def get(self, turn_id: str) -> Turn:
        def look(tx: Transaction) -> Turn | None:
            row = self._row(tx, turn_id)
            return None if self._is_orphan(tx, row) else _read(row)

        turn = self._db.transact(look, write=False)
        return turn or self._db.transact(lambda tx: self._locked(tx, turn_id))

    def newest_first(self, conversation_id: str) -> Iterator[Turn]:
        """A conversation's turns, read only as far as the caller goes."""
        below, size = 2**31 - 1, PAGE
        while True:
            rows = self._page(conversation_id, below, size)
            yield from (_read(row) for _, *row in rows)
            if len(rows) < size:
                return
            below, size = rows[-1][0], size * 2

    def _page(self, conversation_id: str, below: int, size: int) -> list[Any]:
        return self._db.transact(
            lambda tx: tx.execute(
                f"SELECT position, {COLUMNS} FROM ontoken_turns "
                "WHERE conversation_id = ? AND position < ? ORDER BY position DESC LIMIT ?",
                (storable(conversation_id), below, size),
            ).fetchall(),
            write=False,
        )

    def _enter(self, tx: Transaction, conversation_id: str) -> str | None:
        """Lock a conversation, mark it as used and return its owner."""
        rows = tx.execute(
            "UPDATE ontoken_conversations SET updated_at = ? WHERE id = ? RETURNING owner",
            (time.time(), storable(conversation_id)),
        ).fetchall()
        if not rows:
            raise NotFound("There is no such conversation.")
        return rows[0][0]

    def _close_latest(
        self, tx: Transaction, conversation_id: str, scrub: Scrub
    ) -> tuple[int, Turn]:
        position, id = tx.execute(
            "SELECT position, id FROM ontoken_turns "
            "WHERE conversation_id = ? AND position IS NOT NULL ORDER BY position DESC LIMIT 1",
            (conversation_id,),
        ).fetchone()
        latest = self._locked(tx, id)
        if latest.reply.status == "running":
            raise Conflict("The conversation has a turn running: wait for it or stop it.")
        self._decline(tx, latest, scrub)
        return position, latest

    def _refuse_repeat(self, tx: Transaction, request_key: str | None) -> None:
        sql = "SELECT id FROM ontoken_turns WHERE request_key = ?"
        if request_key and (row := tx.execute(sql, (request_key,)).fetchone()):
            raise Repeated(row[0])

    def _insert(self, tx: Transaction, turn: Turn, position: int, request_key: str | None) -> None:
        reply = turn.reply
        inserted = tx.execute(
            "INSERT INTO ontoken_turns "
            "(id, conversation_id, position, request_key, worker, last_event_id, words, record) "
            "VALUES (?, ?, ?, ?, ?, 0, ?, ?) "
            "ON CONFLICT (request_key) WHERE request_key IS NOT NULL DO NOTHING",
            (
                *(reply.turn_id, reply.conversation_id, position, request_key),
                *(self._db.worker(tx), searchable(reply.message), _record(turn)),
            ),
        )
        if not inserted.rowcount:
            self._refuse_repeat(tx, request_key)

    def _write(self, tx: Transaction, turn: Turn, *, if_mine: bool = False) -> bool:
        reply, me = turn.reply, self._db.worker(tx)
        running = reply.status == "running"
        written = tx.execute(
            "UPDATE ontoken_turns SET worker = ?, stop_requested = stop_requested * ?, "
            "last_event_id = ?, draft = NULL, words = ?, record = ? WHERE id = ?"
            + (" AND worker = ?" if if_mine else ""),
            (
                *(me if running else None, int(running), reply.last_event_id),
                *(searchable(f"{reply.message} {reply.text}"), _record(turn), reply.turn_id),
                *[me] * if_mine,
            ),
        )
        return written.rowcount == 1

    def _row(self, tx: Transaction, turn_id: str, lock: str = "") -> Sequence[Any]:
        sql = f"SELECT {COLUMNS} FROM ontoken_turns WHERE id = ?{lock}"
        if row := tx.execute(sql, (storable(turn_id),)).fetchone():
            return row
        raise NotFound("There is no such turn.")

    def _take_mine(self, tx: Transaction) -> set[str]:
        """Lock those of this worker's turns that can be had without waiting."""
        sql = f"SELECT id FROM ontoken_turns WHERE worker = ?{self._db.if_unlocked}"
        return {id for (id,) in tx.execute(sql, (self._db.worker(tx),)).fetchall()}

    def _is_orphan(self, tx: Transaction, row: Sequence[Any]) -> bool:
        return row[-1] is not None and not self._db.is_alive(tx, row[-1])

    def _locked(self, tx: Transaction, turn_id: str) -> Turn:
        row = self._row(tx, turn_id, self._db.for_update)
        turn = _read(row)
        if self._is_orphan(tx, row):
            self._abandon(tx, turn)
        return turn

    def _abandon(self, tx: Transaction, turn: Turn) -> None:
        turn.abandon()
        self._write(tx, turn)

    def _decline(self, tx: Transaction, turn: Turn, scrub: Scrub) -> None:
        if turn.reply.status == "paused":
            for use in turn.uses:
                if use.call.status == "pending":  # Kept exact only for whoever was to approve it.
                    use.call.arguments = scrubbed(use.call.arguments, scrub)
            turn.end("stopped")
            self._write(tx, turn)
