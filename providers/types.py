"""The one Protocol, and the values that cross it."""

from collections.abc import Callable, Sequence
from typing import Any, Literal, Protocol

from msgspec import Struct

from .cancel import Cancel

FinishReason = Literal["stop", "length", "tool_calls", "content_filter", "stopped"]


class Source(Struct):
    """Text that an answer may cite as `[number]`. `location` is a page, row or heading."""

    number: int
    source: str
    text: str
    location: str = ""


class ToolSpec(Struct):
    """A tool as the model sees it. `parameters` is a JSON schema."""

    name: str
    description: str
    parameters: dict[str, Any]


class ToolCall(Struct):
    id: str
    name: str
    arguments: dict[str, Any]


class Message(Struct, omit_defaults=True):
    """One message of a conversation.

    Adapters render `sources` into the prompt. A tool message has its result either as `content`
    or, to make it citable, as its one source. On an assistant message, `echo` is the
    `metadata["echo"]` of the completion that it repeats: JSON that a vendor wants back on the next
    tool round. It may be missing, or another vendor's.
    """

    role: Literal["system", "user", "assistant", "tool"]
    content: str = ""
    tool_calls: list[ToolCall] = []
    tool_call_id: str | None = None
    sources: list[Source] = []
    echo: dict[str, Any] | None = None


class Params(Struct, frozen=True, kw_only=True):
    """Settings for one call. What is unset is not sent.

    `response_format` is "json" or a JSON schema. `extra` is merged into the request body.
    `before_read` runs each time a stream has delivered all that it read and is about to ask the
    socket for more; a server rests there, so that one wake-up serves several tokens.
    `attempts` is how often to try to get an answer started; unset, it is three.
    """

    temperature: float | None = None
    max_tokens: int | None = None
    tools: Sequence[ToolSpec] = ()
    response_format: Literal["json"] | dict[str, Any] | None = None
    extra: dict[str, Any] = {}
    cancel: Cancel | None = None
    before_read: Callable[[], object] | None = None
    attempts: int | None = None


class TokenDelta(Struct):
    """A piece of an answer: `text = d.delta if d.reset else text + d.delta`.

    `metadata["reasoning"]` is a piece of reasoning, added up and reset in the same way. Only the
    terminal delta has a `finish_reason` and counts.
    """

    delta: str = ""
    finish_reason: FinishReason | None = None
    tokens_in: int | None = 0
    tokens_out: int | None = 0
    latency_ms: float = 0.0
    model: str = ""
    metadata: dict[str, Any] = {}
    reset: bool = False

    def __str__(self) -> str:
        return self.delta


class Completion(Struct):
    """A whole answer. Counts that nobody reported are `None`.

    `metadata` may hold `reasoning`, `echo`, `cost_usd`, `cached_tokens` and `abandoned`, a list
    of the attempts that were given up.
    """

    text: str = ""
    tool_calls: list[ToolCall] = []
    finish_reason: FinishReason = "stop"
    tokens_in: int | None = None
    tokens_out: int | None = None
    latency_ms: float = 0.0
    model: str = ""
    metadata: dict[str, Any] = {}


OnToken = Callable[[TokenDelta], object]


class Provider(Protocol):
    def complete(
        self, messages: Sequence[Message], params: Params, on_token: OnToken | None = None
    ) -> Completion:
        """Answer `messages`, or raise `ProviderError`.

        An adapter that can stream calls `on_token` once per delta, in order, on the caller's
        thread, and last with the terminal delta; one that cannot ignores it. An exception from
        the callback closes the upstream connection and reaches the caller unchanged.
        Throwing `params.cancel` raises `Cancelled`.
        """
        ...
