import asyncio
import datetime
import enum
import functools
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated, Literal

import pydantic
import pytest

from ontoken.agent import Agent, BadInput, Caller, Conflict, TurnFailed, tool
from ontoken.providers import Completion, Step, StreamCut, Stub, ToolCall
from tests.support import replayed


def call(name, /, **arguments):
    return ToolCall("same-id", name, arguments)


def results(model):
    told = [message for message in model.requests[-1].messages if message.role == "tool"]
    return [message.content or message.sources[0].text for message in told]


def outcome(function, **arguments):
    model = Stub(call(getattr(function, "name", None) or function.__name__, **arguments), "Done.")
    assert Agent(model, tools=[function]).ask("Go", user="ann").text == "Done."
    return results(model)[0]


class Size(enum.Enum):
    SMALL = "s"


class Line(pydantic.BaseModel):
    sku: str


def test_only_the_types_that_the_model_sends_must_exist_at_run_time():
    def count(database: "Unimported", size: "Size") -> "Unimported":  # noqa: F821, UP037
        return 1

    assert list(tool(functools.partial(count, database=1)).spec.parameters["required"]) == ["size"]
    with pytest.raises(TypeError, match=r"type of database in the tool count .* import Unimported"):
        tool(count)


def test_the_schema_comes_from_hints_and_docstring():
    @tool
    def order(
        lines: list[Line],
        when: "datetime.date",  # noqa: UP037
        size: Size,
        caller: Caller,
        schema: Literal["a", "b"] = "a",
        count: Annotated[int, pydantic.Field(gt=0)] = 1,
        note: str = pydantic.Field("none", description="A note."),
    ):
        """Place an order.

        Args:
            lines: What to send.
        """
        return [lines[0].sku, when.year, size.name, caller.user, schema, count, note]

    properties = order.spec.parameters["properties"]
    assert order.spec.description == "Place an order."
    assert list(properties) == ["lines", "when", "size", "schema", "count", "note"]
    assert order.spec.parameters["required"] == ["lines", "when", "size"]
    assert properties["lines"]["description"] == "What to send."
    given = {"lines": [{"sku": "X"}], "when": "2026-05-01", "size": "s"}
    assert outcome(order, **given) == '["X",2026,"SMALL","ann","a",1,"none"]'
    assert "count: Input should be greater than 0" in outcome(order, **given, count=0)
    assert "caller: Extra inputs" in outcome(order, **given, caller={"user": "root"})


def test_any_ordinary_callable_is_a_tool():
    class Shop:
        @tool
        def decorated(self, a: int):
            return a + self.base

        def method(self, a, /, *, b=2):
            return a + b

        base = 10

    def add(a: int, b: int):
        return a + b

    assert outcome(Shop().method, a=1) == "3"
    assert outcome(Shop().decorated, a=1) == "11"
    assert outcome(tool(functools.partial(add, b=5)), a=1) == "6"
    assert tool(add)(1, 2) == 3


def test_a_tool_that_no_model_could_call_is_refused():
    def lock(it: threading.Thread): ...

    for function, cause in ((lambda: 1, "name="), (lock, "JSON")):
        with pytest.raises(TypeError, match=cause):
            tool(function)


def test_async_tools_share_one_loop():
    async def loop_id():
        await asyncio.sleep(0)
        return id(asyncio.get_running_loop())

    assert outcome(loop_id) == outcome(loop_id) != "null"


def test_an_async_tool_that_exits_leaves_the_loop_to_the_others():
    @tool(timeout=10)
    async def leave():
        raise SystemExit(3)

    assert [outcome(leave), outcome(leave)] == ["Error: SystemExit: 3"] * 2


def test_a_generator_does_its_work_where_blocking_is_allowed():
    def rows():
        yield threading.current_thread().name

    model = Stub(call("rows"), "Done.")
    with ThreadPoolExecutor(1, "blocking") as pool:
        Agent(model, tools=[rows], offload_tools=lambda work: pool.submit(work).result()).ask("Go")
    assert results(model) == ['["blocking_0"]']


def test_mistakes_go_back_to_the_model():
    def divide(a: int):
        return 1 / a

    def leave():
        raise SystemExit(3)

    assert outcome(divide, a=0).startswith("Error: ZeroDivisionError")
    assert outcome(divide, a="many").startswith("Error: bad arguments. a:")
    assert outcome(leave).startswith("Error: SystemExit")
    model = Stub(call("invented"), "Sorry.")
    Agent(model, tools=[divide]).ask("Go")
    assert results(model) == ["Error: there is no such tool. The tools are: divide."]


def test_calls_run_side_by_side_are_narrated_and_can_be_cited():
    meeting, events = threading.Barrier(2, timeout=30), []

    @tool(label="Counting")
    def count(sku: str):
        meeting.wait()
        return {"sku": sku, "in_stock": len(sku) * 7}

    model = Stub([call("count", sku="A"), call("count", sku="BB")], "BB has 14 in stock [2].")
    reply = Agent(model, tools=[count]).ask("Stock?", on_event=events.append)
    narrated = [(each.type, each.label) for each in events if getattr(each, "call_id", None)]
    assert narrated == [("node_started", "Counting")] * 2 + [("node_completed", "Counting")] * 2
    assert len({each.id for each in reply.tool_calls}) == 2
    assert [(each.source, each.status) for each in reply.citations] == [("count", "supported")]


