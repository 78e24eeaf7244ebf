"""Lifecycle events. With a turn's deltas they form one numbered order."""

from collections.abc import Callable, Iterator
from typing import ClassVar

from msgspec import Struct

from ..providers import TokenDelta
from .reply import Failure, Reply


class GraphTopology(Struct):
    type: ClassVar[str] = "graph_topology"
    turn_id: str
    conversation_id: str
    nodes: list[str]
    edges: list[tuple[str, str]]


class NodeStarted(Struct, omit_defaults=True):
    """A step began. For a tool call, `node` is "tools" and `call_id` tells the pairs apart."""

    type: ClassVar[str] = "node_started"
    node: str
    label: str
    call_id: str | None = None


class NodeCompleted(Struct, omit_defaults=True):
    type: ClassVar[str] = "node_completed"
    node: str
    label: str
    elapsed_ms: float
    call_id: str | None = None


class CostUpdated(Struct):
    type: ClassVar[str] = "cost_updated"
    tokens_in: int | None
    tokens_out: int | None
    cost_usd: float | None


class InteractionLogged(Struct):
    type: ClassVar[str] = "interaction_logged"
    turn_id: str
    conversation_id: str


class Paused(Struct):
    type: ClassVar[str] = "paused"
    reply: Reply


class TurnCompleted(Struct):
    type: ClassVar[str] = "turn_completed"
    reply: Reply


class Error(Failure):
    type: ClassVar[str] = "error"


Event = (
    GraphTopology
    | NodeStarted
    | NodeCompleted
    | CostUpdated
    | InteractionLogged
    | Paused
    | TurnCompleted
    | Error
)
OnEvent = Callable[[Event], object]

ENDING_LENGTH = 3


def ending(reply: Reply) -> list[TokenDelta | Event]:
    """The last `ENDING_LENGTH` events of a run. A failed one has no terminal delta."""
    logged = InteractionLogged(reply.turn_id, reply.conversation_id)
    if failure := reply.error:
        cost = CostUpdated(reply.tokens_in, reply.tokens_out, reply.cost_usd)
        return [cost, logged, Error(failure.code, failure.message, failure.retryable)]
    terminal = TokenDelta(
        finish_reason=reply.finish_reason,
        tokens_in=reply.tokens_in,
        tokens_out=reply.tokens_out,
        latency_ms=reply.latency_ms,
        model=reply.model,
        metadata={**reply.metadata, "cost_usd": reply.cost_usd},
    )
    return [terminal, logged, Paused(reply) if reply.status == "paused" else TurnCompleted(reply)]


def reset_to(text: str, reasoning: str, model: str) -> TokenDelta:
    metadata = {"reasoning": reasoning} if reasoning else {}
    return TokenDelta(text, model=model, metadata=metadata, reset=True)


def catch_up(
    reply: Reply, topology: GraphTopology, after: int
) -> Iterator[tuple[int, TokenDelta | Event]]:
    """Stand in for the events after number `after`, from the record alone.

    Each takes the number of the last real event that it covers, so a reader can pass between these
    and the live ones at any point.
    """
    last = [] if reply.status == "running" else ending(reply)
    text_id = reply.last_event_id - len(last)
    if after == 0:
        yield 1, topology
    if text_id > max(after, 1):
        yield text_id, reset_to(reply.text, reply.reasoning, reply.model)
    yield from ((id, event) for id, event in enumerate(last, text_id + 1) if id > after)
