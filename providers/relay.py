"""Turns the deltas of several attempts into one stream that keeps the Protocol's rules."""

from time import perf_counter
from typing import Any

from msgspec.structs import replace

from .answer import terminal_delta
from .types import Completion, OnToken, TokenDelta


class Relay:
    """The callback that a `Fallback` gives its providers.

    `interruption` is what the caller's own callback raised, whatever an adapter made of it.
    """

    def __init__(self, on_token: OnToken | None) -> None:
        self.interruption: Exception | None = None
        self._on_token = on_token
        self._began = perf_counter()
        self._text: list[str] = []
        self._reasoned = False
        self._owes_reset = False

    def __call__(self, delta: TokenDelta) -> None:
        if self.interruption is not None:
            raise self.interruption
        if delta.finish_reason is not None:  # Ours follows, with every attempt's accounting.
            delta = TokenDelta(delta.delta, model=delta.model, reset=delta.reset)
        if self._on_token is None or not speaks(delta):
            return
        reset = delta.reset or self._owes_reset
        if reset:
            self._text, self._reasoned, self._owes_reset = [], False, False
        self._text.append(delta.delta)
        if delta.metadata and delta.metadata.get("reasoning"):
            self._reasoned = True
        latency_ms = (perf_counter() - self._began) * 1000
        try:
            self._on_token(
                TokenDelta(delta.delta, None, 0, 0, latency_ms, delta.model, delta.metadata, reset)
            )
        except Exception as error:
            self.interruption = error
            raise

    def abandon(self) -> None:
        """What was shown stays until the next attempt has something to put in its place."""
        self._owes_reset = bool(self._text)

    def finish(self, completion: Completion) -> Completion:
        """Deliver whatever the winner did not stream, and then the terminal delta."""
        if self._on_token is not None:
            shown = "".join(self._text)
            reset = self._owes_reset or not completion.text.startswith(shown)
            metadata: dict[str, Any] = {}
            if (reset or not self._reasoned) and (thought := completion.metadata.get("reasoning")):
                metadata["reasoning"] = thought
            rest = completion.text if reset else completion.text[len(shown) :]
            self(TokenDelta(rest, model=completion.model, metadata=metadata, reset=reset))
        completion = replace(completion, latency_ms=(perf_counter() - self._began) * 1000)
        if self._on_token is not None:
            self._on_token(terminal_delta(completion))
        return completion


def speaks(delta: TokenDelta) -> bool:
    return bool(delta.delta or delta.reset or delta.metadata.get("reasoning"))
