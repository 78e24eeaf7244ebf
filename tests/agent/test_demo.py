import pytest

from ontoken.agent import demo
from ontoken.agent.testing import assert_streams
from ontoken.providers import Stub, ToolCall


@pytest.mark.parametrize("question", demo.agent.starters)
def test_each_starter_gets_a_cited_answer(question):
    assert {each.status for each in demo.agent.ask(question).citations} == {"supported"}


def test_a_refund_needs_approval_and_cannot_exceed_the_order(monkeypatch):
    monkeypatch.setattr(demo, "refunded", {})
    refund = ToolCall("", "refund", {"order_id": "a1042", "amount": 100})
    stock = ToolCall("", "check_stock", {"sku": "SKU-77-B"})
    agent = demo.agent.replace(model=Stub([stock, refund, refund], "Done."))
    paused = agent.ask("Refund A1042")
    assert demo.look_up_order("A1042")["refunded"] == "0.00"
    reply = agent.resume(paused.turn_id, {call.id: True for call in paused.pending})
    assert sorted(call.status for call in reply.tool_calls) == ["done", "done", "failed"]
    assert demo.look_up_order("A1042")["refunded"] == "100.00"


def test_the_demo_streams():
    assert assert_streams(demo.agent) is None
