"""Turns in a terminal. The answer goes to stdout, and everything about it to stderr."""

import sys
from contextlib import redirect_stdout, suppress
from importlib import import_module
from typing import TextIO

import click

from ...agent import Agent, AgentError, Call, Event, Reply
from ...agent.events import GraphTopology, InteractionLogged, NodeStarted
from ...agent.printing import TokenPrinter, printable
from ...providers import ProviderError
from ..wire import to_json

CUT_SHORT = {
    "length": "The answer was cut short at the model's limit of tokens.",
    "content_filter": "The answer was cut short by the provider's content filter.",
}
DOUBTS = {"unsupported": "does not bear this out", "unknown_source": "no such source was given"}


def _note(text: str, dim: bool = True) -> None:
    click.secho(printable(text), err=True, dim=dim)


def _source_lines(reply: Reply) -> list[str]:
    """One line for each source. A doubt about any use of it outweighs the other uses."""
    lines = {}
    for each in sorted(reply.citations, key=lambda each: (each.number, each.status in DOUBTS)):
        place = ", ".join(filter(None, [each.source, each.location]))
        doubt = f"({DOUBTS[each.status]})" if each.status in DOUBTS else ""
        lines[each.number] = " ".join(f"[{each.number}] {place} {doubt}".split())
    return list(lines.values())


class Terminal:
    """One conversation with an agent."""

    def __init__(self, agent: Agent, stdout: TextIO, as_json: bool) -> None:
        self._agent, self._stdout, self._as_json = agent, stdout, as_json
        self._printer = TokenPrinter(stdout)
        self._turn_id = ""
        self._conversation_id: str | None = None

    def answer(self, question: str) -> None:
        try:
            reply = self._agent.ask(
                question,
                conversation_id=self._conversation_id,
                on_token=None if self._as_json else self._printer,
                on_event=self._on_event,
                approve=self._approve,
            )
        finally:
            self._printer.end()
        if self._as_json:
            return
        if lines := _source_lines(reply):
            _note("\n".join(["", "Sources:", *lines]), dim=False)
        if reply.finish_reason in CUT_SHORT:
            _note(CUT_SHORT[reply.finish_reason], dim=False)

    def converse(self) -> None:
        with suppress(ImportError):
            import_module("readline")  # It gives `input` line editing and history.
        _note(f"Ask {self._agent.name} a question. Ctrl-C stops an answer, and Ctrl-D leaves.")
        while (question := self._prompt("> ")) not in (None, "exit", "quit"):
            try:
                if question:
                    self.answer(question)
            except KeyboardInterrupt:
                _note("Stopped.", dim=False)
            except (AgentError, ProviderError) as error:
                _note(f"Error: {error}", dim=False)
            _note("")

    def _on_event(self, event: Event) -> None:
        match event:
            case GraphTopology():
                self._turn_id, self._conversation_id = event.turn_id, event.conversation_id
            case NodeStarted() if event.node != "verify":  # That one is over before it is read.
                self._printer.keep()
                if event.node == "generate":
                    self._note_failed_calls()
                _note(f"{event.label}...")
            case InteractionLogged() if self._as_json:
                click.echo(to_json(self._agent.reply(event.turn_id)), self._stdout)

    def _note_failed_calls(self) -> None:
        for round in self._agent.turn(self._turn_id).rounds[-1:]:
            for use in round.uses:
                if use.call.status == "failed":
                    _note(f"{use.call.name}: {use.result}", dim=False)
                elif use.call.status == "unknown":
                    _note(f"{use.call.name} timed out, and may still take effect.", dim=False)

    def _approve(self, call: Call) -> bool:
        self._printer.keep()
        # repr shows the invisible characters that could disguise what is being approved.
        arguments = ", ".join(f"{name}={value!r}" for name, value in call.arguments.items())
        _note(f"{call.label}: {call.name}({arguments})", dim=False)
        if not sys.stdin.isatty():
            _note("Declined: this needs approval, and stdin is not a terminal.", dim=False)
            return False
        with suppress(ImportError):
            import termios

            termios.tcflush(sys.stdin, termios.TCIFLUSH)  # What was typed ahead is no approval.
        return (self._prompt("Approve? [y/N] ") or "").lower() in ("y", "yes")

    def _prompt(self, prompt: str) -> str | None:
        """A line from the user, or None at Ctrl-D. Line editing needs the real stdout."""
        with redirect_stdout(self._stdout if self._stdout.isatty() else sys.stderr):
            try:
                return input(prompt).strip()
            except EOFError:
                print()
                return None
