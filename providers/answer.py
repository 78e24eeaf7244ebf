"""The bookkeeping of one call: pieces go in; deltas and a `Completion` come out."""

from time import perf_counter
from typing import Any

from .think import ThinkTags
from .types import Completion, FinishReason, OnToken, TokenDelta, ToolCall


def terminal_delta(completion: Completion) -> TokenDelta:
    """The last delta: the accounting, without the reasoning and the echo."""
    return TokenDelta(
        finish_reason=completion.finish_reason,
        tokens_in=completion.tokens_in,
        tokens_out=completion.tokens_out,
        latency_ms=completion.latency_ms,
        model=completion.model,
        metadata={k: v for k, v in completion.metadata.items() if k not in ("reasoning", "echo")},
    )


class Answer:
    """Collects text and reasoning, and passes each piece on at once.

    `progress` rises with everything that shows the model at work. `in_callback` stays set if the
    callback raises, which tells its errors from the provider's.
    """

    def __init__(self, model: str, on_token: OnToken | None) -> None:
        self.progress, self.in_callback = 0, False
        self._model = model
        self._on_token = on_token
        self._began = perf_counter()
        self._text: list[str] = []
        self._reasoning: list[str] = []
        self._tags: ThinkTags | None = ThinkTags()

    def say(self, text: str) -> None:
        self.progress += 1
        if self._tags is not None:
            thought, text = self._tags.feed(text)
            if self._tags.passed:
                self._tags = None
            self.think(thought)
        if text:
            self._text.append(text)
            if self._on_token is not None:
                latency_ms = (perf_counter() - self._began) * 1000
                self.in_callback = True
                self._on_token(TokenDelta(text, None, 0, 0, latency_ms, self._model))
                self.in_callback = False

    def think(self, thought: str) -> None:
        if thought:
            self.progress += 1
            self._reasoning.append(thought)
            if self._on_token is not None:
                latency_ms = (perf_counter() - self._began) * 1000
                metadata = {"reasoning": thought}
                self.in_callback = True
                self._on_token(TokenDelta("", None, 0, 0, latency_ms, self._model, metadata))
                self.in_callback = False

    def finish(
        self,
        reason: FinishReason,
        calls: list[ToolCall],
        tokens_in: int | None,
        tokens_out: int | None,
        metadata: dict[str, Any],
    ) -> Completion:
        """Release what was held back, and send the terminal delta."""
        if self._tags is not None:
            (thought, text), self._tags = self._tags.flush(), None
            self.think(thought)
            self.say(text)
        if self._reasoning:
            metadata["reasoning"] = "".join(self._reasoning)
        completion = Completion(
            text="".join(self._text),
            tool_calls=calls,
            finish_reason="tool_calls" if calls else reason,
            tokens_in=tokens_in,
            tokens_out=tokens_out,
            latency_ms=(perf_counter() - self._began) * 1000,
            model=self._model,
            metadata=metadata,
        )
        if self._on_token is not None:
            self._on_token(terminal_delta(completion))
        return completion
