import json
import threading
import time

import pytest

from ontoken.providers import (
    AllFailed,
    BadKey,
    BadRequest,
    Cancel,
    Cancelled,
    Completion,
    ContextOverflow,
    Deadlines,
    Fallback,
    Params,
    ProviderError,
    Step,
    Stub,
    TokenDelta,
    ToolCall,
    Unavailable,
)
from ontoken.providers.testing import check_provider
from tests.providers.mock import CHAT, HI, MESSAGES, reply, silent_after, sse, streamed
from tests.support import eventually, replayed

FAULTS = ["status=503", "cut=20", "short=20", "error=20", "stall=20"]
SECOND = "".join(f"b{i} " for i in range(60))
CALL = ToolCall("1", "look", {})
either_way = pytest.mark.parametrize("hedge_after", [None, 60])


def dying():
    return Stub(Step("Paris is the", reasoning="Hm", fail_after=2), model="first")


class Adapter:
    """A user's adapter, made of one function."""

    def __init__(self, function):
        self.function = function

    def complete(self, messages, params, on_token=None):
        return self.function(on_token)


@either_way
@pytest.mark.parametrize("fault", FAULTS)
def test_every_fault_ends_in_the_second_answer(upstream, dialect, fault, hedge_after):
    first = dialect.at(f"{upstream}/tokens=60,{fault}", "a", deadlines=Deadlines(silence=0.1))
    second = CHAT.at(f"{upstream}/tokens=60,word=b", "b")
    completion, deltas = streamed(Fallback(first, second, hedge_after=hedge_after))
    assert completion.text == replayed(deltas) == SECOND
    assert [d.delta for d in deltas if d.reset] == ([] if "status" in fault else ["b0 "])
    assert [d for d in deltas if d.finish_reason] == deltas[-1:]
    assert completion.model == "b"
    assert [entry["model"] for entry in deltas[-1].metadata["abandoned"]] == ["a"]
    assert json.loads(json.dumps(completion.metadata)) == deltas[-1].metadata


@pytest.mark.parametrize("fault", FAULTS)
def test_every_fault_is_an_error_with_no_second(upstream, dialect, fault, quick_backoff):
    lone = dialect.at(f"{upstream}/tokens=60,{fault}", deadlines=Deadlines(silence=0.1))
    for provider in (lone, Fallback(lone)):
        deltas = []
        with pytest.raises(ProviderError):
            provider.complete(HI, Params(), deltas.append)
        assert not any(delta.finish_reason for delta in deltas)


@either_way
@pytest.mark.parametrize(
    "second",
    [
        Stub(Step("It is Lyon.", reasoning="Think again")),
        Stub(CALL),
        Stub(""),
        Adapter(lambda _: Completion("It is Lyon.", metadata={"reasoning": "So"})),
        Adapter(lambda _: Completion(tool_calls=[CALL], finish_reason="tool_calls")),
        Adapter(lambda emit: [emit and emit(TokenDelta("It")), Completion("It is Lyon.")][1]),
        Fallback(Stub(BadKey("No.")), dying(), Stub("It is Lyon.")),
    ],
)
def test_the_reset_is_never_lost(second, hedge_after):
    chain = Fallback(
        dying(), Stub(Unavailable("Down.")), second, hedge_after=hedge_after, rest_for=0
    )
    completion, deltas = streamed(chain)
    assert replayed(deltas[:3]) == "Paris is " and deltas[3].reset
    assert replayed(deltas) == completion.text
    check_provider(chain)


def test_abandoned_attempts_are_counted(upstream):
    first = MESSAGES.at(f"{upstream}/cut=3", price=(1e6, 1e6))
    completion, deltas = streamed(Fallback(first, CHAT.at(f"{upstream}/tokens=5", price=(0, 1e6))))
    for got in (completion, deltas[-1]):
        assert (got.tokens_in, got.tokens_out, got.metadata["cost_usd"]) == (22, 6, 17)
    unknown, _ = streamed(Fallback(first, Adapter(lambda _: Completion("Hi"))))
    assert (unknown.tokens_in, unknown.metadata["cost_usd"]) == (None, None)


def test_the_error_lists_each_cause():
    def broken(_):
        raise ValueError("boom at /?key=abc with sk-abcdef")

    chain = Fallback(Stub(BadKey("Wrong key.")), Adapter(broken), Adapter(lambda _: "text"))
    with pytest.raises(
        AllFailed, match=r"Wrong key.*ValueError: boom.*other than a Comp"
    ) as caught:
        chain.complete(HI, Params())
    assert "abc" not in str(caught.value)
    assert isinstance(caught.value.errors[1].__cause__, ValueError)


def test_an_overflow_stays_an_overflow():
    with pytest.raises(ContextOverflow, match=r"Too long.*Down") as caught:
        streamed(Fallback(Stub(ContextOverflow("Too long.", 8000)), Stub(Unavailable("Down."))))
    assert caught.value.limit == 8000


