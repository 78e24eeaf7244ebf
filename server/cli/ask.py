"""`ontoken ask`."""

import select
import sys
from contextlib import redirect_stdout, suppress
from typing import Any

import click

from .agents import agent_option, docs_option, load_agent, model_option, option

INTERRUPTED = 130
STDIN_WAIT_SECONDS = 1


@click.command()
@click.argument("words", metavar="[QUESTION]", nargs=-1)
@model_option
@docs_option
@agent_option
@option("--json", "as_json", is_flag=True, help="Print the Reply as JSON.")
def ask(
    words: tuple[str, ...], model: str | None, docs: str | None, source: str | None, as_json: bool
) -> None:
    """Answer a question, or with none, hold a conversation.

    Text piped in is the question, or is added to it. Give - to wait for a slow pipe.
    """
    from .terminal import Terminal

    stdout: Any = sys.stdout
    stdout.reconfigure(errors="replace")
    try:
        question = _question(words) if words or not sys.stdin.isatty() else None
        with redirect_stdout(sys.stderr):  # What the user's own code prints is not the answer.
            terminal = Terminal(load_agent(model, docs, source), stdout, as_json)
            terminal.converse() if question is None else terminal.answer(question)
    except KeyboardInterrupt:
        click.echo("Stopped.", err=True)
        sys.exit(INTERRUPTED)


def _question(words: tuple[str, ...]) -> str:
    from ...agent import BadInput

    typed = " ".join(word for word in words if word != "-")
    piped = _read_stdin() if not words or "-" in words or _is_piped_in() else ""
    if not (typed.strip() or piped):
        raise BadInput("The question is empty: give it as an argument or on stdin.")
    return "\n\n".join(filter(None, [typed, piped]))


def _is_piped_in() -> bool:
    """A script often inherits a pipe that nobody will ever write to or close."""
    if sys.stdin.isatty():
        return False
    with suppress(OSError):  # Windows cannot watch a pipe.
        if not select.select([sys.stdin], [], [], STDIN_WAIT_SECONDS)[0]:
            click.echo("Nothing came on stdin, so it is left out. Give - to wait for it.", err=True)
            return False
    return True


def _read_stdin() -> str:
    from ...agent import BadInput
    from ...agent.agent import MESSAGE_LENGTH

    stdin: Any = sys.stdin
    stdin.reconfigure(encoding="utf-8-sig", errors="strict", newline=None)
    try:
        text = stdin.read(MESSAGE_LENGTH + 1)
    except UnicodeDecodeError:
        raise BadInput("The text on stdin is not UTF-8: save or convert it to that.") from None
    # Trimming must not bring a text that was cut off back under the agent's limit.
    return text if len(text) > MESSAGE_LENGTH else text.strip()
