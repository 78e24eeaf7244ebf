"""What a turn gives back."""

from typing import Any, Literal

from msgspec import Struct

from ..providers import FinishReason

Status = Literal["running", "completed", "paused", "stopped", "failed"]
CallStatus = Literal["pending", "running", "done", "failed", "declined", "unknown"]


class Citation(Struct):
    """One use of `[number]`: the sentence that makes it, and the words that bear it out.

    `start` and `end` place the marker in the reply's text, in code points.
    """

    number: int
    source: str
    quote: str
    status: Literal["supported", "unsupported", "unknown_source"]
    location: str = ""
    start: int = 0
    end: int = 0


class Call(Struct):
    """A tool call. Its `id` is our own, since vendors' ids can be empty or repeat."""

    id: str
    name: str
    arguments: dict[str, Any]
    label: str
    status: CallStatus = "pending"


class Step(Struct):
    """A finished step of a turn, as it was narrated."""

    node: str
    label: str
    elapsed_ms: float
    call_id: str | None = None


class Failure(Struct):
    code: str
    message: str
    retryable: bool


class Reply(Struct):
    """A turn's outcome, or as much of it as there is so far."""

    turn_id: str
    conversation_id: str
    status: Status = "running"
    text: str = ""
    finish_reason: FinishReason | None = None
    citations: list[Citation] = []
    follow_ups: list[str] = []
    pending: list[Call] = []
    tokens_in: int | None = None
    tokens_out: int | None = None
    cost_usd: float | None = None
    model: str = ""
    message: str = ""
    reasoning: str = ""
    kind: str | None = None
    data: Any = None
    tool_calls: list[Call] = []
    steps: list[Step] = []
    first_token_ms: float | None = None
    latency_ms: float = 0.0
    error: Failure | None = None
    metadata: dict[str, Any] = {}
    last_event_id: int = 0

    def __str__(self) -> str:
        return self.text