def test_rounds_results_and_time_are_bounded():
    release = threading.Event()

    def big():
        return "é" * 500_000

    @tool(timeout=0.01)
    def slow():
        release.wait(30)

    assert len(outcome(big).encode()) < 16_100
    assert outcome(big).endswith("too long.]")
    assert outcome(slow).startswith("Outcome unknown")
    release.set()
    model = Stub(call("big"))
    with pytest.raises(TurnFailed, match="3 rounds"):
        Agent(model, tools=[big], max_rounds=3).ask("Go")
    assert len(model.requests) == 4


class Shop:
    def __init__(self, *script, **settings):
        self.refunds, self.model = [], Stub(*script)
        self.agent = Agent(self.model, tools=[self.refund], **settings)

    @tool(approval=True, label="Refunding")
    def refund(self, amount: int):
        self.refunds.append(amount)
        return f"Refunded {amount}."


TWO_REFUNDS = Step("Sure.", [call("refund", amount=5), call("refund", amount=500)])


def test_each_call_waits_for_its_own_decision():
    shop, deltas = Shop(TWO_REFUNDS, "Done."), []
    paused = shop.agent.ask("Refund", on_token=deltas.append)
    small, large = paused.pending
    assert (paused.status, deltas[-1].finish_reason, shop.refunds) == ("paused", "tool_calls", [])
    assert (small.name, small.arguments, small.label) == ("refund", {"amount": 5}, "Refunding")
    assert shop.agent.resume(paused.turn_id, {small.id: True}).pending == [large]
    with pytest.raises(Conflict):
        shop.agent.resume(paused.turn_id, {small.id: True})
    deltas.clear()
    reply = shop.agent.resume(paused.turn_id, {large.id: False}, on_token=deltas.append)
    assert (deltas[0].reset, deltas[0].delta) == (True, "Sure.")
    assert replayed(deltas) == reply.text == "Sure.\n\nDone."
    assert (shop.refunds, [each.status for each in reply.tool_calls]) == ([5], ["done", "declined"])
    assert reply.tokens_out == deltas[-1].tokens_out == 4


def test_a_bad_decision_changes_nothing():
    shop = Shop(TWO_REFUNDS)
    paused = shop.agent.ask("Refund")
    good = paused.pending[0].id
    for decisions in ({}, {good: "no"}, {good: True, "other": True}):
        with pytest.raises(BadInput):
            shop.agent.resume(paused.turn_id, decisions)
    assert (shop.agent.reply(paused.turn_id), shop.refunds) == (paused, [])


def test_approving_from_many_threads_runs_the_call_once(tmp_path):
    shop = Shop(call("refund", amount=5), "Done.", store=tmp_path / "store.db")
    paused = shop.agent.ask("Refund")
    agents = [shop.agent.replace() for _ in range(8)]
    with ThreadPoolExecutor(8) as pool:
        tries = [
            pool.submit(a.resume, paused.turn_id, {paused.pending[0].id: True}) for a in agents
        ]
    assert sorted(type(each.exception()).__name__ for each in tries) == ["Conflict"] * 7 + [
        "NoneType"
    ]
    assert shop.refunds == [5]


@pytest.mark.parametrize("stop_first", [True, False])
def test_stop_or_a_new_message_declines_what_was_pending(stop_first):
    shop = Shop(TWO_REFUNDS, "All right.")
    paused = shop.agent.ask("Refund")
    if stop_first:
        assert shop.agent.stop(paused.turn_id).status == "stopped"
    shop.agent.ask("Never mind", conversation_id=paused.conversation_id)
    assert results(shop.model) == ["Not run: the user did not approve this call."] * 2
    with pytest.raises(Conflict):
        shop.agent.resume(paused.turn_id, {paused.pending[0].id: True})
    assert shop.refunds == []


def test_calls_can_be_decided_on_the_spot():
    shop = Shop(TWO_REFUNDS, "Done.")
    reply = shop.agent.ask("Refund", approve=lambda call: call.arguments["amount"] < 100)
    assert (reply.status, shop.refunds) == ("completed", [5])


def test_a_retry_keeps_what_the_tools_did():
    shop, deltas = Shop(TWO_REFUNDS, Step("It went", fail_after=1), "Refunded 5 [1]."), []
    with pytest.raises(StreamCut) as caught:
        shop.agent.ask("Refund", approve=lambda call: call.arguments["amount"] == 5)
    reply = shop.agent.retry(caught.value.reply.turn_id, on_token=deltas.append)
    assert replayed(deltas) == reply.text == "Sure.\n\nRefunded 5 [1]."
    assert (shop.refunds, reply.citations[0].status) == ([5], "supported")
    with pytest.raises(Conflict, match="latest"):
        shop.agent.retry(caught.value.reply.turn_id)


def test_calls_in_an_answer_that_was_cut_short_never_run():
    class Cut:
        def complete(self, messages, params, on_token=None):
            return Completion("So", [call("refund", amount=12)], "length")

    reply = Shop().agent.replace(model=Cut()).ask("Refund")
    assert (reply.finish_reason, reply.tool_calls) == ("length", [])
