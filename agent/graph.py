"""The LangGraph graph: retrieve → generate ⇄ tools → verify, with users' nodes around it."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, Any, TypedDict

from .calls import run_tools
from .generate import generate
from .nodes import Node
from .retrieve import recall, retrieve, verify

if TYPE_CHECKING:
    from .run import Run

Action = Callable[["Run"], None]
Route = Callable[["Run"], str]
END = "__end__"


class _Channels(TypedDict):
    # The run is the only channel: the store, not a checkpointer, holds what outlives it.
    run: Any


def _narrated(name: str, label: str, action: Action) -> Action:
    def narrated(run: Run) -> None:
        run.cancel.check()
        completed = run.narrate(name, label)
        action(run)
        completed()

    return narrated


def _tools(run: Run) -> None:
    recall(run)  # A resumed turn enters here.
    run_tools(run)


def _compile(entry: str, actions: dict[str, Action], onward: dict[str, str | Route]) -> Any:
    # LangGraph is slow to import, and a client needs none of it.
    from langgraph.graph import START, StateGraph
    from langgraph.types import Command

    builder = StateGraph(_Channels).add_edge(START, entry)

    def add(name: str, action: Action, route: str | Route) -> None:
        def node(state: _Channels) -> Any:
            action(state["run"])
            # A Command costs less than a conditional edge.
            return Command(goto=route(state["run"])) if callable(route) else None

        builder.add_node(name, node)
        if not callable(route):
            builder.add_edge(name, route)

    for name, action in actions.items():
        add(name, action, onward[name])
    return builder.compile(checkpointer=False)


class Graph:
    def __init__(self, before: Sequence[Node], after: Sequence[Node], has_documents: bool) -> None:
        finding = "Searching the documents" if has_documents else "Reading the question"
        steps: list[tuple[str, str, Action]] = [
            *[(node.name, node.label, node) for node in before],
            ("retrieve", finding, retrieve),
            ("generate", "Writing the answer", generate),
            ("verify", "Checking the citations", verify),
            *[(node.name, node.label, node) for node in after],
        ]
        names = [name for name, _, _ in steps]
        self.nodes = [*names[: len(before) + 2], "tools", *names[len(before) + 2 :]]
        if len(set(self.nodes)) < len(self.nodes):
            raise ValueError(f"Nodes need distinct names, but they are: {', '.join(self.nodes)}.")
        self.edges = [*pairwise(names), ("generate", "tools"), ("tools", "generate")]

        actions = {step[0]: _narrated(*step) for step in steps} | {"tools": _tools}
        onward: dict[str, str | Route] = dict(pairwise([*names, END]))
        for name, following in pairwise(names[: len(before) + 1]):
            onward[name] = lambda run, following=following: END if run.answered else following
        onward["generate"] = lambda run: "tools" if run.turn.has_pending_calls else "verify"
        onward["tools"] = lambda run: END if run.turn.has_pending_calls else "generate"
        self._asking = _compile(names[0], actions, onward)
        self._resuming = _compile("tools", actions, onward)

    def walk(self, run: Run) -> None:
        graph = self._resuming if run.turn.has_pending_calls else self._asking
        steps = len(self.nodes) + 2 * run.agent.max_rounds + 2
        graph.invoke({"run": run}, {"recursion_limit": steps})
