"""`Stub`, and the check that every provider must pass."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from msgspec.structs import replace

from ontoken.providers import (
    BadKey,
    Completion,
    Params,
    Quote,
    Step,
    StreamCut,
    Stub,
    ToolCall,
)
from ontoken.providers.testing import check_provider
from tests.providers.mock import HI, streamed

CALL = ToolCall("1", "look", {})


def test_the_script_is_played_in_order_and_its_end_repeats():
    stub = Stub(CALL, BadKey("No."), Step("a b c", fail_after=2), lambda m, p: m[-1].content)
    assert stub.complete(HI, Params()).tool_calls == [CALL]
    with pytest.raises(BadKey):
        streamed(stub)
    deltas = []
    with pytest.raises(StreamCut):
        stub.complete(HI, Params(), deltas.append)
    assert [delta.delta for delta in deltas] == ["a ", "b "]
    assert [streamed(stub)[0].text for _ in range(2)] == ["Hi", "Hi"]
    assert [request.streamed for request in stub.requests] == [False] + [True] * 4


def test_threads_each_get_their_own_entry():
    stub = Stub(*map(str, range(200)))
    with ThreadPoolExecutor(8) as pool:
        answers = pool.map(lambda _: int(streamed(stub)[0].text), range(200))
    assert sorted(answers) == list(range(200))


class Buffered:
    def complete(self, messages, params, on_token=None):
        return Completion("Whole.")


@pytest.mark.parametrize(
    "provider", [Stub(), Stub(CALL), Stub(Step("a", reasoning="b c")), Quote(), Buffered()]
)
def test_good_providers_pass(provider):
    check_provider(provider)


class Bent:
    """A stub whose arguments are tampered with."""

    def __init__(self, bend, deaf=False):
        self.bend, self.deaf = bend, deaf

    def complete(self, messages, params, on_token=None):
        bent = on_token and (lambda delta: self.bend(delta, on_token))
        return Stub().complete(messages, Params() if self.deaf else params, bent)


def on_a_thread(delta, emit):
    with ThreadPoolExecutor(1) as pool:
        pool.submit(emit, delta).result()


def wrapping(delta, emit):
    try:
        emit(delta)
    except Exception as error:
        raise RuntimeError from error


@pytest.mark.parametrize(
    ("provider", "rule"),
    [
        (Bent(lambda d, emit: d.finish_reason or emit(d)), "one terminal delta"),
        (Bent(lambda d, emit: emit(replace(d, delta=d.delta.strip()))), "add up"),
        (Bent(lambda d, emit: emit(replace(d, tokens_out=1))), "count only"),
        (Bent(lambda d, emit: emit(replace(d, delta="\ud83d"))), "valid Unicode"),
        (Bent(lambda d, emit: emit(d.delta)), "TokenDeltas"),
        (Bent(on_a_thread), "caller's thread"),
        (Bent(wrapping), "unchanged"),
        (Bent(lambda d, emit: emit(d), deaf=True), "Cancelled"),
        (Stub(Step(finish_reason="tool_calls")), "tool_calls"),
    ],
)
def test_each_broken_rule_is_named(provider, rule):
    with pytest.raises(AssertionError, match=rule):
        check_provider(provider)
