"""What a folder holds, and whether that has changed."""

import os
import stat
from collections import deque
from pathlib import Path

_CHECKS_PER_SEARCH = 500
_WINDOWS_HIDDEN, _MAC_HIDDEN = stat.FILE_ATTRIBUTE_HIDDEN, stat.UF_HIDDEN


class Listing:
    """The visible files under `root` at one moment, each with a stamp that changes when it does.

    `root` may be one file. The folder `ignored` is left out.
    """

    def __init__(self, root: Path, ignored: Path) -> None:
        self.files: dict[str, str] = {}
        self.problems: dict[str, str] = {}
        self.base = root if root.is_dir() else root.parent
        self._folders: dict[str, str] = {}
        if root.is_dir():
            waiting = [""]
            while waiting:
                waiting += self._list(waiting.pop(), str(ignored))
        elif stamp := self._stamp(root.name):
            self.files[root.name] = stamp
        else:
            self._folders[root.name] = ""  # it is gone, and may come back
        self._rounds = [deque(self._folders.items()), deque(self.files.items())]

    def outdated(self) -> bool:
        """Look at a bounded number of folders and files, going on from the last call.

        A folder's own stamp shows a file that was added, deleted or saved by renaming.
        """
        for entries in self._rounds:
            for _ in range(min(len(entries), _CHECKS_PER_SEARCH)):
                name, stamp = entries[0]
                if self._stamp(name) != stamp:
                    return True
                entries.rotate(-1)
        return False

    def changed(self, stamps: dict[str, str]) -> set[str]:
        """The files that no longer have these stamps."""
        return {source for source, stamp in stamps.items() if self._stamp(source) != stamp}

    def size(self, source: str) -> int:
        return int(self.files[source].partition(" ")[0])

    def _stamp(self, name: str) -> str:
        try:
            return _stamp(os.stat(f"{self.base}/{name}"))
        except OSError:
            return ""

    def _list(self, folder: str, ignored: str) -> list[str]:
        """Note the files of one folder, and return its subfolders."""
        self._folders[folder] = self._stamp(folder)
        try:
            entries = list(os.scandir(self.base / folder))
        except OSError as error:
            self.problems[folder] = f"{(self.base / folder).name} cannot be read: {error.strerror}."
            return []
        subfolders = []
        for entry in entries:
            if _hidden(entry.name) or entry.path == ignored:
                continue
            source = folder + entry.name
            try:
                source.encode()
                status = entry.stat()
            except (OSError, UnicodeError) as error:
                cause = error.strerror if isinstance(error, OSError) else "its name is not Unicode"
                self.problems[source] = f"{entry.name} cannot be read: {cause}."
                continue
            if _flagged_hidden(status):
                continue
            if entry.is_symlink() and not self._holds(Path(entry.path).resolve()):
                self.problems[source] = f"{entry.name} links to something outside or hidden."
            elif entry.is_dir(follow_symlinks=False):
                subfolders.append(source + "/")
            elif stat.S_ISREG(status.st_mode) and not entry.is_symlink():
                # What a link inside the folder leads to is read under its own name, which is the
                # one that `allow` knows.
                self.files[source] = _stamp(status)
        return subfolders

    def _holds(self, path: Path) -> bool:
        inside = path.is_relative_to(self.base)
        return inside and not any(map(_hidden, path.relative_to(self.base).parts))


def _stamp(status: os.stat_result) -> str:
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def _hidden(name: str) -> bool:
    return name.startswith((".", "~$")) or name in ("__MACOSX", "Thumbs.db", "desktop.ini")


def _flagged_hidden(status: os.stat_result) -> bool:
    return bool(
        getattr(status, "st_file_attributes", 0) & _WINDOWS_HIDDEN
        or getattr(status, "st_flags", 0) & _MAC_HIDDEN
    )
