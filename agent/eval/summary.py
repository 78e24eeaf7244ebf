"""What a model's results add up to."""

import math
from array import array
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import NormalDist

from ..errors import BadInput
from .results import RESULTS, Outcome, Result, read_results

_Z = NormalDist().inv_cdf(0.975)
_CHANGES = {("passed", "failed"): "broken", ("failed", "passed"): "fixed"}


class Baseline:
    """An earlier run's outcomes. A model is compared with itself, or else with the first there."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._models: dict[str, dict[tuple[str, str], Outcome]] = {}
        for each in read_results(path / RESULTS if path.is_dir() else path):
            self._models.setdefault(each.model, {})[each.id, each.question] = each.outcome
        if not self._models:
            raise BadInput(f"The baseline {path} holds no results: name an earlier run's folder.")

    def model_for(self, model: str) -> str:
        return model if model in self._models else next(iter(self._models))

    def change(self, result: Result) -> str:
        """One of broken, fixed and new, or nothing. An error on either side is no change."""
        before = self._models[self.model_for(result.model)].get((result.id, result.question))
        return _CHANGES.get((before, result.outcome), "") if before else "new"


def _numbers() -> array[float]:
    return array("d")


@dataclass
class Summary:
    """One model's counts. Errors are in neither the pass rate nor the timings."""

    model: str
    passed: int = 0
    failed: int = 0
    errors: int = 0
    unchecked: int = 0
    cost_usd: float | None = None
    judge_cost_usd: float | None = None
    first_error: str = ""
    changes: Counter[str] = field(default_factory=Counter)
    latencies_ms: array[float] = field(default_factory=_numbers, repr=False)
    first_tokens_ms: array[float] = field(default_factory=_numbers, repr=False)
    costs_usd: array[float] = field(default_factory=_numbers, repr=False)

    def add(self, result: Result, baseline: Baseline | None) -> None:
        if baseline and (change := baseline.change(result)):
            self.changes[change] += 1
        if result.cost_usd is not None:
            self.cost_usd = (self.cost_usd or 0) + result.cost_usd
        for verdict in result.checks:
            if verdict.cost_usd is not None:
                self.judge_cost_usd = (self.judge_cost_usd or 0) + verdict.cost_usd
        if result.passed is None:
            self.errors += 1
            self.first_error = self.first_error or result.reason
            return
        self.passed += result.passed
        self.failed += not result.passed
        self.unchecked += not result.checks
        for values, value in (
            (self.latencies_ms, result.latency_ms),
            (self.first_tokens_ms, result.first_token_ms),
            (self.costs_usd, result.cost_usd),
        ):
            if value is not None:
                values.append(value)

    @property
    def total(self) -> int:
        return self.passed + self.failed + self.errors

    @property
    def pass_rate(self) -> float | None:
        return self.passed / graded if (graded := self.passed + self.failed) else None

    @property
    def interval(self) -> tuple[float, float] | None:
        """Wilson's 95% interval of the pass rate, which holds for few cases and near 0 or 1."""
        if not (graded := self.passed + self.failed):
            return None
        middle = (self.passed + _Z**2 / 2) / (graded + _Z**2)
        reach = _Z * math.sqrt(self.passed * self.failed / graded + _Z**2 / 4) / (graded + _Z**2)
        return max(middle - reach, 0), min(middle + reach, 1)

    def shortfalls(self, min_pass_rate: float | None, max_ttft_ms: float | None) -> list[str]:
        """Why this model fails the run. An error may hide a wrong answer, so it is no pass."""
        if self.pass_rate is None:
            return [f"No case could be run on {self.model}."]
        found = []
        if min_pass_rate is not None and self.passed / self.total < min_pass_rate:
            found.append(
                f"{self.model} passed {self.passed:,} of {self.total:,} cases, under the minimum "
                f"of {min_pass_rate * 100:g}%." + " Errors count against it." * bool(self.errors)
            )
        p95 = percentile(self.first_tokens_ms, 95)
        if max_ttft_ms is not None and (p95 is None or p95 > max_ttft_ms):
            found.append(
                f"{self.model} has a p95 first token of {duration(p95)}, not within the limit of "
                f"{duration(max_ttft_ms)}."
            )
        return found

    def figures(self) -> dict[str, str]:
        """The figures that were measured, worded once for the terminal and the report."""
        figures = {"Pass rate": percent(self.pass_rate)}
        figures["95% interval"] = " to ".join(map(percent, self.interval or [None]))
        figures |= {"Passed": f"{self.passed:,}", "Failed": f"{self.failed:,}"}
        figures["Errors"] = f"{self.errors:,}"
        for name, times in (("Latency", self.latencies_ms), ("First token", self.first_tokens_ms)):
            for rank in (50, 95) if times else ():
                figures[f"{name} p{rank}"] = duration(percentile(times, rank))
        figures["Cost"] = dollars(self.cost_usd)
        if self.judge_cost_usd is not None:
            figures["Judge's cost"] = dollars(self.judge_cost_usd)
        return figures


def side_by_side(summaries: Sequence[Summary]) -> dict[str, list[str]]:
    """Each figure that any model has, for every model."""
    columns = [summary.figures() for summary in summaries]
    names = [name for column in sorted(columns, key=len, reverse=True) for name in column]
    return {name: [column.get(name, "n/a") for column in columns] for name in names}


def percentile(values: Sequence[float], rank: int) -> float | None:
    """By nearest rank, so it is always a value that was measured."""
    return sorted(values)[math.ceil(len(values) * rank / 100) - 1] if values else None


def percent(share: float | None) -> str:
    if share is None:
        return "n/a"
    return f"{min(max(share, 0.001), 0.999):.1%}" if 1e-9 < share < 1 - 1e-9 else f"{share:.0%}"


def duration(ms: float | None) -> str:
    if ms is None:
        return "n/a"
    return f"{ms:.3g} ms" if ms < 999.5 else f"{round(ms / 1000, 2):g} s"


def dollars(amount: float | None) -> str:
    if amount is None:
        return "unknown"
    places = max(2, 1 - math.floor(math.log10(amount))) if amount > 0 else 0
    return f"${amount:,.{places}f}"