def test_backoff_comes_only_after_everyone_has_refused(mock, quick_backoff):
    down, ok = reply({}, 503), sse(*CHAT.events("Hi"))
    first, second = mock(down), mock(ok, down, down, ok, down)
    chain = Fallback(CHAT.at(first.url), CHAT.at(second.url), rest_for=0)
    for requests in (1, 4):
        assert streamed(chain)[0].text == "Hi"
        assert len(first.requests) == len(second.requests) == requests
    with pytest.raises(AllFailed):
        streamed(chain)
    assert len(first.requests) == len(second.requests) == 7


def test_a_chain_within_a_chain_is_asked_again_too(mock, quick_backoff):
    busy = mock(reply({}, 503), sse(*CHAT.events("Hi")))
    chain = Fallback(Fallback(CHAT.at(busy.url), Stub(BadKey("No."))), Stub(BadKey("No.")))
    assert streamed(chain)[0].text == "Hi"


def test_a_failing_provider_rests_and_is_tried_again(monkeypatch):
    first = Stub(*[Unavailable("Down.")] * 4, "first")
    chain, now = Fallback(first, Stub("second")), time.monotonic()
    for later, answer, asked in [(0, "second", 3), (31, "second", 4), (62, "first", 9)]:
        monkeypatch.setattr("ontoken.providers.fallback.monotonic", lambda at=now + later: at)
        assert {streamed(chain)[0].text for _ in range(5)} == {answer}
        assert len(first.requests) == asked


def test_a_resting_provider_is_the_last_resort():
    chain = Fallback(
        Stub(Unavailable("Down."), "first"), Stub("b", BadRequest("No.")), rest_after=1
    )
    assert [streamed(chain)[0].text for _ in range(2)] == ["b", "first"]


def test_a_bad_request_rests_nobody():
    first = Stub(*[BadRequest("No."), ContextOverflow("Long.")] * 3, "first")
    chain = Fallback(first, Stub("second"))
    assert [streamed(chain)[0].text for _ in range(7)] == ["second"] * 6 + ["first"]


@either_way
@pytest.mark.parametrize("swallows", [False, True])
def test_the_callbacks_exception_never_fails_over(hedge_after, swallows):
    mine, second = Unavailable("mine"), Stub()

    def careless(on_token):
        try:
            on_token(TokenDelta("Hi"))
        except Exception as error:
            if not swallows:
                raise RuntimeError("wrapped") from error
        return Completion("Hi")

    def fail(delta):
        raise mine

    with pytest.raises(Unavailable) as caught:
        Fallback(Adapter(careless), second, hedge_after=hedge_after).complete(HI, Params(), fail)
    assert caught.value is mine and not second.requests


@either_way
def test_cancel_never_fails_over(hedge_after):
    cancel, second = Cancel(), Stub()
    threading.Timer(0.05, cancel.cancel).start()
    with pytest.raises(Cancelled):
        streamed(
            Fallback(Stub(Step(stall_after=0)), second, hedge_after=hedge_after), cancel=cancel
        )
    assert not second.requests


def test_the_first_to_speak_wins_and_the_loser_is_closed(mock):
    slow = mock(silent_after())
    fast = Stub(lambda *_: eventually(lambda: slow.requests) and "It is Lyon.")
    completion, deltas = streamed(Fallback(CHAT.at(slow.url), fast, hedge_after=0.01))
    assert completion.text == replayed(deltas) == "It is Lyon."
    assert not any(delta.reset for delta in deltas)
    assert [entry["code"] for entry in completion.metadata["abandoned"]] == ["outpaced"]
    eventually(lambda: slow.closed)


def test_no_hedge_once_a_token_has_come_or_without_a_callback():
    second = Stub()
    streamed(Fallback(Stub("a b", rate=1.5), second, hedge_after=0.5))
    Fallback(Stub(Step("a", wait=0.05)), second, hedge_after=0).complete(HI, Params())
    assert not second.requests


def test_the_loser_takes_over_if_the_winner_breaks():
    first = Stub(Step(stall_after=0), "It is Lyon.")
    completion, deltas = streamed(Fallback(first, dying(), hedge_after=0.05))
    assert completion.text == replayed(deltas) == "It is Lyon."


def test_hedging_keeps_both_callbacks_on_the_callers_thread(upstream):
    seen = set()

    def note(kind):
        return lambda *_: seen.add((kind, threading.get_ident()))

    chain = Fallback(CHAT.at(f"{upstream}/tokens=5,rate=20"), Stub(), hedge_after=60)
    chain.complete(HI, Params(before_read=note("read")), note("token"))
    assert seen == {("read", threading.get_ident()), ("token", threading.get_ident())}
