"""The stored record of a turn, and the changes that it can go through."""

import secrets
from collections.abc import Callable
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from ..providers import Source
from .errors import Interrupted, failure_of
from .events import ENDING_LENGTH
from .reply import Call, CallStatus, Failure, Reply, Status

# More events than a dead worker can have sent since its last save, so ids never repeat.
UNSAVED_EVENTS = 10**8

DECLINED = "Not run: the user did not approve this call."
NOT_RUN = "Not run: the turn ended first."
OUTCOME_UNKNOWN = (
    "Outcome unknown: the call was cut off and may or may not have taken effect. "
    "Tell the user, and do not simply repeat it."
)

Scrub = Callable[[str], str]


def new_id(prefix: str) -> str:
    return f"{prefix}_{secrets.token_hex(12)}"


class ToolUse(Struct, omit_defaults=True):
    """A call with its result. A result that can be cited has a `number`."""

    call: Call
    result: str = ""
    number: int = 0

    def settle(self, status: CallStatus, result: str) -> None:
        self.call.status, self.result = status, result

    def as_source(self) -> Source:
        return Source(self.number, self.call.name, self.result)


class Round(Struct, omit_defaults=True):
    """A model call that asked for tools. Its words are the reply's text up to `text_end`.

    A vendor takes `echo` back only under the prompt that it came from, which `fit` identifies.
    """

    text_end: int
    uses: list[ToolUse]
    echo: dict[str, Any] | None = None
    fit: tuple[int, int] = (0, 0)


class Turn(Struct, omit_defaults=True):
    """`owner` may reach the turn; `user` is the name that tools and filters are given."""

    reply: Reply
    owner: str | None = None
    user: str | None = None
    instructions: str = ""
    route: str = ""
    passages: list[Source] = []
    rounds: list[Round] = []

    @property
    def uses(self) -> list[ToolUse]:
        return [use for round in self.rounds for use in round.uses]

    @property
    def has_pending_calls(self) -> bool:
        return any(use.call.status == "pending" for use in self.uses)

    @property
    def sources(self) -> list[Source]:
        return self.passages + [use.as_source() for use in self.uses if use.number]

    def view(self) -> Reply:
        calls = [replace(use.call) for use in self.uses]
        waiting = self.reply.status == "paused"
        pending = [call for call in calls if waiting and call.status == "pending"]
        return replace(self.reply, tool_calls=calls, pending=pending)

    def end(self, status: Status, error: Failure | None = None) -> None:
        """Close a run. Unless it is a pause, every call is left with a result."""
        reply = self.reply
        unrun = DECLINED if reply.status == "paused" else NOT_RUN
        reply.status, reply.error = status, error
        reply.last_event_id += ENDING_LENGTH
        if status == "paused":
            reply.finish_reason = "tool_calls"
            return
        if status != "completed":
            reply.finish_reason = "stopped" if status == "stopped" else None
        for round in self.rounds:
            round.echo = None if status == "completed" else round.echo
        for use in self.uses:
            if use.call.status == "pending":
                use.settle("declined", unrun)
            elif use.call.status == "running":
                use.settle("unknown", OUTCOME_UNKNOWN)

    def abandon(self) -> None:
        """Fail a turn whose worker is gone."""
        self.reply.last_event_id += UNSAVED_EVENTS
        self.end("failed", failure_of(Interrupted()))

    def again(self) -> Turn:
        """A new turn for the same message, which keeps what the tools did."""
        old = self.reply
        reply = Reply(new_id("turn"), old.conversation_id, message=old.message)
        if not self.rounds:
            return Turn(reply, self.owner, self.user)
        reply.text = old.text[: self.rounds[-1].text_end]
        return replace(self, reply=reply)


def scrubbed(value: Any, scrub: Scrub) -> Any:
    """A copy of JSON data with `scrub` applied to its text, and to numbers read as text."""
    match value:
        case dict():
            return {scrub(key): scrubbed(item, scrub) for key, item in value.items()}
        case list():
            return [scrubbed(item, scrub) for item in value]
        case str() | int() | float() if (clean := scrub(str(value))) != str(value):
            return clean
    return value


def scrubbed_turn(turn: Turn, scrub: Scrub) -> Turn:
    """The turn as it may be shown and stored. A call awaiting approval keeps its arguments."""

    def clean_use(use: ToolUse) -> ToolUse:
        call = use.call
        if call.status != "pending":
            call = replace(call, arguments=scrubbed(call.arguments, scrub))
        return ToolUse(call, scrub(use.result), use.number)

    def clean_round(round: Round) -> Round:
        # An echo is signed, so it is kept whole or not at all.
        echo = round.echo if scrubbed(round.echo, scrub) == round.echo else None
        return replace(round, uses=[clean_use(use) for use in round.uses], echo=echo)

    passages = [
        Source(each.number, scrub(each.source), scrub(each.text), scrub(each.location))
        for each in turn.passages
    ]
    return replace(turn, passages=passages, rounds=[clean_round(each) for each in turn.rounds])
