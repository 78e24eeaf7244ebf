"""A folder of documents, kept indexed."""

import hashlib
import logging
import os
import sqlite3
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from ...providers.followups import MAX_QUERY_CHARACTERS, context
from ..errors import BadInput, Unavailable, needs_extra
from ..folders import user_folder
from .folder import Listing
from .index import FILE_SHIFT, VERSION, Entry, Index, discard_if_damaged
from .passages import Passage
from .ranking import Allowed, Query
from .readers import UNKNOWN_KIND, read

if TYPE_CHECKING:
    from .embeddings import Model, Vectors

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"
EMBEDDED_UNASKED = 5000  # passages; about a minute of one core
_SPARE_CANDIDATES = 25
_PATIENCE = 2.0  # seconds that a search waits for another's update before using the index as it is
_UNKNOWN_KINDS_LOGGED = 20

Progress = Callable[[int, int], object]

log = logging.getLogger("ontoken.documents")


class Documents:
    """Searches a folder or one file, and follows its changes. Threads and processes may share it.

    `allow(source, user)` says who may see which file. `embeddings` names a model on the Hugging
    Face hub or in a folder, or is `None` to search by keyword alone.
    """

    # These cannot change an answer, so evaluation reuses results whatever they hold.
    INCIDENTAL = ("path", "problems", "_file", "_listing", "_vectors", "_said")

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        allow: Callable[[str, str | None], bool] | None = None,
        embeddings: str | os.PathLike[str] | None = DEFAULT_MODEL,
    ) -> None:
        if not isinstance(path, str | os.PathLike):
            raise TypeError("Documents takes one folder or file: put several files in a folder.")
        self.path = Path(os.path.realpath(os.path.expanduser(path)))
        if not os.fspath(path) or not os.path.exists(self.path):
            where = "" if os.path.isabs(path) else f", looking from {Path.cwd()}"
            raise BadInput(f'There is no folder or file at "{path}"{where}.')
        self.problems: list[str] = []
        self._allow = allow
        self._embeddings = _model_name(embeddings)
        self._listing: Listing | None = None
        self._vectors: Vectors | None = None
        self._said: set[str] = set()
        identity = repr((VERSION, self.path, self._embeddings)).encode()
        self._file = user_folder("indexes") / f"{hashlib.sha256(identity).hexdigest()[:24]}.sqlite"

    def over(self, path: str | os.PathLike[str]) -> Documents:
        """Another folder, under the same `allow` and `embeddings`."""
        return Documents(path, allow=self._allow, embeddings=self._embeddings)

    def search(
        self, query: str, k: int = 5, *, user: str | None = None, earlier: Sequence[str] = ()
    ) -> list[Passage]:
        """The best `k` passages that `user` may see. `earlier` holds the previous questions."""
        if k < 0:
            raise BadInput(f"k is the number of passages, and cannot be {k}.")
        query = query[:MAX_QUERY_CHARACTERS]
        borrowed = context(query, earlier)
        if not self._listing or not self._file.exists():
            self.refresh()
        elif self._listing.outdated():
            self._catch_up()
        found, stale = self._find(query, borrowed, k, user)
        if stale:
            self._catch_up()
            found, stale = self._find(query, borrowed, k, user)
        return [Passage(e.source, e.text, e.location) for e in found if e.source not in stale]

    def refresh(self, progress: Progress | None = None) -> None:
        """Bring the index up to date now. Work that takes long calls `progress(done, total)`."""
        self._update(_paced(progress), wait=-1)

    def embed(self, progress: Progress | None = None) -> None:
        """Refresh, and embed every passage however many there are. It resumes if interrupted."""
        self.refresh(progress)
        with self._opened() as index:
            self._embed(index, index.unembedded(rows=True), _paced(progress))

    def _find(
        self, text: str, borrowed: str, k: int, user: str | None
    ) -> tuple[list[Entry], set[str]]:
        """The best passages, and those of their sources that have changed since they were read."""
        with self._opened() as index:
            index.db.execute("BEGIN")  # one snapshot, whatever is being written
            allowed = self._filter(index, user)
            query = Query(index, text, borrowed)
            keys = query.candidates(k + _SPARE_CANDIDATES, allowed)
            similarity = self._similarity(index, f"{borrowed} {text}", keys, k + 5, allowed)
            entries = [index.entry(key) for key in dict.fromkeys([*keys, *similarity])]
        found = query.ranked(entries, similarity)[:k]
        stamps = {entry.source: entry.stamp for entry in found}
        return found, self._listing.changed(stamps) if self._listing else set()

    def _filter(self, index: Index, user: str | None) -> Allowed | None:
        if not (allow := self._allow):
            return None
        verdicts: dict[int, bool] = {}

        def allowed(key: int) -> bool:
            if (file := key >> FILE_SHIFT) not in verdicts:
                verdicts[file] = allow(index.file(key)[0], user)
            return verdicts[file]

        return allowed

    def _similarity(
        self, index: Index, text: str, keys: list[int], wanted: int, allowed: Allowed | None
    ) -> dict[int, float]:
        if not index.has_vectors() or not (model := self._model()):
            return {}
        from .embeddings import Vectors

        vectors, revision = self._vectors, index.totals()[1]
        if not vectors or vectors.revision != revision:
            vectors = self._vectors = Vectors(revision, index.vectors())
        query = model.embed(text)
        return vectors.compare(query, keys, wanted, allowed) if query else {}

    def _model(self) -> Model | None:
        if not self._embeddings:
            return None
        from .embeddings import load

        return load(self._embeddings)

    @contextmanager
    def _opened(self) -> Iterator[Index]:
        try:
            with closing(Index(self._file)) as index:
                yield index
        except sqlite3.DatabaseError as error:
            raise Unavailable(
                f"The search index cannot be used ({error}). If it is damaged, delete "
                f"{self._file} and it is built again."
            ) from error

    def _catch_up(self) -> None:
        with suppress(TimeoutError):
            self._update(_paced(None), wait=_PATIENCE)

    def _update(self, progress: Progress, wait: float) -> None:
        from filelock import FileLock

        self._file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with FileLock(f"{self._file}.lock", timeout=wait):
            discard_if_damaged(self._file)
            with self._opened() as index:
                index.create()
                listing = Listing(self.path, self._file.parent)
                _read_changes(index, listing, progress)
                self._report(listing.problems | index.problems())
                if self._embeddings:
                    self._embed(index, self._worth_embedding(index), progress)
                if not index.totals()[0]:
                    self._say(f"{self.path.name} holds no text to search.")
                self._listing = listing

    def _worth_embedding(self, index: Index) -> list[int]:
        """Everything in a folder of ordinary size; else all but its tables; else nothing."""
        total = index.totals()[0]
        if total > EMBEDDED_UNASKED and not index.is_embedded():
            self._say(
                f"{self.path.name} has over {EMBEDDED_UNASKED:,} passages, so some or all are "
                "searched by keyword only. Run Documents(path).embed() once to add meaning."
            )
        if index.prose() > EMBEDDED_UNASKED:
            return []
        return index.unembedded(rows=total <= EMBEDDED_UNASKED)

    def _embed(self, index: Index, keys: list[int], progress: Progress) -> None:
        # With nothing to embed the model is still loaded, so that the first search finds it ready.
        if not (keys or index.has_vectors()) or not (model := self._model()):
            return
        for start in range(0, len(keys), 32):
            texts = {key: index.meaning(key) for key in keys[start : start + 32]}
            # All are computed before the first is written, so that no other writer waits for it.
            for key, vector in [(key, model.embed(text)) for key, text in texts.items() if text]:
                index.add_vector(key, vector)
            index.commit()
            progress(start + len(texts), len(keys))

    def _report(self, problems: dict[str, str]) -> None:
        # Each cause begins with the file's name, so the folder before it completes the path.
        folders = {source: source[: source.rstrip("/").rfind("/") + 1] for source in problems}
        lines = [folders[source] + cause for source, cause in sorted(problems.items())]
        self.problems = [line.encode(errors="replace").decode() for line in lines]
        unknown = [line for line in self.problems if line.endswith(UNKNOWN_KIND)]
        unsaid = set(unknown[_UNKNOWN_KINDS_LOGGED:])
        for line in self.problems:
            if line not in unsaid:
                self._say(line)
        if unsaid:
            self._say(f"{len(unsaid):,} more files of other kinds are not read.")

    def _say(self, notice: str) -> None:
        if notice not in self._said:
            self._said.add(notice)
            log.warning("%s", notice)


