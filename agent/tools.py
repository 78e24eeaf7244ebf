"""`@tool`: an ordinary function, described to the model."""

import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass
from types import MethodType, SimpleNamespace
from typing import Annotated, Any, get_type_hints, overload

import pydantic
import pydantic_core

from ..providers import ToolSpec
from .signatures import signature

TIMEOUT_SECONDS = 60.0


@dataclass(frozen=True)
class Caller:
    """Who is asking. A tool's parameter of this type is filled by the agent, never the model."""

    user: str | None
    conversation_id: str
    turn_id: str
    call_id: str


def describe_problems(error: pydantic.ValidationError) -> str:
    """Name each wrong field and why, without its value."""
    return "; ".join(
        ": ".join(filter(None, [".".join(map(str, each["loc"])), each["msg"]]))
        for each in error.errors(include_url=False)[:10]
    )


def label_of(name: str) -> str:
    return name.replace("_", " ").strip().capitalize()


class Tool[**P, R]:
    """A function with its schema. It can still be called directly."""

    # These follow from the rest, so evaluation does not compare them.
    INCIDENTAL = ("_arguments", "_parameters")

    def __init__(
        self,
        function: Callable[P, R],
        *,
        name: str | None = None,
        label: str | None = None,
        approval: bool = False,
        timeout: float = TIMEOUT_SECONDS,
    ) -> None:
        import docstring_parser

        plain = getattr(function, "func", function)  # The function inside a functools.partial.
        self.function, self.approval, self.timeout = function, approval, timeout
        self.name: str = name or getattr(plain, "__name__", type(plain).__name__)
        self.label = label or label_of(self.name)
        if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", self.name):
            raise TypeError(
                f"Models refuse the tool name {self.name!r}: pass name=, with up to 64 "
                "ASCII letters, digits, _ or -."
            )
        doc = docstring_parser.parse(inspect.getdoc(plain) or "")
        notes = {each.arg_name: each.description for each in doc.params}
        bound = getattr(function, "keywords", {})
        self._parameters = [
            each.replace(annotation=self._hint(plain, each))
            for each in signature(function).parameters.values()
            if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD) and each.name not in bound
        ]
        try:
            self._arguments = self._model(notes)
            schema = self._arguments.model_json_schema()
        except pydantic.PydanticUserError as error:
            raise TypeError(
                f"The tool {self.name} takes a type that a model cannot send as JSON."
            ) from error
        self.spec = ToolSpec(self.name, (doc.description or "").strip(), schema)

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return self.function(*args, **kwargs)

    def __get__(self, instance: object, owner: type) -> Tool[..., R]:
        """A decorated method is a tool of its instance."""
        if instance is None:
            return self
        method = MethodType(self.function, instance)
        return Tool(
            method, name=self.name, label=self.label, approval=self.approval, timeout=self.timeout
        )

    def bind(self, arguments: dict[str, Any], caller: Caller) -> Callable[[], Any]:
        """The call, ready to run. Raises `pydantic.ValidationError` for bad arguments."""
        values = self._arguments.model_validate_json(pydantic_core.to_json(arguments))
        positional, named = [], {}
        for index, each in enumerate(self._parameters):
            value = caller if _is_caller(each) else getattr(values, f"argument_{index}")
            if each.kind is each.POSITIONAL_ONLY:
                positional.append(value)
            else:
                named[each.name] = value
        function: Callable[..., Any] = self.function
        return lambda: function(*positional, **named)

    def _hint(self, function: Any, parameter: inspect.Parameter) -> Any:
        """One at a time, since the types that the model never sends may be for checkers only."""
        if parameter.annotation is parameter.empty:
            return Any
        routine = function if inspect.isroutine(function) else type(function).__call__
        names = getattr(inspect.unwrap(routine), "__globals__", {})
        alone = SimpleNamespace(__annotations__={"hint": parameter.annotation})
        try:
            return get_type_hints(alone, names, include_extras=True)["hint"]
        except NameError as error:
            raise TypeError(
                f"The type of {parameter.name} in the tool {self.name} is unknown when the "
                f"program runs: import {error.name} at the top of its module."
            ) from None

    def _model(self, notes: dict[str, str | None]) -> type[pydantic.BaseModel]:
        # Aliases let a parameter be called `schema`, `json` or `_id`, which a field cannot.
        fields: dict[str, Any] = {}
        for index, each in enumerate(self._parameters):
            if not _is_caller(each):
                note = {"description": notes[each.name]} if notes.get(each.name) else {}
                field = pydantic.Field(alias=each.name, **note)  # pyright: ignore[reportArgumentType, reportCallIssue]
                default = ... if each.default is each.empty else each.default
                fields[f"argument_{index}"] = (Annotated[each.annotation, field], default)
        config = pydantic.ConfigDict(extra="forbid", allow_inf_nan=False)
        return pydantic.create_model(self.name, __config__=config, **fields)


def _is_caller(parameter: inspect.Parameter) -> bool:
    hint = parameter.annotation
    return hint is Caller or Caller in getattr(hint, "__args__", ())


@overload
def tool[**P, R](function: Callable[P, R], /) -> Tool[P, R]: ...
@overload
def tool[**P, R](
    *,
    name: str | None = None,
    label: str | None = None,
    approval: bool = False,
    timeout: float = TIMEOUT_SECONDS,
) -> Callable[[Callable[P, R]], Tool[P, R]]: ...
def tool(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """Offer a function, plain or async, to the model.

    `label` narrates the call. With `approval`, the turn pauses until the user decides. After
    `timeout` seconds the turn goes on without the result.
    """
    return Tool(function, **options) if function else lambda function: Tool(function, **options)
