"""`ontoken eval`: run a file of cases and report."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import click

from .agents import agent_option, docs_option, load_agent, option


class _Model(click.types.StringParamType):
    envvar_list_splitter = ";"  # Commas and spaces belong to a fallback chain.


class _Measure(click.ParamType):
    """A number, perhaps with a unit that scales it."""

    def __init__(self, name: str, units: dict[str, float]) -> None:
        self.name, self._units = name, units

    def convert(
        self, value: Any, param: click.Parameter | None, ctx: click.Context | None
    ) -> float:
        text = str(value).strip()
        unit = next((unit for unit in self._units if text.endswith(unit)), "")
        number = click.FLOAT(text.removesuffix(unit), param, ctx) or 0
        return round(number * self._units.get(unit, 1), 9)


@click.command("eval")
@click.argument("cases")
@option(
    "--model",
    "models",
    type=_Model(),
    multiple=True,
    help="provider:model, or a comma-separated fallback chain. Repeat it to compare models.",
)
@docs_option
@agent_option
@option("--out", metavar="DIR", help="Where results go. A rerun does only what is left to do.")
@option("--concurrency", default=8, show_default=True, help="How many cases run at once.")
@option(
    "--min-pass-rate",
    type=_Measure("rate", {"%": 0.01}),
    help="Exit with 1 if less than this share of all cases passes: 0.9 or 90%.",
)
@option("--baseline", metavar="DIR", help="An earlier run's --out, to show what changed.")
@option("--judge", metavar="MODEL", help="The model that grades rubrics.")
@option(
    "--allow-tool",
    "allow_tools",
    metavar="NAME",
    multiple=True,
    help="Really run this gated tool, which is otherwise declined. Repeatable.",
)
@option("--stream", is_flag=True, help="Stream the answers, to record the time to first token.")
@option(
    "--max-ttft",
    "max_ttft_ms",
    type=_Measure("ms", {"ms": 1, "s": 1000}),
    help="Stream, and exit with 1 if the p95 time to first token is longer: 800, 800ms or 0.8s.",
)
def evaluate(
    cases: str,
    models: tuple[str, ...],
    docs: str | None,
    source: str | None,
    out: str | None,
    **settings: Any,
) -> None:
    """Grade the agent's answers to CASES: a CSV, XLSX, JSON Lines or YAML file."""
    from ...agent.eval import evaluation
    from ...agent.printing import printable

    agent = load_agent(models[0] if models else None, docs, source)
    folder = out or evaluation.new_folder()
    try:
        with _progress_bar() as progress:
            done = evaluation.evaluate(
                agent, cases, out=folder, models=models, progress=progress, **settings
            )
    except KeyboardInterrupt:
        click.echo(f"Stopped. To go on from here, run it again with --out {folder}", err=True)
        sys.exit(130)
    click.echo(printable(str(done)))
    sys.exit(0 if done.ok else 1)


@contextmanager
def _progress_bar() -> Iterator[Callable[[int, int], None]]:
    """A bar in a terminal; in a log, a line for each tenth."""
    bar, shown = None, 0

    def show(done: int, total: int) -> None:
        nonlocal bar, shown
        if sys.stderr.isatty():
            bar = bar or stack.enter_context(
                click.progressbar(length=total, label="Evaluating", show_pos=True, file=sys.stderr)
            )
            bar.update(done - shown)
        elif done * 10 // total > shown * 10 // total:
            click.echo(f"Evaluating: {done:,} of {total:,}", err=True)
        shown = done

    with ExitStack() as stack:
        yield show