def _model_name(embeddings: str | os.PathLike[str] | None) -> str | None:
    if embeddings is None:
        return None
    if not all(map(find_spec, ["huggingface_hub", "numpy", "onnxruntime", "tokenizers"])):
        if embeddings == DEFAULT_MODEL:
            return None
        raise needs_extra("Search by meaning", "semantic")
    name = os.path.expanduser(embeddings)
    if os.path.isdir(name):
        return os.path.realpath(name)
    if not isinstance(embeddings, str) or os.path.isabs(name) or name.startswith("."):
        raise BadInput(f'There is no model folder at "{embeddings}".')
    return name


def _read_changes(index: Index, listing: Listing, progress: Progress) -> None:
    """Progress is in bytes. Work is saved as it goes, so an interrupted run resumes."""
    known = index.stamps()
    for source in known.keys() - listing.files.keys():
        index.remove(source)
    changed = [source for source, stamp in listing.files.items() if known.get(source) != stamp]
    total, done, saved = sum(map(listing.size, changed)), 0, time.monotonic()
    for source in sorted(changed):
        for share in index.put(source, listing.files[source], *read(listing.base / source)):
            progress(min(done + int(share * listing.size(source)), total - 1), total)
        done += listing.size(source)
        if time.monotonic() > saved + 2:
            index.commit()
            saved = time.monotonic()
    if index.db.in_transaction:
        index.commit()
    progress(total, total)


def _paced(progress: Progress | None) -> Progress:
    """Silent for quick work; then a few calls a second, and one at the end of each stage."""
    due, begun = time.monotonic() + 0.5, False

    def report(done: int, total: int) -> None:
        nonlocal due, begun
        if progress and total and (time.monotonic() >= due or (begun and done == total)):
            due, begun = time.monotonic() + 0.2, True
            progress(done, total)

    return report
