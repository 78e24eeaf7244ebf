"""Models by name."""

from collections.abc import Callable
from functools import partial

from .anthropic import Anthropic
from .chat import Groq, OpenAICompatible
from .errors import UnknownProvider
from .quote import Quote
from .responses import OpenAI
from .stub import Stub
from .types import Provider
from .vendors import PRESETS

_BY_PREFIX: dict[str, Callable[[str], Provider]] = {
    "openai": OpenAI,
    "openai-chat": OpenAICompatible,
    "anthropic": Anthropic,
    "groq": Groq,
    **{name: partial(OpenAICompatible, preset=name) for name in PRESETS},
}
_WITHOUT_MODEL: dict[str, Callable[[], Provider]] = {"stub": Stub, "quote": Quote}


def resolve(model: str | Provider) -> Provider:
    """The provider for `provider:model`, or a `Fallback` for a comma-separated list of them."""
    if isinstance(model, type):
        raise UnknownProvider(f"A model is an instance: write {model.__name__}(…).")
    if not isinstance(model, str):
        if not callable(getattr(model, "complete", None)):
            kind = type(model).__name__
            raise UnknownProvider(f"A model is a name or has a `complete` method; got a {kind}.")
        return model
    names = [name.strip() for name in model.split(",") if name.strip()] or [""]
    if len(names) > 1:
        from .fallback import Fallback  # It takes names too, so it imports this module.

        return Fallback(*names)
    prefix, _, name = (part.strip() for part in names[0].partition(":"))
    prefix = prefix.lower()
    if prefix in _WITHOUT_MODEL and not name:
        return _WITHOUT_MODEL[prefix]()
    if prefix not in _BY_PREFIX:
        known = ", ".join([*(f"{each}:MODEL" for each in _BY_PREFIX), *_WITHOUT_MODEL])
        raise UnknownProvider(f"Unknown provider in {names[0]!r}; use one of {known}.")
    if not name:
        raise UnknownProvider(f"Name a model after the provider, as in {prefix}:MODEL.")
    return _BY_PREFIX[prefix](name)
