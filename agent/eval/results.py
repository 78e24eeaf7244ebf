"""Results, and the files that keep them."""

import shutil
from collections.abc import Callable, Container, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, Literal

import msgspec

from ..errors import BadInput
from ..reply import Call, Citation

RESULTS = "results.jsonl"
Outcome = Literal["passed", "failed", "error"]


class Verdict(msgspec.Struct, omit_defaults=True):
    """What one check found. `cost_usd` is the judge's."""

    check: str
    value: str
    passed: bool
    reason: str = ""
    cost_usd: float | None = None


class Result(msgspec.Struct, kw_only=True):
    """One case on one model. With an `error`, `passed` is None: the answer was never judged."""

    id: str
    model: str
    passed: bool | None = None
    question: str
    text: str = ""
    error: str | None = None
    checks: list[Verdict] = []
    citations: list[Citation] = []
    tool_calls: list[Call] = []
    answered_by: str = ""
    latency_ms: float | None = None
    first_token_ms: float | None = None
    tokens_in: int | None = None
    tokens_out: int | None = None
    cost_usd: float | None = None
    fingerprint: str

    @property
    def outcome(self) -> Outcome:
        return "error" if self.passed is None else "passed" if self.passed else "failed"

    @property
    def reason(self) -> str:
        """Why it did not pass."""
        return self.error or " · ".join(each.reason for each in self.checks if not each.passed)


_decode = msgspec.json.Decoder(Result).decode


def _lines(path: Path) -> Iterator[tuple[bytes, Result | None]]:
    """Each line with its result, or with None if it holds none, as after a kill in mid-write."""
    if not path.exists():
        return
    with path.open("rb") as file:
        for line in file:
            result = None
            with suppress(msgspec.DecodeError, UnicodeError):
                result = _decode(line)
            yield line.rstrip() + b"\n", result


def read_results(path: Path) -> Iterator[Result]:
    return (result for _, result in _lines(path) if result)


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Write a file that takes the place of `path` only once it is whole."""
    draft = path.with_name(f".{path.name}.part")
    try:
        with draft.open("wb") as file:
            yield file
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def claimed(folder: Path) -> Iterator[None]:
    from filelock import FileLock, Timeout

    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(folder / ".lock").acquire(blocking=False)
    except Timeout:
        raise BadInput(f"Another evaluation is writing to {folder}.") from None
    except OSError as error:
        raise BadInput(f"Results cannot be written to {folder}: {error.strerror}.") from error
    with lock:
        yield


class Journal:
    """`results.jsonl`, which holds one line for each fingerprint that the run wants.

    Other results were paid for too: they wait in `earlier.jsonl` for a run that wants them.
    """

    def __init__(self, folder: Path, wanted: Container[str]) -> None:
        self.path = folder / RESULTS
        self._offsets: dict[str, int] = {}
        earlier = folder / "earlier.jsonl"
        set_aside = {result.fingerprint for result in read_results(earlier)}
        with replacing(self.path) as kept, replacing(earlier) as aside:
            if earlier.exists():
                with earlier.open("rb") as old:
                    shutil.copyfileobj(old, aside)
            for path in (self.path, earlier):
                for line, result in _lines(path):
                    if result and (result.passed is None or result.fingerprint in self):
                        continue
                    if result and result.fingerprint in wanted:
                        self._write(kept, result.fingerprint, line)
                    elif path == self.path and not (result and result.fingerprint in set_aside):
                        aside.write(line)
        if not earlier.stat().st_size:
            earlier.unlink()

    def __contains__(self, fingerprint: str) -> bool:
        return fingerprint in self._offsets

    def __len__(self) -> int:
        return len(self._offsets)

    @contextmanager
    def adding(self) -> Iterator[Callable[[Result], None]]:
        """A function that puts a result in the file at once."""
        with self.path.open("ab") as file:

            def add(result: Result) -> None:
                self._write(file, result.fingerprint, msgspec.json.encode(result) + b"\n")
                file.flush()

            yield add

    def close_in_order(self, fingerprints: Iterable[str]) -> None:
        with replacing(self.path) as ordered, self.path.open("rb") as file:
            for fingerprint in fingerprints:
                file.seek(self._offsets[fingerprint])
                ordered.write(file.readline())

    def _write(self, file: BinaryIO, fingerprint: str, line: bytes) -> None:
        self._offsets[fingerprint] = file.tell()
        file.write(line)
