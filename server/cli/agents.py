"""The options that choose an agent, which `serve`, `ask` and `eval` share."""

import importlib
import importlib.util
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from ...agent import Agent

DEMO = "ontoken.agent.demo"


def option(name: str, *names: str, **details: Any) -> Callable[[Any], Any]:
    """An option that can also be given as its `ONTOKEN_…` variable."""
    variable = "ONTOKEN_" + name.removeprefix("--").replace("-", "_").upper()
    return click.option(name, *names, envvar=variable, show_envvar=True, **details)


model_option = option("--model", help="provider:model. A comma-separated list is a fallback chain.")
docs_option = option("--docs", metavar="PATH", help="A folder of documents to answer from.")
agent_option = option(
    "--agent", "source", metavar="FILE.py", help="A file, or a module, that defines `agent`."
)


def origin_of(model: str | None, docs: str | None, source: str | None) -> str:
    """The file or module that defines the agent, or "" if the options alone do."""
    if source is None:
        return "" if model or docs else DEMO
    return str(Path(source).expanduser().resolve()) if _is_file(source) else source


def load_agent(
    model: str | None, docs: str | None, source: str | None, *, quiet: bool = False
) -> Agent:
    """The agent with its documents indexed. Notices go to stderr."""
    from ...agent import Agent, Documents
    from ...providers import Quote

    changes: dict[str, Any] = {"model": model} if model else {}
    origin = origin_of(model, docs, source)
    base = _agent_in(origin) if origin else None
    if docs is not None:
        own = base and base.documents
        changes["documents"] = own.over(docs) if isinstance(own, Documents) else Documents(docs)
    agent = base.replace(**changes) if base else Agent(**changes)
    if isinstance(agent.provider_for(), Quote) and not quiet:
        click.echo(Quote.NOTICE, err=True)
        if origin == DEMO:
            click.echo(f"This is the demo. To keep it with --model, add --agent {DEMO}.", err=True)
    if isinstance(agent.documents, Documents):
        agent.documents.refresh(_progress_line())
    return agent


def _is_file(source: str) -> bool:
    return not all(part.isidentifier() for part in source.split(".")) or source.endswith(".py")


def _agent_in(origin: str) -> Agent:
    from ...agent import Agent, BadInput

    if _is_file(origin):
        name = "ontoken_user_agent"
        spec = importlib.util.spec_from_file_location(name, origin)
        if not (spec and spec.loader and Path(origin).is_file()):
            raise BadInput(f"There is no Python file {origin}.")
        sys.path.insert(0, str(Path(origin).parent))  # As `python FILE.py` does.
        module = sys.modules[name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
    else:
        try:
            module = importlib.import_module(origin)
        except ModuleNotFoundError as error:
            if not f"{origin}.".startswith(f"{error.name}."):
                raise
            raise BadInput(f"There is no module {origin}: name a file, like agent.py.") from None
    if not isinstance(agent := getattr(module, "agent", None), Agent):
        raise BadInput(f"{origin} must define `agent = Agent(...)`.")
    return agent


def _progress_line() -> Callable[[int, int], None]:
    tenths = None

    def show(done: int, total: int) -> None:
        nonlocal tenths
        line = f"Indexing the documents: {100 * done // total}%"
        if sys.stderr.isatty():
            click.echo(f"\r\x1b[K{line if done < total else ''}", err=True, nl=False)
        elif tenths != (tenths := 10 * done // total):
            click.echo(line, err=True)

    return show
