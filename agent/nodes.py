"""Users' own nodes, before retrieval or after verification."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypedDict

import pydantic_core

from ..providers import Completion
from .errors import TurnFailed
from .generate import Voice
from .reply import Citation
from .retrieve import verify
from .tools import label_of
from .turn import scrubbed

if TYPE_CHECKING:
    from .run import Run


class State(TypedDict):
    """What a node is shown. It returns a dict of changes, or None."""

    message: str
    user: str | None
    conversation_id: str
    query: str
    instructions: str
    model: str
    text: str
    citations: list[Citation]
    follow_ups: list[str]
    metadata: dict[str, Any]


CHANGES = {"answer", "query", "instructions", "model", "follow_ups", "metadata"}


@dataclass(frozen=True)
class Node:
    """`action` is a function of the `State`, or a runnable such as a compiled graph."""

    action: Callable[[State], Mapping[str, Any] | None] | Any
    name: str = ""
    label: str = ""

    @classmethod
    def of(cls, given: Any) -> Node:
        node = given if isinstance(given, Node) else cls(given)
        name = node.name or getattr(node.action, "__name__", "") or type(node.action).__name__
        return cls(node.action, name, node.label or label_of(name))

    def __call__(self, run: Run) -> None:
        state, shown = _state_of(run), _state_of(run)  # The node may change its copy in place.
        invoke = getattr(self.action, "invoke", self.action)
        returned = run.agent.offload(lambda: invoke(shown)) or {}
        # A runnable returns its whole state, so only what differs counts.
        changes = {k: value for k, value in returned.items() if value not in (None, state.get(k))}
        if unknown := changes.keys() - CHANGES:
            raise TurnFailed(
                f"The node {self.name} changed {', '.join(sorted(unknown))}, but a node can only "
                f"change {', '.join(sorted(CHANGES))}."
            )
        _apply(run, changes)


def _state_of(run: Run) -> State:
    reply, turn = run.reply, run.turn
    return State(
        message=reply.message,
        user=turn.user,
        conversation_id=reply.conversation_id,
        query=run.query,
        instructions=turn.instructions,
        model=turn.route,
        text=run.transcript.text,
        citations=list(reply.citations),
        follow_ups=list(reply.follow_ups),
        metadata=dict(reply.metadata),
    )


def _apply(run: Run, changes: Mapping[str, Any]) -> None:
    reply, turn = run.reply, run.turn
    run.query = changes.get("query", run.query)
    turn.instructions = changes.get("instructions", turn.instructions)
    turn.route = changes.get("model", turn.route)
    if "answer" in changes:
        if run.transcript.text:
            run.transcript.reset("", "", reply.model)
        for round in turn.rounds:
            round.text_end = 0
        Voice(run).finish(Completion(changes["answer"], model=reply.model))
        run.answered, reply.finish_reason = True, "stop"
        reply.follow_ups, reply.kind, reply.data = [], None, None
        verify(run)
    reply.follow_ups = [
        run.agent.scrub(each) for each in changes.get("follow_ups", reply.follow_ups)
    ]
    metadata = pydantic_core.to_jsonable_python(changes.get("metadata", {}))
    reply.metadata.update(scrubbed(metadata, run.agent.scrub))
