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


class _Channels(TypedDict):
    # The run is the only channel: the store, not a checkpointer, holds what outlives it.
    run: Any


def _narrated(name: str, label: str, action: Action) -> Callable[[_Channels], None]:
    def node(state: _Channels) -> None:
        run: Run = state["run"]
        run.cancel.check()
        completed = run.narrate(name, label)
        action(run)
        completed()

    return node


def _tools(state: _Channels) -> None:
    recall(state["run"])  # A resumed turn enters here.
    run_tools(state["run"])


def _is_waiting(run: "Run") -> bool:
    rounds = run.turn.rounds
    return bool(rounds) and any(use.call.status == "pending" for use in rounds[-1].uses)


class Graph:
    def __init__(self, before: Sequence[Node], after: Sequence[Node], has_documents: bool) -> None:
        from langgraph.graph import END, StateGraph  # Slow to import, and a client needs none.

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

        builder = StateGraph(_Channels)
        for name, label, action in steps:
            builder.add_node(name, _narrated(name, label, action))  # pyright: ignore[reportArgumentType]
        builder.add_node("tools", _tools)

        def fork(source: str, test: Callable[["Run"], object], yes: str, no: str) -> None:
            builder.add_conditional_edges(
                source, lambda state: yes if test(state["run"]) else no, [yes, no]
            )

        fork("__start__", _is_waiting, "tools", names[0])
        for name, following in pairwise([*names, END]):
            if name == "generate":
                fork(name, _is_waiting, "tools", following)
            elif names.index(name) < len(before):
                fork(name, lambda run: run.answered, END, following)
            else:
                builder.add_edge(name, following)
        fork("tools", _is_waiting, END, "generate")
        self._compiled = builder.compile(checkpointer=False)

    def walk(self, run: "Run") -> None:
        steps = len(self.nodes) + 2 * run.agent.max_rounds + 2
        self._compiled.invoke({"run": run}, {"recursion_limit": steps})
