"""`evaluate`: from cases to reports."""

import hashlib
import os
import secrets
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice, product
from pathlib import Path
from textwrap import shorten

from ...providers import Provider, resolve
from ..agent import Agent
from ..documents import Documents
from ..errors import BadInput
from ..folders import user_folder
from .cases import Case, Cases, read_cases
from .fingerprint import fingerprint
from .junit import write_junit
from .report import write_report
from .results import RESULTS, Journal, Result, claimed, read_results
from .runner import Candidate, run_jobs, short_collections
from .summary import Baseline, Summary, side_by_side

FAILURES_SHOWN = 5
MAX_CONCURRENCY = 1000
Model = Provider | str
Folder = str | os.PathLike[str]


@dataclass
class Evaluation:
    """A finished run. `shortfalls` says why it is not `ok`; `str()` of it is the summary."""

    out: Path
    summaries: list[Summary]
    reused: int
    shortfalls: list[str]
    compared: bool

    @property
    def ok(self) -> bool:
        return not self.shortfalls

    @property
    def report(self) -> Path:
        return self.out / "report.html"

    def results(self) -> Iterator[Result]:
        """Read from disk, in the order of the cases and then of the models."""
        return read_results(self.out / RESULTS)

    @property
    def notes(self) -> list[str]:
        notes = []
        if unchecked := max(each.unchecked for each in self.summaries):
            notes.append(f"Cases with no check, which any finished answer passes: {unchecked:,}.")
        if self.reused:
            notes.append(f"Results reused from an earlier run: {self.reused:,}.")
        return notes

    def __str__(self) -> str:
        rows = {"": [each.model for each in self.summaries], **side_by_side(self.summaries)}
        for change in ("broken", "fixed", "new") if self.compared else ():
            rows[change.capitalize()] = [f"{each.changes[change]:,}" for each in self.summaries]
        widths = [max(map(len, column)) + 3 for column in zip(*rows.values(), strict=True)]
        table = [
            f"{name:<16}" + "".join(map(str.rjust, row, widths, strict=True))
            for name, row in rows.items()
        ]
        errors = [f"First error on {s.model}: {s.first_error}" for s in self.summaries if s.errors]
        failed = islice((each for each in self.results() if each.passed is False), FAILURES_SHOWN)
        failures = [shorten(f"Failed {r.id} on {r.model}: {r.reason}", 160) for r in failed]
        remarks = [*failures, *errors, *self.notes, *self.shortfalls]
        return "\n".join([*table, "", *remarks, f"Report: {self.report}"])


def evaluate(
    agent: Agent,
    cases: Cases,
    *,
    out: Folder | None = None,
    models: Sequence[Model] | Mapping[str, Model] = (),
    concurrency: int = 8,
    judge: Model | None = None,
    allow_tools: Collection[str] = (),
    stream: bool = False,
    baseline: Folder | None = None,
    min_pass_rate: float | None = None,
    max_ttft_ms: float | None = None,
    progress: Callable[[int, int], object] | None = None,
) -> Evaluation:
    """Ask each case of each model in a new conversation, grade it, and write reports to `out`.

    Bad cases or settings raise `BadInput` before any model is called. A case that fails to run is
    a result with an `error`. Results already in `out` are reused if nothing behind them changed.
    `progress(done, total)` is called on the caller's thread; Ctrl-C stops the turns in flight.
    """
    _check_limits(concurrency, min_pass_rate, max_ttft_ms)
    loaded, grader = read_cases(cases), None if judge is None else resolve(judge)
    allowed = sorted([allow_tools] if isinstance(allow_tools, str) else allow_tools)
    _check_fit(agent, loaded, allowed, grader)
    streamed = stream or max_ttft_ms is not None
    candidates = [
        Candidate(name, agent.replace(model=model, store=None), grader, allowed, streamed)
        for name, model in _named(models or [agent.model]).items()
    ]
    before = None if baseline is None else Baseline(Path(baseline).expanduser())
    folder = new_folder() if out is None else Path(out).expanduser()
    file = Path(cases).expanduser() if isinstance(cases, str | os.PathLike) else None
    _prepare_documents(agent, file, folder)
    with claimed(folder), short_collections():
        reused = _run(loaded, candidates, folder, concurrency, progress)
        summaries = {each.name: Summary(each.name) for each in candidates}
        for result in read_results(folder / RESULTS):
            summaries[result.model].add(result, before)
        unmet = [
            s for each in summaries.values() for s in each.shortfalls(min_pass_rate, max_ttft_ms)
        ]
        evaluation = Evaluation(folder, [*summaries.values()], reused, unmet, bool(before))
        write_junit(folder, evaluation.summaries)
        write_report(evaluation, file.name if file else agent.name, before)
    return evaluation


