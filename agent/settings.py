"""An agent's settings, and what follows from them."""

import json
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from types import NoneType
from typing import Any, Literal, Self

import pydantic

from ..providers import Params, Provider, ToolSpec, resolve
from .documents import Documents
from .errors import BadInput
from .graph import Graph
from .nodes import Node
from .offload import Offload, in_place
from .prompt import CITING
from .retrieve import Retriever
from .store import Store
from .tools import Tool
from .transforms import (
    Envelope,
    Redact,
    TrailingBlock,
    Transform,
    as_factory,
    block_instructions,
    envelope_instructions,
)
from .turn import Turn

_SHAPES: dict[str, tuple[Any, str]] = {
    "documents": ((Documents, Callable, NoneType), "documents=Documents(folder), or a function"),
    "params": (Params, "params=Params(…), from ontoken.providers"),
    "models": (Mapping, "models={name: model}"),
    **{
        name: (Collection, f"{name}=[…]")
        for name in ("tools", "transforms", "before", "after", "starters")
    },
}


@dataclass(frozen=True, eq=False, repr=False)
class Settings:
    model: Provider | str = "quote"
    _: KW_ONLY
    instructions: str = ""
    tools: Sequence[Callable[..., Any]] = ()
    documents: Documents | Retriever | None = None
    params: Params = field(default_factory=Params)
    transforms: Sequence[Any] = ()
    before: Sequence[Any] = ()
    after: Sequence[Any] = ()
    models: Mapping[str, Provider | str] = field(default_factory=dict)
    follow_ups: bool = True
    reply_model: type[pydantic.BaseModel] | None = None
    reply_format: Literal["prose", "envelope"] = "prose"
    store: Store | str | Path | None = None
    name: str = "Assistant"
    starters: Sequence[str] = ()
    passages: int = 5
    context_tokens: int = 32_000
    max_rounds: int = 10
    max_result_bytes: int = 16_000
    offload: Offload = in_place
    offload_tools: Offload = in_place

    # These cannot change an answer, so evaluation reuses results whatever they hold.
    INCIDENTAL = ("store", "offload", "offload_tools", "name", "starters")

    def __post_init__(self) -> None:
        if self.reply_format not in ("prose", "envelope"):
            raise BadInput('reply_format must be "prose" or "envelope".')
        for name, (kind, example) in _SHAPES.items():
            if isinstance(value := getattr(self, name), str) or not isinstance(value, kind):
                raise TypeError(f"{name} cannot be a {type(value).__name__}: write {example}.")
        # Find any mistake in the settings now, not in the first turn.
        _ = self._providers, self.toolbox, self.redactions, self.graph
        _ = self.records  # Threads that raced to make it would each keep their own conversations.

    def replace(self, **changes: Any) -> Self:
        """A copy with other settings. Conversations held only in memory stay behind."""
        return replace(self, **changes)

    @cached_property
    def records(self) -> Store:
        return self.store if isinstance(self.store, Store) else Store(self.store)

    @cached_property
    def _providers(self) -> dict[str, Provider]:
        return {route: resolve(model) for route, model in {**self.models, "": self.model}.items()}

    def provider_for(self, route: str = "") -> Provider:
        if route not in self._providers:
            raise BadInput(f"A node chose the model {route!r}, which is not in Agent(models=…).")
        return self._providers[route]

    @cached_property
    def toolbox(self) -> dict[str, Tool[..., Any]]:
        tools = [each if isinstance(each, Tool) else Tool(each) for each in self.tools]
        if len(toolbox := {tool.name: tool for tool in tools}) < len(tools):
            raise BadInput("Two tools have the same name: pass name= to one of them.")
        return toolbox

    @cached_property
    def tool_specs(self) -> list[ToolSpec]:
        return [tool.spec for tool in self.toolbox.values()]

    @cached_property
    def tool_specs_size(self) -> int:
        return sum(len(spec.description + json.dumps(spec.parameters)) for spec in self.tool_specs)

    @cached_property
    def graph(self) -> Graph:
        before, after = ([Node.of(each) for each in nodes] for nodes in (self.before, self.after))
        return Graph(before, after, self.documents is not None)

    @cached_property
    def transform_factories(self) -> list[Callable[[], Transform]]:
        return [as_factory(step) for step in self.transforms]

    @cached_property
    def redactions(self) -> list[Callable[[], Any]]:
        return [make for make in self.transform_factories if isinstance(make(), Redact)]

    @cached_property
    def _redactors(self) -> list[Redact]:
        return [make() for make in self.redactions]

    def scrub(self, text: str) -> str:
        for redactor in self._redactors:
            text = redactor.scrub(text)
        return text

    def extractor(self) -> Envelope | TrailingBlock | None:
        """A fresh transform that parts the words from the facts."""
        if self.reply_format == "envelope":
            return Envelope()
        return TrailingBlock() if self._format_instructions else None

    @cached_property
    def _format_instructions(self) -> str:
        schema = self.reply_model.model_json_schema() if self.reply_model else None
        if self.reply_format == "envelope":
            return envelope_instructions(schema)
        wanted = (schema or self.follow_ups) and not self.params.response_format
        return block_instructions(schema) if wanted else ""

    def system_prompt(self, turn: Turn) -> str:
        citing = CITING if self.documents is not None or self.tools else ""
        parts = [self.instructions, turn.instructions, citing, self._format_instructions]
        return "\n\n".join(filter(None, parts))
