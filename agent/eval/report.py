"""The HTML report: one file, with no script and nothing to fetch."""

import math
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .results import Result, replacing
from .summary import Baseline, dollars, duration, percent, percentile, side_by_side

if TYPE_CHECKING:
    from .evaluation import Evaluation

BARS = 40
_GROUPS = {"failed": "Failed", "error": "Errors", "passed": "Passed"}


def write_report(evaluation: Evaluation, title: str, baseline: Baseline | None) -> None:
    """Results pass from their file to the page one case at a time, however many there are."""
    import jinja2

    def cases() -> Iterator[list[Result]]:
        return (list(results) for _, results in groupby(evaluation.results(), lambda r: r.id))

    def changed(change: str) -> Iterator[list[Result]]:
        return (each for each in cases() if baseline and change in map(baseline.change, each))

    summaries = evaluation.summaries
    plots = [
        _plot("Latency", [each.latencies_ms for each in summaries], duration),
        _plot("Time to first token", [each.first_tokens_ms for each in summaries], duration),
        _plot("Cost per case", [each.costs_usd for each in summaries], dollars),
    ]
    pages = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    pages.filters.update(duration=duration, dollars=dollars, percent=percent)
    page = pages.from_string(Path(__file__).with_name("report.html").read_text("utf-8")).generate(
        title=title,
        date=time.strftime("%Y-%m-%d %H:%M %Z"),
        evaluation=evaluation,
        summaries=summaries,
        figures=side_by_side(summaries),
        plots=[plot for plot in plots if plot],
        baseline=baseline,
        changed=changed,
        groups=_GROUPS,
        sizes=Counter(map(_worst, cases())),
        cases_in=lambda group: (each for each in cases() if _worst(each) == group),
    )
    with replacing(evaluation.report) as file:
        file.writelines(piece.encode(errors="replace") for piece in page)


def _worst(results: Sequence[Result]) -> str:
    return min((each.outcome for each in results), key=list(_GROUPS).index)


def _plot(
    title: str, series: Sequence[Sequence[float]], worded: Callable[[float | None], str]
) -> dict[str, Any] | None:
    """A histogram for each model, on one axis. The last bar also holds what lies beyond it."""
    if (most := max(percentile(values, 99) or 0 for values in series)) <= 0:
        return None
    unit = 10 ** math.floor(math.log10(most))
    end = next(step * unit for step in (1.2, 1.6, 2, 3, 4, 6, 8, 10, 12) if step * unit > most)
    rows = []
    for values in series:
        counts = Counter(min(int(value / end * BARS), BARS - 1) for value in values)
        bars = [(counts[at], worded(at * end / BARS)) for at in range(BARS)]
        middle, high = (worded(percentile(values, rank)) for rank in (50, 95))
        rows.append(
            {"bars": bars, "most": max(counts.values(), default=0), "p50": middle, "p95": high}
        )
    beyond = any(value > end for values in series for value in values)
    return {
        "title": title,
        "rows": rows,
        "axis": ["0", worded(end / 2), worded(end) + "+" * beyond],
    }