def new_folder() -> Path:
    return user_folder("evaluations") / (time.strftime("%Y-%m-%d-%H%M-") + secrets.token_hex(3))


def _check_limits(concurrency: int, min_pass_rate: float | None, max_ttft_ms: float | None) -> None:
    if not 1 <= concurrency <= MAX_CONCURRENCY:
        raise BadInput(f"The concurrency must be from 1 to {MAX_CONCURRENCY:,}.")
    if min_pass_rate is not None and not 0 <= min_pass_rate <= 1:
        raise BadInput("The minimum pass rate is a share from 0 to 1, such as 0.9 for 90%.")
    if max_ttft_ms is not None and not max_ttft_ms > 0:
        raise BadInput("The limit on the time to first token must be above 0.")


def _check_fit(agent: Agent, cases: list[Case], allowed: list[str], judge: Provider | None) -> None:
    def require_tool(name: str, place: str) -> None:
        if name not in agent.toolbox:
            known = ", ".join(agent.toolbox) or "none"
            raise BadInput(f'{place}: the agent has no tool "{name}". Its tools: {known}.')

    for name in allowed:
        require_tool(name, "Allowed tools")
    for case in cases:
        for check in case.checks:
            if check.name.startswith("tool_"):
                require_tool(check.value, case.place)
            elif check.name == "rubric" and judge is None:
                raise BadInput(f"{case.place}: a rubric needs a model to grade it; name a judge.")


def _named(models: Sequence[Model] | Mapping[str, Model]) -> Mapping[str, Model]:
    if isinstance(models, Mapping):
        return models
    named: dict[str, Model] = {}
    for model in [models] if isinstance(models, str) else models:
        name = model if isinstance(model, str) else getattr(model, "model", type(model).__name__)
        if str(name) in named:
            raise BadInput(f"Two of the models are named {name}.")
        named[str(name)] = model
    return named


def _prepare_documents(agent: Agent, *with_answers: Path | None) -> None:
    if not isinstance(documents := agent.documents, Documents):
        return
    for path in filter(None, with_answers):
        if path.resolve().is_relative_to(documents.path):
            parts = path.resolve().relative_to(documents.path).parts
            if not any(part.startswith(".") for part in parts):
                raise BadInput(
                    f"{path} is among the documents, where the agent could find the expected "
                    f"answers. Keep cases and results outside {documents.path}."
                )
    documents.refresh()  # Now, so that indexing is no part of any case's latency.


def _fingerprints(cases: list[Case], candidates: list[Candidate]) -> Iterator[str]:
    """One for each case and model, which changes with anything that the result rests on."""
    agents = [fingerprint([c.name, c.agent, c.allowed_tools, c.stream]) for c in candidates]
    judge = fingerprint(candidates[0].judge)
    functions = {id(check.function): check.function for case in cases for check in case.checks}
    code = {key: fingerprint(function) for key, function in functions.items()}
    for case, agent in product(cases, agents):
        checks = [
            (check.name, check.value, judge if check.name == "rubric" else code[id(check.function)])
            for check in case.checks
        ]
        parts = (agent, case.id, case.question, case.user, sorted(checks))
        yield hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


def _run(
    cases: list[Case],
    candidates: list[Candidate],
    folder: Path,
    concurrency: int,
    progress: Callable[[int, int], object] | None,
) -> int:
    """Complete the results in `folder`, and return how many were there already."""
    wanted = dict.fromkeys(_fingerprints(cases, candidates))
    journal = Journal(folder, wanted)
    reused = len(journal)
    jobs = (
        (candidate, case, key)
        for (case, candidate), key in zip(product(cases, candidates), wanted, strict=True)
        if key not in journal
    )

    def report() -> None:
        if progress:
            progress(len(journal), len(wanted))

    report()
    with journal.adding() as keep:
        run_jobs(jobs, candidates, min(concurrency, len(wanted) - reused), keep, report)
    journal.close_in_order(wanted)
    return reused
