"""A folder of documents, kept indexed."""

import hashlib
import logging
import os
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path

from ..errors import BadInput
from ..folders import user_folder
from .folder import Listing
from .index import VERSION, Index
from .passages import Passage
from .ranking import Query
from .readers import read

Progress = Callable[[int, int], object]

log = logging.getLogger("ontoken.documents")


class Documents:
    """Searches the files under `path`, and follows their changes."""

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        allow: Callable[[str, str | None], bool] | None = None,
    ) -> None:
        self.path = Path(path).expanduser().resolve()
        if not self.path.exists():
            raise BadInput(f"There is no folder or file at {path}.")
        self.problems: list[str] = []
        self._allow = allow
        name = hashlib.sha256(repr((VERSION, self.path)).encode()).hexdigest()[:24]
        self._file = user_folder("indexes") / f"{name}.sqlite"
        self._listing: Listing | None = None

    def search(
        self, query: str, k: int = 5, *, user: str | None = None, earlier: Sequence[str] = ()
    ) -> list[Passage]:
        if not self._listing or self._listing.outdated():
            self.refresh()
        with closing(Index(self._file)) as index:
            index.db.execute("BEGIN")
            parsed = Query(index, query, earlier)
            keys = parsed.candidates(
                k + 25, lambda key: not self._allow or self._allow(index.source(key), user)
            )
            entries = [index.entry(key) for key in keys]
        ranked = sorted(zip(parsed.scores(entries), entries, strict=True), key=lambda p: -p[0])
        return [Passage(entry.source, entry.text, entry.location) for _, entry in ranked[:k]]

    def refresh(self, progress: Progress | None = None) -> None:
        from filelock import FileLock

        with FileLock(f"{self._file}.lock"), closing(Index(self._file)) as index:
            index.create()
            listing = Listing(self.path, self._file.parent)
            known = index.stamps()
            for source in known.keys() - listing.files.keys():
                index.remove(source)
            for source, stamp in listing.files.items():
                if known.get(source) != stamp:
                    list(index.put(source, stamp, *read(listing.base / source)))
            index.commit()
            problems = list((listing.problems | index.problems()).values())
            for problem in set(problems) - set(self.problems):
                log.warning("%s", problem)
            self._listing, self.problems = listing, problems
