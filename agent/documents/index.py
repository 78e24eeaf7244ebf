"""The SQLite file that holds a folder's passages, their terms and their vectors."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path, PurePosixPath

from msgspec import Struct

from ...providers.words import sentences, terms, with_roots
from .passages import Section, cut

# Raise it when the schema, the readers or the terms change: indexes are then built afresh.
VERSION = 4
# A passage's id is its file's id followed by its place in the file.
FILE_SHIFT = 26

_SCHEMA = """
PRAGMA journal_mode = WAL;
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS files (
    id INTEGER PRIMARY KEY AUTOINCREMENT, source TEXT UNIQUE, stamp TEXT, problem TEXT,
    passages INTEGER, rows INTEGER
);
CREATE TABLE IF NOT EXISTS passages (
    id INTEGER PRIMARY KEY, location TEXT, context TEXT, text TEXT, terms TEXT
);
CREATE VIRTUAL TABLE IF NOT EXISTS words USING fts5(
    terms, content = passages, content_rowid = id, tokenize = "ascii tokenchars '_'"
);
CREATE VIRTUAL TABLE IF NOT EXISTS vocabulary USING fts5vocab(words, row);
CREATE TABLE IF NOT EXISTS vectors (id INTEGER PRIMARY KEY, vector BLOB);
CREATE TABLE IF NOT EXISTS totals (passages INTEGER, revision INTEGER);
INSERT INTO totals SELECT 0, random() / 2 WHERE NOT EXISTS (SELECT * FROM totals);
COMMIT;
"""


def discard_if_damaged(path: Path) -> None:
    """An index holds nothing that the documents do not, so a broken one is simply built again."""
    try:
        with closing(sqlite3.connect(path)) as db:
            db.execute("SELECT * FROM sqlite_master")
    except sqlite3.DatabaseError as error:
        if error.sqlite_errorcode in (sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CORRUPT):
            path.unlink()


class Entry(Struct):
    """A stored passage. `terms` has a line for its context and then one for each sentence."""

    id: int
    source: str
    stamp: str
    location: str
    text: str
    terms: str


class Index:
    """One connection. Each search opens its own, so threads and forks share nothing."""

    def __init__(self, path: Path) -> None:
        self.db = sqlite3.connect(path, timeout=60)
        self.db.execute("PRAGMA mmap_size = 1000000000")

    def close(self) -> None:
        self.db.close()

    def create(self) -> None:
        self.db.executescript(_SCHEMA + "PRAGMA synchronous = NORMAL")

    def commit(self) -> None:
        self.db.execute("UPDATE totals SET revision = revision + 1")
        self.db.commit()

    def totals(self) -> tuple[int, int]:
        """The number of passages, and a number that differs after each change."""
        return self.db.execute("SELECT passages, revision FROM totals").fetchone()

    def stamps(self) -> dict[str, str]:
        return dict(self.db.execute("SELECT source, stamp FROM files"))

    def problems(self) -> dict[str, str]:
        return dict(self.db.execute("SELECT source, problem FROM files WHERE problem != ''"))

    def remove(self, source: str) -> dict[tuple[str, str], bytes]:
        """Forget a file, and return its vectors by their context and text."""
        found = self.db.execute("SELECT id, passages FROM files WHERE source = ?", [source])
        if not (file := found.fetchone()):
            return {}
        span = f"id BETWEEN {file[0] << FILE_SHIFT} AND {((file[0] + 1) << FILE_SHIFT) - 1}"
        embedded = self.db.execute(
            f"SELECT context, text, vector FROM vectors JOIN passages USING (id) WHERE {span}"
        )
        vectors = {(context, text): vector for context, text, vector in embedded}
        self.db.execute(
            "INSERT INTO words (words, rowid, terms) "
            f"SELECT 'delete', id, terms FROM passages WHERE {span}"
        )
        self.db.execute(f"DELETE FROM passages WHERE {span}")
        self.db.execute(f"DELETE FROM vectors WHERE {span}")
        self.db.execute("DELETE FROM files WHERE id = ?", [file[0]])
        self.db.execute("UPDATE totals SET passages = passages - ?", [file[1]])
        return vectors

    def put(
        self, source: str, stamp: str, sections: Sequence[Section], problem: str
    ) -> Iterator[float]:
        """Replace a file, yielding the share done. Unchanged passages keep their vectors."""
        vectors = self.remove(source)
        file = self.db.execute("INSERT INTO files (source) VALUES (?)", [source]).lastrowid or 0
        name = PurePosixPath(source).with_suffix("").as_posix()
        count = 0
        for done, section in enumerate(sections, 1):
            for text in cut(section):
                key = (file << FILE_SHIFT) + count
                count += 1
                parts = [f"{name} {section.context}", *sentences(text)]
                words = "\n".join(" ".join(with_roots(terms(part))) for part in parts)
                row = (key, section.location, section.context, text, words)
                self.db.execute("INSERT INTO passages VALUES (?, ?, ?, ?, ?)", row)
                self.db.execute("INSERT INTO words (rowid, terms) VALUES (?, ?)", (key, words))
                if (vector := vectors.get((section.context, text))) is not None:
                    self.add_vector(key, vector)
            yield done / len(sections)
        self.db.execute(
            "UPDATE files SET stamp = ?, problem = ?, passages = ?, rows = ? WHERE id = ?",
            (stamp, problem, count, any(section.is_row for section in sections), file),
        )
        self.db.execute("UPDATE totals SET passages = passages + ?", [count])

    def add_vector(self, key: int, vector: bytes) -> None:
        """An empty vector marks a passage that the model cannot read."""
        self.db.execute(
            "INSERT OR REPLACE INTO vectors SELECT id, ? FROM passages WHERE id = ?", (vector, key)
        )

    def unembedded(self, rows: bool) -> list[int]:
        """The passages that have no vector yet, with or without those of tables."""
        found = self.db.execute(
            f"SELECT p.id FROM files f JOIN passages p ON p.id BETWEEN f.id << {FILE_SHIFT} "
            f"AND ((f.id + 1) << {FILE_SHIFT}) - 1 "
            "WHERE f.rows <= ? AND p.id NOT IN (SELECT id FROM vectors)",
            [rows],
        )
        return [key for (key,) in found]

    def prose(self) -> int:
        """The number of passages that are not rows of tables."""
        return self.db.execute("SELECT total(passages) FROM files WHERE NOT rows").fetchone()[0]

    def meaning(self, key: int) -> str | None:
        """The text to embed, unless the passage has gone."""
        found = self.db.execute("SELECT context || ' ' || text FROM passages WHERE id = ?", [key])
        return next((text for (text,) in found), None)

    def has_vectors(self) -> bool:
        return bool(self.db.execute("SELECT 1 FROM vectors WHERE length(vector)").fetchone())

    def is_embedded(self) -> bool:
        return self.db.execute("SELECT count(*) FROM vectors").fetchone()[0] == self.totals()[0]

    def vectors(self) -> list[tuple[int, bytes]]:
        return self.db.execute("SELECT id, vector FROM vectors WHERE length(vector)").fetchall()

    def frequency(self, term: str) -> int:
        found = self.db.execute("SELECT doc FROM vocabulary WHERE term = ?", [term]).fetchone()
        return found[0] if found else 0

    def matching(self, expression: str) -> Iterator[int]:
        """The passages that match, lazily and in no useful order."""
        found = self.db.execute("SELECT rowid FROM words WHERE words MATCH ?", [expression])
        return (key for (key,) in found)

    def best(self, expression: str, among: int) -> Iterator[int]:
        """The first `among` passages that match, by BM25."""
        found = self.db.execute(
            "SELECT id FROM (SELECT rowid AS id, bm25(words) AS score FROM words "
            "WHERE words MATCH ? LIMIT ?) ORDER BY score",
            (expression, among),
        )
        return (key for (key,) in found)

    def file(self, key: int) -> tuple[str, str]:
        """The source and stamp of a passage's file."""
        found = self.db.execute("SELECT source, stamp FROM files WHERE id = ?", [key >> FILE_SHIFT])
        return found.fetchone()

    def entry(self, key: int) -> Entry:
        found = self.db.execute("SELECT location, text, terms FROM passages WHERE id = ?", [key])
        return Entry(key, *self.file(key), *found.fetchone())
