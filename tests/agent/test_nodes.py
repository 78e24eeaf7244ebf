import pydantic
import pytest
from langgraph.graph import START, StateGraph

from ontoken.agent import Agent, Node, State, TurnFailed, tool
from ontoken.providers import Stub, ToolCall
from tests.support import replayed


def test_a_guard_can_answer_in_the_models_place():
    def guard(state):
        return {"answer": "I cannot discuss that."} if "salary" in state["message"] else None

    model, events, deltas = Stub("Fine."), [], []
    agent = Agent(model, before=[Node(guard, label="Checking the topic")])
    reply = agent.ask("His salary?", on_event=events.append, on_token=deltas.append)
    assert replayed(deltas) == reply.text == "I cannot discuss that."
    assert (reply.status, reply.finish_reason, model.requests) == ("completed", "stop", [])
    assert (events[0].nodes[0], events[0].edges[0]) == ("guard", ("guard", "retrieve"))
    assert events[1].label == "Checking the topic"
    assert agent.ask("Hello").text == "Fine."


def test_a_route_outlives_a_pause():
    @tool(approval=True)
    def refund(): ...

    def route(state):
        return {"model": "billing", "instructions": "Talk about money."}

    billing = Stub(ToolCall("", "refund", {}), "From billing.")
    agent = Agent(Stub(), models={"billing": billing}, tools=[refund], before=[route])
    paused = agent.ask("Refund")
    assert agent.resume(paused.turn_id, {paused.pending[0].id: True}).text == "From billing."
    assert "Talk about money." in billing.requests[1].messages[0].content


def test_a_later_node_takes_an_answer_back_with_a_reset():
    def review(state):
        if any(citation.status != "supported" for citation in state["citations"]):
            return {"answer": "I am not sure.", "metadata": {"withheld": True}}
        return None

    deltas = []
    reply = Agent(Stub("It is free [4]."), after=[review]).ask("Price?", on_token=deltas.append)
    assert replayed(deltas) == reply.text == "I am not sure."
    assert (reply.citations, reply.metadata) == ([], {"withheld": True})


def test_the_facts_of_an_answer_are_taken_back_with_it():
    class Pay(pydantic.BaseModel):
        salary: int

    model = Stub('{"kind": "answer", "text": "It is 90.", "salary": 90}')
    agent = Agent(model, reply_format="envelope", reply_model=Pay)
    assert agent.ask("Pay?").data == Pay(salary=90)
    model = Stub('It is 90.\n<reply_data>{"salary": 90}</reply_data>')
    for each in (agent, Agent(model, reply_model=Pay)):
        reply = each.replace(after=[lambda state: {"answer": "No."}]).ask("Pay?")
        assert (reply.text, reply.kind, reply.data) == ("No.", None, None)


def test_a_node_may_return_the_state_that_it_changed_in_place():
    def note(state):
        state["follow_ups"].append("Why?")
        state["metadata"]["seen"] = True
        return state

    reply = Agent(Stub(), after=[note]).ask("Hi")
    assert (reply.follow_ups, reply.metadata) == (["Why?"], {"seen": True})


def test_none_is_no_change():
    agent = Agent(Stub("Fine."), before=[lambda state: {"model": None, "instructions": None}])
    assert agent.reply(agent.ask("Hi").turn_id).text == "Fine."


def test_a_compiled_graph_is_a_node():
    inner = StateGraph(State).add_node(
        "expand", lambda state: {"query": state["query"] + " policy"}
    )
    node = Node(inner.add_edge(START, "expand").compile(), name="rewrite")
    model = Stub()
    Agent(model, before=[node], documents=lambda query: [("q", query)]).ask("returns")
    assert model.requests[0].messages[-1].sources[0].text == "returns policy"


def test_mistakes_in_nodes_are_named():
    def verify(state): ...

    with pytest.raises(ValueError, match="distinct names"):
        Agent(Stub(), after=[verify])
    with pytest.raises(TurnFailed, match="changed user"):
        Agent(Stub(), before=[lambda state: {"user": "root"}]).ask("Hi")
