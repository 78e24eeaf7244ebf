import pytest

from ontoken.agent import Agent
from ontoken.providers import Completion, ContextOverflow, Stub, ToolCall

WINDOW = 8000


def tokens(messages):
    texts = [m.content + "".join(source.text for source in m.sources) for m in messages]
    return sum(len(text.encode()) for text in texts) // 3


def check_shape(messages):
    calls = [call.id for message in messages for call in message.tool_calls]
    assert calls == [message.tool_call_id for message in messages if message.role == "tool"]
    assert messages[0].content.startswith("Be kind.")
    assert messages[1].role == "user"


def dump():
    return "log line\n" * 60_000


def small_model(limit):
    def answer(messages, params):
        check_shape(messages)
        if tokens(messages) > WINDOW:
            return ContextOverflow("Too long.", limit)
        if messages[-1].content.startswith("Dump"):
            return [ToolCall("", "dump", {})] * 3
        return "word " * 300

    return Stub(answer)


def converse(agent, messages):
    conversation_id = None
    for message in messages:
        reply = agent.ask(message, conversation_id=conversation_id)
        conversation_id = reply.conversation_id
        assert reply.status == "completed"


def test_a_known_window_is_never_exceeded():
    model = small_model(None)
    agent = Agent(model, instructions="Be kind.", tools=[dump], context_tokens=WINDOW)
    converse(agent, [f"{'Dump' if n % 3 == 0 else 'Say'} {n}" for n in range(60)])
    assert max(tokens(request.messages) for request in model.requests) <= WINDOW
    questions = [each.content for each in model.requests[-1].messages if each.role == "user"]
    assert questions[-3:] == ["Dump 57", "Say 58", "Say 59"]


@pytest.mark.parametrize("limit", [None, WINDOW])
def test_an_overflow_leads_to_one_tighter_try(limit):
    model = small_model(limit)
    converse(Agent(model, instructions="Be kind.", tools=[dump]), ["Dump", *["Say"] * 80, "Dump"])
    assert "too long.]" in model.requests[2].messages[-1].sources[0].text


def test_what_cannot_be_made_to_fit_fails_and_does_not_spoil_the_next_turn():
    model = small_model(None)
    agent = Agent(model, instructions="Be kind.")
    with pytest.raises(ContextOverflow) as caught:
        agent.ask("long " * 19_000)
    assert len(model.requests) == 1
    assert agent.ask("Short", conversation_id=caught.value.reply.conversation_id).text


def test_an_echo_goes_back_only_within_its_turn():
    seen = []

    class Signing:
        def complete(self, messages, params, on_token=None):
            seen.append([message.echo for message in messages if message.tool_calls])
            if messages[-1].content == "Dump":
                return Completion("", [ToolCall("", "dump", {})], metadata={"echo": {"sig": 1}})
            return Completion("Done.")

    converse(Agent(Signing(), tools=[dump]), ["Dump", "Say"])
    assert seen == [[], [{"sig": 1}], [None]]
