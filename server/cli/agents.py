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
QUOTE_NOTICE = (
    "No model is named, so answers are sentences quoted from the documents. "
    "Name one with --model, such as --model anthropic:claude-haiku-4-5."
)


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


def load_agent(model: str | None, docs: str | None, source: str | None) -> "Agent":
    """The agent with its documents indexed. Notices go to stderr."""
    from ...agent import Agent, Documents
    from ...providers import Quote

    changes: dict[str, Any] = {"model": model} if model else {}
    if docs is not None:
        changes["documents"] = Documents(docs)
    origin = origin_of(model, docs, source)
    agent = _agent_in(origin).replace(**changes) if origin else Agent(**changes)
    if isinstance(agent.provider_for(), Quote):
        click.echo(QUOTE_NOTICE, err=True)
    if isinstance(agent.documents, Documents):
        agent.documents.refresh(_show_progress)
    return agent


def _is_file(source: str) -> bool:
    return not all(part.isidentifier() for part in source.split(".")) or source.endswith(".py")


def _agent_in(origin: str) -> "Agent":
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


def _show_progress(done: int, total: int) -> None:
    if sys.stderr.isatty():
        line = f"Indexing the documents: {done:,} of {total:,}" if done < total else ""
        click.echo(f"\r\x1b[K{line}", err=True, nl=False)
    elif done == total or done * 10 // total > (done - 1) * 10 // total:
        click.echo(f"Indexing the documents: {done:,} of {total:,}", err=True)
