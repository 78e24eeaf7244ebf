"""Users' functions whose annotations name what is imported only for type checkers."""

from typing import TYPE_CHECKING

import pytest

from ontoken.agent import Agent, Tidy, tool
from ontoken.agent.eval import evaluate
from ontoken.providers import Stub, ToolCall

if TYPE_CHECKING:
    from decimal import Decimal

    from ontoken.agent import Reply, Transform


def test_they_serve_as_tool_retriever_transform_and_check(tmp_path):
    def price(count: int) -> Decimal:
        return count * 2

    def retrieve(query: str) -> list[Decimal]:
        return []

    def tidy() -> Transform:
        return Tidy()

    def check(reply: Reply) -> bool:
        return [call.status for call in reply.tool_calls] == ["done"]

    model = Stub(ToolCall("1", "price", {"count": 2}), "Four.")
    agent = Agent(model, tools=[price], documents=retrieve, transforms=[tidy])
    done = evaluate(agent, [{"question": "Price?", "python": check}], out=tmp_path)
    assert [result.passed for result in done.results()] == [True]


def test_a_type_that_the_model_must_send_is_asked_for_by_name():
    def refund(amounts: list[Decimal]):
        pass

    with pytest.raises(TypeError, match="import Decimal"):
        tool(refund)
