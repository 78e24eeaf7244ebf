"""Transforms, trailing blocks and envelopes, through a whole turn."""

import json
import random

import pydantic
import pytest

from ontoken.agent import Agent, Redact, Tidy, TurnFailed, tool
from ontoken.providers import Fallback, Step, StreamCut, Stub, ToolCall
from tests.support import replayed

SECRET = "123-45-6789"
HIDE = Redact(r"\d{3}-\d{2}-\d{4}")


class Triage(pydantic.BaseModel, extra="forbid"):
    urgent: bool


def block(**facts):
    return f"\n<reply_data>{json.dumps(facts)}</reply_data>"


def ask(answer, seed=0, **settings):
    """The reply, having checked that a stream cut at random says the same as a buffered call."""
    cuts = sorted(random.Random(seed).sample(range(len(answer)), len(answer) // 3))
    pieces = [answer[a:b] for a, b in zip([0, *cuts], [*cuts, None], strict=True)]
    agent, deltas = Agent(Stub(Step(pieces)), **settings), []
    whole, streamed = agent.ask("Hi"), agent.ask("Hi", on_token=deltas.append)
    assert replayed(deltas) == streamed.text == whole.text
    assert (streamed.follow_ups, streamed.data) == (whole.follow_ups, whole.data)
    return streamed


@pytest.mark.parametrize("seed", range(10))
def test_words_stream_and_facts_arrive_whole(seed):
    reply = ask(
        f"##Yes\n\n\n\n{SECRET} ✅" + block(follow_ups=["Why?", 3, " "]),
        seed,
        transforms=[Tidy, HIDE],
    )
    assert (reply.text, reply.follow_ups) == ("## Yes\n\n[redacted] ✅", ["Why?"])
    envelope = json.dumps({"text": 'Say "✅"\n😀', "kind": "answer", "urgent": True})
    reply = ask(f"```json\n{envelope}\n```", seed, reply_format="envelope", reply_model=Triage)
    assert (reply.text, reply.kind, reply.data) == ('Say "✅"\n😀', "answer", Triage(urgent=True))


@pytest.mark.parametrize("tail", ["", block(urgent="perhaps"), '\n<reply_data>{"urg'])
def test_a_missing_or_broken_block_costs_the_answer_nothing(tail):
    reply = ask("All of it." + tail, reply_model=Triage)
    assert (reply.status, reply.text, reply.data) == ("completed", "All of it.", None)


def test_an_envelope_asks_for_json_and_must_be_whole():
    model = Stub('{"kind": "answer", "text": "Half an ans')
    with pytest.raises(TurnFailed, match="envelope"):
        Agent(model, reply_format="envelope").ask("Hi")
    assert model.requests[0].params.response_format == "json"


def test_a_whole_string_function_is_refused_with_the_remedy():
    with pytest.raises(TypeError, match="feed"):
        Agent(Stub(), transforms=[str.upper])


def test_transforms_restart_at_a_failover():
    model, deltas = Fallback(Stub(Step(["It is 123-45-"], fail_after=1)), Stub("6789 units.")), []
    reply = Agent(model, transforms=[HIDE]).ask("Hi", on_token=deltas.append)
    assert replayed(deltas) == reply.text == "6789 units."


def test_text_that_was_held_back_stays_hidden_after_a_failure():
    with pytest.raises(StreamCut) as caught:
        Agent(Stub(Step(["It is 123-45-678"], fail_after=1)), transforms=[HIDE]).ask(
            "Hi", on_token=str
        )
    assert caught.value.reply.text == "It is "


def test_what_is_redacted_reaches_neither_reader_nor_store(tmp_path):
    @tool
    def look(number: str):
        return f"The holder of {number} is Ann."

    looking = Step(f"Checking {SECRET}.", [ToolCall("", "look", {"number": SECRET})], list(SECRET))
    answer = f"Her number is {SECRET} [1]." + block(follow_ups=[f"Is {SECRET} valid?"])
    model, seen = Stub(looking, Step(answer, reasoning=SECRET)), []
    agent = Agent(
        model,
        tools=[look],
        documents=lambda query: [(f"{SECRET}.md", f"Her number is {SECRET}.")],
        transforms=[HIDE],
        store=tmp_path / "store.db",
    )
    reply = agent.ask("Who?", on_token=seen.append, on_event=seen.append)
    assert model.requests[1].messages[-1].sources[0].text == f"The holder of {SECRET} is Ann."
    assert (reply.citations[0].quote, reply.citations[0].status) == (
        "Her number is [redacted].",
        "supported",
    )
    assert reply.follow_ups == ["Is [redacted] valid?"]
    stored = b"".join(path.read_bytes() for path in tmp_path.glob("store.db*") if path.is_file())
    assert b"Her number" in stored
    assert SECRET.encode() not in stored + repr(seen).encode()


@pytest.mark.parametrize(
    "decline",
    [
        lambda agent, paused: agent.resume(paused.turn_id, {paused.pending[0].id: False}),
        lambda agent, paused: agent.stop(paused.turn_id),
        lambda agent, paused: agent.retry(paused.turn_id),
        lambda agent, paused: agent.ask("No", conversation_id=paused.conversation_id),
    ],
    ids=["resume", "stop", "retry", "new message"],
)
def test_arguments_are_exact_only_while_they_await_approval(decline):
    @tool(approval=True)
    def erase(number: str): ...

    model = Stub(ToolCall("", "erase", {"number": SECRET}), "All right.")
    agent = Agent(model, tools=[erase], transforms=[HIDE])
    paused = agent.ask("Erase her.")
    assert paused.pending[0].arguments == {"number": SECRET}
    decline(agent, paused)
    assert agent.reply(paused.turn_id).tool_calls[0].arguments == {"number": "[redacted]"}
