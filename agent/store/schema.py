"""The tables, as ordered migrations. Add steps at the end, and never change a released one."""

from ..errors import BadInput
from .database import Transaction

MIGRATIONS = [
    [
        "CREATE TABLE ontoken_settings (name TEXT PRIMARY KEY, value TEXT NOT NULL)",
        """CREATE TABLE ontoken_conversations (
            id TEXT PRIMARY KEY,
            owner TEXT,
            title TEXT NOT NULL,
            updated_at DOUBLE PRECISION NOT NULL
        )""",
        """CREATE INDEX ontoken_conversations_by_owner
            ON ontoken_conversations (owner, updated_at) WHERE owner IS NOT NULL""",
        # `worker` is set while the turn runs, and `draft` is then newer than the record's text.
        # `position` is null once a retry has taken the turn's place.
        """CREATE TABLE ontoken_turns (
            id TEXT PRIMARY KEY,
            conversation_id TEXT NOT NULL REFERENCES ontoken_conversations ON DELETE CASCADE,
            position INTEGER,
            request_key TEXT,
            worker TEXT,
            stop_requested INTEGER NOT NULL DEFAULT 0,
            last_event_id BIGINT NOT NULL,
            draft TEXT,
            words TEXT NOT NULL,
            record TEXT NOT NULL
        )""",
        "CREATE UNIQUE INDEX ontoken_turns_in_order ON ontoken_turns (conversation_id, position)",
        """CREATE UNIQUE INDEX ontoken_turns_by_request
            ON ontoken_turns (request_key) WHERE request_key IS NOT NULL""",
        "CREATE INDEX ontoken_turns_by_worker ON ontoken_turns (worker) WHERE worker IS NOT NULL",
        # Postgres's leases. A worker was last `seen` then, and without a break `since`.
        """CREATE TABLE ontoken_workers (
            id TEXT PRIMARY KEY,
            since DOUBLE PRECISION NOT NULL,
            seen DOUBLE PRECISION NOT NULL
        )""",
    ],
]


def migrate(tx: Transaction) -> None:
    """Bring the tables up to date. The caller holds a lock that keeps other workers out."""
    tx.execute("CREATE TABLE IF NOT EXISTS ontoken_schema (version INTEGER PRIMARY KEY)")
    version = tx.execute("SELECT max(version) FROM ontoken_schema").fetchone()[0] or 0
    if version > len(MIGRATIONS):
        raise BadInput(
            f"The store has format {version}, but this ontoken reads up to format "
            f"{len(MIGRATIONS)}: upgrade ontoken."
        )
    for number, statements in enumerate(MIGRATIONS[version:], version + 1):
        for statement in statements:
            tx.execute(statement)
        tx.execute("INSERT INTO ontoken_schema VALUES (?)", (number,))
