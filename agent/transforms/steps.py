"""What a transform is, and how several are made and joined."""

import copy
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, Protocol, runtime_checkable

from ..signatures import signature

_REMEDY = (
    "Give a class with feed(text) -> str, which returns what can be shown now, and "
    "flush() -> str, which returns the rest; an instance of one; or a function of no "
    "arguments that makes one."
)


@runtime_checkable
class Transform(Protocol):
    """A step that changes text as it flows. Each attempt at an answer gets a fresh one."""

    def feed(self, text: str, /) -> str:
        """Take the next piece, cut anywhere, and return what can be shown now."""
        ...

    def flush(self) -> str:
        """Return what was held back. Called once, after the last piece."""
        ...


def as_factory(step: Any) -> Callable[[], Transform]:
    """Return a maker of fresh transforms from a class, a factory or an instance.

    An instance is deep-copied for each attempt. One is made here as a trial, so that
    anything unfit, such as a whole-string function, raises `TypeError` before any turn.
    """
    name = getattr(step, "__qualname__", type(step).__name__)
    if _is_transform(step):
        try:
            return partial(copy.deepcopy, copy.deepcopy(step))
        except (TypeError, copy.Error) as error:
            raise TypeError(
                f"The transform {name} cannot be copied for each attempt ({error}). "
                f"Give a function that makes one: lambda: {name}(...)."
            ) from error
    if not callable(step):
        raise TypeError(f"A {name} is not a transform. {_REMEDY}")
    if _needs_arguments(step):
        if isinstance(step, type) and issubclass(step, Transform):
            raise TypeError(f"The transform {name} needs arguments. Give an instance: {name}(...).")
        raise TypeError(
            f"{name} takes a whole string, so nothing could be shown until the answer "
            f"had ended. {_REMEDY}"
        )
    made: Any = step()
    if not _is_transform(made):
        raise TypeError(f"{name}() gave a {type(made).__name__}, not a transform. {_REMEDY}")
    factory: Any = step
    return factory


def _is_transform(step: Any) -> bool:
    return isinstance(step, Transform) and not isinstance(step, type)


def _needs_arguments(step: Callable[..., Any]) -> bool:
    try:
        signature(step).bind()
    except TypeError, ValueError:  # ValueError: a built-in without a signature
        return True
    return False


class Chain:
    """Several transforms as one, each fed with the output of the one before."""

    def __init__(self, steps: Iterable[Transform]) -> None:
        self.steps = tuple(steps)

    def feed(self, text: str) -> str:
        for step in self.steps:
            if not text:
                break
            text = step.feed(text)
        return text

    def flush(self) -> str:
        text = ""
        for step in self.steps:
            text = (step.feed(text) if text else "") + step.flush()
        return text
