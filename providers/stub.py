"""A scripted provider, for tests and demonstrations."""

import re
import threading
from collections.abc import Callable, Sequence

from msgspec import Struct

from .answer import Answer
from .cancel import Cancel
from .errors import StreamCut
from .types import Completion, FinishReason, Message, OnToken, Params, ToolCall

KEPT_REQUESTS = 1000
_WORD = re.compile(r"\S+\s*|\s+")


class Step(Struct, frozen=True):
    """What `Stub` does in one call.

    `text` and `reasoning` stream word by word, or as the given pieces: the first after `wait`
    seconds, then `rate` a second (0 for no pauses). After `fail_after` pieces of text the call
    raises `error`, by default `StreamCut`; an `error` alone is raised before any. After
    `stall_after` pieces it is silent until cancelled.
    """

    text: str | Sequence[str] = ""
    tool_calls: Sequence[ToolCall] = ()
    reasoning: str | Sequence[str] = ""
    finish_reason: FinishReason = "stop"
    wait: float = 0.0
    rate: float | None = None
    error: Exception | None = None
    fail_after: int | None = None
    stall_after: int | None = None
    cost_usd: float | None = None


class Request(Struct):
    messages: list[Message]
    params: Params
    streamed: bool


Scripted = str | ToolCall | list[ToolCall] | Exception | Step


class Stub:
    """Plays one entry of `script` per call, and then repeats the last.

    An entry is a text, a `ToolCall` or a list of them, an exception to raise, a `Step`, or a
    function of `(messages, params)` that returns one of those. Tokens are counted as words.
    `requests` holds the latest calls, oldest first.
    """

    def __init__(
        self,
        *script: Scripted | Callable[[Sequence[Message], Params], Scripted],
        rate: float = 0.0,
        model: str = "stub",
    ) -> None:
        self.model = model
        self.requests: list[Request] = []
        self._script = script or ("This is a scripted answer from the stub model.",)
        self._rate = rate
        self._calls = 0
        self._lock = threading.Lock()

    def complete(
        self, messages: Sequence[Message], params: Params, on_token: OnToken | None = None
    ) -> Completion:
        answer, cancel = Answer(self.model, on_token), params.cancel or Cancel()
        step = self._next(Request(list(messages), params, on_token is not None))
        thoughts, words = _pieces(step.reasoning), _pieces(step.text)
        rate = self._rate if step.rate is None else step.rate
        faults = (step.fail_after, step.stall_after, 0 if step.error else None)
        fault_at = next((at for at in faults if at is not None), None)
        pause = step.wait
        for deliver, pieces in ((answer.think, thoughts), (answer.say, words[:fault_at])):
            for piece in pieces:
                _rest(cancel, pause)
                deliver(piece)
                pause = 1 / rate if rate else 0
        _rest(cancel, 0 if answer.progress else step.wait)
        while step.stall_after is not None:
            cancel.sleep(60)
        if fault_at is not None:
            raise step.error or StreamCut(f"{self.model} broke off, as scripted.")
        return answer.finish(
            step.finish_reason,
            list(step.tool_calls),
            sum(len(message.content.split()) for message in messages),
            len(thoughts) + len(words) + len(step.tool_calls),
            {"cost_usd": step.cost_usd},
        )

    def _next(self, request: Request) -> Step:
        with self._lock:
            entry = self._script[min(self._calls, len(self._script) - 1)]
            self._calls += 1
            self.requests.append(request)
            del self.requests[:-KEPT_REQUESTS]
        match entry(request.messages, request.params) if callable(entry) else entry:
            case Step() as step:
                return step
            case str() as text:
                return Step(text)
            case ToolCall() as call:
                return Step(tool_calls=[call])
            case Exception() as error:
                return Step(error=error)
            case calls:
                return Step(tool_calls=calls)


def _pieces(text: str | Sequence[str]) -> Sequence[str]:
    return _WORD.findall(text) if isinstance(text, str) else text


def _rest(cancel: Cancel, seconds: float) -> None:
    if seconds:
        cancel.sleep(seconds)
    cancel.check()
