"""`/metrics`. Turns add to a row of numbers, which becomes Prometheus's only when it is scraped."""

import itertools
import mmap
import operator
import os
import secrets
import shutil
import threading
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from flask import Blueprint, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from prometheus_client.metrics_core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)

from ..agent import Reply

_places = itertools.count()


class _Histogram:
    """Its places in the row: a count for each bucket, then the sum, in milliseconds."""

    def __init__(self, *bounds_ms: float) -> None:
        self.bounds = (*bounds_ms, float("inf"))
        self.buckets = [next(_places) for _ in self.bounds]
        self.sum = next(_places)

    def family(self, name: str, help: str, row: Sequence[float]) -> Metric:
        bounds = [*(str(bound / 1000) for bound in self.bounds[:-1]), "+Inf"]
        counts = itertools.accumulate(row[place] for place in self.buckets)
        buckets = list(zip(bounds, counts, strict=True))
        return HistogramMetricFamily(name, help, buckets, row[self.sum] / 1000)


IS_SERVING, OPEN_STREAMS, RUNNING_TURNS = itertools.islice(_places, 3)
FAILOVERS, TOKENS_IN, TOKENS_OUT, COST = itertools.islice(_places, 4)
OUTCOMES = {name: next(_places) for name in ("completed", "paused", "stopped", "failed")}
FIRST_TOKEN = _Histogram(10, 25, 50, 100, 250, 500, 1000, 2500, 5000, 10_000, 30_000)
INTER_TOKEN = _Histogram(1, 5, 10, 25, 50, 100, 250, 500, 1000, 5000)
ROW_BYTES = 8 * next(_places)


class Usage(NamedTuple):
    """What a turn has used so far. A resumed run counts only what it adds."""

    has_spoken: bool
    amounts: tuple[float, ...]

    @classmethod
    def of(cls, reply: Reply) -> Usage:
        failovers = len(reply.metadata.get("abandoned", ()))
        amounts = (failovers, reply.tokens_in or 0, reply.tokens_out or 0, reply.cost_usd or 0)
        return cls(reply.first_token_ms is not None, amounts)


class Metrics:
    """One server's figures. Each of its workers keeps a row in a file that the others can read."""

    def __init__(self) -> None:
        self._row: Any = array("d", bytes(ROW_BYTES))
        self._file: Path | None = None
        self._lock = threading.Lock()

    def share(self, folder: Path) -> None:
        folder.mkdir(mode=0o700, exist_ok=True)
        self._file = folder / f"{os.getpid()}-{secrets.token_hex(4)}"
        self._file.write_bytes(bytes(ROW_BYTES))
        with self._file.open("r+b") as file:
            self._row = memoryview(mmap.mmap(file.fileno(), ROW_BYTES)).cast("d")
        self._row[IS_SERVING] = 1

    def leave(self) -> None:
        """The last worker to go removes the files."""
        self._row[IS_SERVING] = 0
        if self._file and not any(row[IS_SERVING] for row in self._other_rows()):
            shutil.rmtree(self._file.parent, ignore_errors=True)

    def add(self, place: int, amount: float) -> None:
        with self._lock:
            self._row[place] += amount

    def run_began(self, reply: Reply) -> Usage:
        self.add(RUNNING_TURNS, 1)
        return Usage.of(reply)

    def run_ended(self, reply: Reply, before: Usage) -> None:
        row = self._row
        added = map(operator.sub, Usage.of(reply).amounts, before.amounts, strict=True)
        with self._lock:
            row[RUNNING_TURNS] -= 1
            row[OUTCOMES.get(reply.status, OUTCOMES["failed"])] += 1
            for place, amount in zip((FAILOVERS, TOKENS_IN, TOKENS_OUT, COST), added, strict=True):
                row[place] += amount
            if not before.has_spoken and (waited := reply.first_token_ms) is not None:
                row[FIRST_TOKEN.buckets[bisect_left(FIRST_TOKEN.bounds, waited)]] += 1
                row[FIRST_TOKEN.sum] += waited

    def tokens_came(self, moments_ms: list[float]) -> None:
        """Count the gaps in one model call's deltas, with no Python step for each."""
        gaps, counted = sorted(map(operator.sub, moments_ms[1:], moments_ms, strict=False)), 0
        with self._lock:
            self._row[INTER_TOKEN.sum] += moments_ms[-1] - moments_ms[0]
            for place, bound in zip(INTER_TOKEN.buckets, INTER_TOKEN.bounds, strict=True):
                within = bisect_right(gaps, bound)
                self._row[place] += within - counted
                counted = within

    def collect(self) -> Iterator[Metric]:
        row = [sum(column) for column in zip(self._row, *self._other_rows(), strict=True)]
        yield FIRST_TOKEN.family(
            "ontoken_first_token_seconds", "From a turn's start to its first token.", row
        )
        yield INTER_TOKEN.family(
            "ontoken_inter_token_seconds", "Between the deltas of a streamed model call.", row
        )
        yield _labelled("ontoken_turns", "Turns that ended or paused.", "outcome", OUTCOMES, row)
        directions = {"in": TOKENS_IN, "out": TOKENS_OUT}
        yield _labelled("ontoken_tokens", "Tokens reported.", "direction", directions, row)
        yield CounterMetricFamily("ontoken_failovers", "Model attempts given up.", row[FAILOVERS])
        yield CounterMetricFamily("ontoken_cost_usd", "Known cost of model calls.", row[COST])
        yield GaugeMetricFamily("ontoken_open_streams", "Open event streams.", row[OPEN_STREAMS])
        yield GaugeMetricFamily("ontoken_running_turns", "Turns under way.", row[RUNNING_TURNS])

    def _other_rows(self) -> Iterator[Sequence[float]]:
        """A dead worker's counts stand, but it has nothing open."""
        for file in self._file.parent.glob("*") if self._file else ():
            with suppress(FileNotFoundError):
                if file != self._file and len(data := file.read_bytes()) == ROW_BYTES:
                    row = array("d", data)
                    if not _is_running(int(file.name.partition("-")[0])):
                        row[IS_SERVING] = row[OPEN_STREAMS] = row[RUNNING_TURNS] = 0
                    yield row


def _labelled(
    name: str, help: str, label: str, places: dict[str, int], row: Sequence[float]
) -> Metric:
    family = CounterMetricFamily(name, help, labels=[label])
    for value, place in places.items():
        family.add_metric([value], row[place])
    return family


def _is_running(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except OSError:
        return False
    return True


def metrics_routes(metrics: Metrics) -> Blueprint:
    routes = Blueprint("metrics", __name__)

    @routes.get("/metrics")
    def scrape() -> Response:
        return Response(generate_latest(metrics), content_type=CONTENT_TYPE_LATEST)

    return routes
