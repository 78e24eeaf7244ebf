"""Checks an adapter against the rules of the `Provider` Protocol."""

import threading
from collections.abc import Callable, Sequence
from typing import get_args

from msgspec.structs import replace

from .cancel import Cancel, Cancelled
from .types import Completion, FinishReason, Message, OnToken, Params, Provider, TokenDelta

_QUESTION = (Message("user", "Count from one to five, in words."),)
_DEFAULTS = Params()


class _CallbackError(Exception):
    pass


def check_provider(
    provider: Provider, messages: Sequence[Message] = _QUESTION, params: Params = _DEFAULTS
) -> None:
    """Make up to five calls, and raise `AssertionError` naming the first rule that is broken.

    An adapter that ignores the callback passes, and is not asked to honour cancellation.
    """
    before = list(messages)
    _check_completion(provider.complete(messages, params))
    deltas: list[TokenDelta] = []
    threads: set[int] = set()

    def record(delta: TokenDelta) -> None:
        deltas.append(delta)
        threads.add(threading.get_ident())

    completion = provider.complete(messages, params, on_token=record)
    _check_completion(completion)
    _require(list(messages) == before, "leave the messages as they are")
    if not deltas:
        return
    _require(threads == {threading.get_ident()}, "call on_token on the caller's thread")
    _check_deltas(deltas, completion)

    def call(on_token: OnToken, cancel: Cancel | None) -> Exception | None:
        return _raised(provider.complete, messages, replace(params, cancel=cancel), on_token)

    _check_callback_error(call)
    _check_cancel(call, mid_stream=len(deltas) > 2)


def _require(holds: object, rule: str) -> None:
    if not holds:
        raise AssertionError(f"A provider must {rule}.")


def _raised(function: Callable[..., object], *args: object) -> Exception | None:
    try:
        function(*args)
    except Exception as error:
        return error
    return None


def _is_text(text: object) -> bool:
    return isinstance(text, str) and _raised(text.encode) is None


def _check_completion(completion: Completion) -> None:
    _require(isinstance(completion, Completion), "return a Completion")
    _require(_is_text(completion.text), "return valid Unicode text")
    reason, calls = completion.finish_reason, completion.tool_calls
    _require(reason in get_args(FinishReason), f"give a known finish_reason, not {reason!r}")
    _require((reason == "tool_calls") == bool(calls), "finish with tool_calls just when it has any")
    _require(len({call.id for call in calls if call.id}) == len(calls), "give each call its own id")
    _require(all(isinstance(c.arguments, dict) for c in calls), "give arguments as a dict")
    for count in (completion.tokens_in, completion.tokens_out):
        _require(count is None or (isinstance(count, int) and count >= 0), "count in int or None")


def _check_deltas(deltas: list[TokenDelta], completion: Completion) -> None:
    _require(all(isinstance(delta, TokenDelta) for delta in deltas), "pass on_token TokenDeltas")
    _require(all(_is_text(delta.delta) for delta in deltas), "send valid Unicode in every delta")
    *pieces, last = deltas
    ends_once = last.finish_reason and not any(delta.finish_reason for delta in pieces)
    _require(ends_once, "send exactly one terminal delta, last")
    _require(not any(d.tokens_in or d.tokens_out for d in pieces), "count only in the last delta")
    for field in ("finish_reason", "tokens_in", "tokens_out"):
        same = getattr(last, field) == getattr(completion, field)
        _require(same, f"give the terminal delta the Completion's {field}")
    _require("echo" not in last.metadata, "keep the echo out of deltas")
    latencies = [delta.latency_ms for delta in deltas]
    _require(latencies == sorted(latencies), "measure latency_ms from the start of the call")
    kept = deltas[max((at for at, delta in enumerate(deltas) if delta.reset), default=0) :]
    _require("".join(d.delta for d in kept) == completion.text, "send deltas that add up to text")
    reasoning = "".join(delta.metadata.get("reasoning", "") for delta in kept)
    whole = completion.metadata.get("reasoning", "")
    _require(reasoning == whole, "send reasoning that adds up to the Completion's")


_Call = Callable[[OnToken, Cancel | None], Exception | None]


def _check_callback_error(call: _Call) -> None:
    error, seen = _CallbackError(), []

    def fail(delta: TokenDelta) -> None:
        seen.append(delta)
        raise error

    _require(call(fail, None) is error, "let the callback's exception reach the caller unchanged")
    _require(len(seen) == 1, "stop once the callback has raised")


def _check_cancel(call: _Call, mid_stream: bool) -> None:
    cancel = Cancel()
    if mid_stream:
        outcome = call(lambda delta: cancel.cancel(), cancel)
        _require(isinstance(outcome, Cancelled), "raise Cancelled when cancelled in mid-stream")
    cancel.cancel()
    outcome = call(lambda delta: None, cancel)
    _require(isinstance(outcome, Cancelled), "raise Cancelled when params.cancel has been thrown")
