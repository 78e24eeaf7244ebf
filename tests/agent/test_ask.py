import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from ontoken.agent import Agent, BadInput, Conflict, Documents, NotFound, TooLarge, TurnFailed
from ontoken.providers import Completion, Fallback, Step, StreamCut, Stub, TokenDelta, ToolCall
from tests.support import eventually, replayed


class Mute:
    def complete(self, messages, params, on_token=None):
        return Completion("All at once.", metadata={"reasoning": "Hm."})


def texts(request):
    return [(message.role, message.content) for message in request.messages[1:]]


def test_streamed_and_buffered_give_the_same_reply():
    model, deltas = Stub(Step("One two three.", reasoning="Let me count.", cost_usd=0.5)), []
    streamed, buffered = (
        Agent(model).ask("Count", on_token=deltas.append),
        Agent(model).ask("Count"),
    )
    assert [request.streamed for request in model.requests] == [True, False]
    for reply in (streamed, buffered):
        assert (reply.status, reply.finish_reason) == ("completed", "stop")
        assert (reply.text, reply.reasoning) == ("One two three.", "Let me count.")
        assert (reply.tokens_out, reply.cost_usd, reply.model) == (6, 0.5, "stub")
    *pieces, terminal = deltas
    assert [each.delta for each in pieces if each.delta] == ["One ", "two ", "three."]
    assert {(each.finish_reason, each.tokens_in, each.tokens_out) for each in pieces} == {
        (None, 0, 0)
    }
    assert (terminal.finish_reason, terminal.tokens_in) == ("stop", streamed.tokens_in)
    assert [each.latency_ms for each in deltas] == sorted(each.latency_ms for each in deltas)


def test_events_come_in_order_and_are_counted():
    seen = []
    reply = Agent(Stub("Hi")).ask("Hi", on_token=seen.append, on_event=seen.append)
    pair = ["node_started", "node_completed"]
    assert [getattr(each, "type", "delta") for each in seen] == [
        *["graph_topology", *pair, "node_started", "delta", "cost_updated", "node_completed"],
        *[*pair, "delta", "interaction_logged", "turn_completed"],
    ]
    assert seen[0].nodes == ["retrieve", "generate", "tools", "verify"]
    assert (seen[-1].reply, reply.last_event_id) == (reply, len(seen))


def test_an_adapter_that_cannot_stream_gives_one_delta():
    deltas = []
    reply = Agent(Mute()).ask("Hi", on_token=deltas.append)
    assert [(d.delta, d.finish_reason) for d in deltas] == [("All at once.", None), ("", "stop")]
    assert (reply.reasoning, reply.tokens_in, reply.cost_usd) == ("Hm.", None, None)


def test_an_adapter_whose_deltas_fall_short_is_put_right():
    class Forgetful:
        def complete(self, messages, params, on_token=None):
            on_token(TokenDelta("Half"))
            return Completion("Half and half.")

    deltas = []
    assert Agent(Forgetful()).ask("Hi", on_token=deltas.append).text == "Half and half."
    assert replayed(deltas) == "Half and half."


def test_a_conversation_remembers_without_old_citation_numbers():
    model = Stub("Paris [1].", "Rome.")
    agent = Agent(model)
    first = agent.ask("France?")
    agent.ask("Italy?", conversation_id=first.conversation_id)
    assert texts(model.requests[1]) == [
        ("user", "France?"),
        ("assistant", "Paris."),
        ("user", "Italy?"),
    ]
    turns = agent.conversation(first.conversation_id).turns
    assert [(turn.message, turn.text) for turn in turns] == [
        ("France?", "Paris [1]."),
        ("Italy?", "Rome."),
    ]


def test_documents_are_cited(tmp_path):
    (tmp_path / "returns.md").write_text("Customers may return shoes within 45 days.")
    (tmp_path / "hours.md").write_text("The shop opens at nine.")
    reply = Agent(documents=Documents(tmp_path)).ask("How long to return shoes?")
    assert "45 days" in reply.text
    assert [(each.source, each.status) for each in reply.citations] == [("returns.md", "supported")]


def test_citations_are_checked_where_blocking_is_allowed():
    results = []

    def offload(work):
        results.append(work())
        return results[-1]

    passages = [("a", "Cats purr.")]
    reply = Agent(Stub("Cats purr [1]."), documents=lambda _: passages, offload=offload).ask("Why?")
    assert results == [passages, reply.citations]


@pytest.mark.parametrize(("answer", "trips"), [("See [1].", 0), ("```\nxs[1]\n```", 3)])
def test_markdown_is_parsed_where_blocking_is_allowed(answer, trips):
    taken = []
    agent = Agent(Stub(answer), offload=lambda work: taken.append(work) or work())
    agent.ask("And?", conversation_id=agent.ask("How?").conversation_id)
    assert len(taken) == trips


def test_a_plain_function_can_be_the_retriever():
    def search(query, user):
        return [("a", f"{user} asked {query}"), {"source": "b", "text": "Cats purr."}]

    model = Stub("Cats purr [2].")
    reply = Agent(model, documents=search).ask("why", user="ann")
    assert model.requests[0].messages[-1].sources[0].text == "ann asked why"
    assert [(each.source, each.status) for each in reply.citations] == [("b", "supported")]
    with pytest.raises(TurnFailed, match="source and a text"):
        Agent(model, documents=lambda query: ["bare"]).ask("why")


@pytest.mark.parametrize(("location", "stored"), [(3, "3"), (None, "")])
def test_a_retrievers_location_need_not_be_text(location, stored):
    passage = {"source": "a", "text": "Cats purr.", "location": location}
    agent = Agent(Stub("Cats purr [1]."), documents=lambda query: [passage])
    assert agent.reply(agent.ask("Why?").turn_id).citations[0].location == stored


def test_a_turn_that_could_not_be_read_back_fails_and_spares_its_conversation():
    agent = Agent(Stub("Fine."), after=[lambda state: {"follow_ups": [1]}])
    with pytest.raises(TurnFailed, match=r"got `int`.*user"):
        agent.ask("Hi", user=42)
    with pytest.raises(TurnFailed, match="follow_ups") as caught:
        agent.ask("Hi")
    assert agent.wait(caught.value.reply.turn_id).status == "failed"


def test_a_draft_that_cannot_be_saved_does_not_end_the_saving_of_others(caplog):
    agent = Agent(Stub(Step(["\ud83d"], stall_after=1), Step(["So far"], stall_after=1)))
    with ThreadPoolExecutor() as pool:
        runs = [agent.start("Hi"), agent.start("Hi")]
        try:
            pool.submit(runs[0].execute, str)
            eventually(lambda: "cannot be saved" in caplog.text)
            runs[0].cancel.cancel()
            pool.submit(runs[1].execute, str)
            stored = agent.records.turns.get
            eventually(lambda: stored(runs[1].reply.turn_id).reply.text == "So far")
        finally:
            for run in runs:
                run.cancel.cancel()


@pytest.mark.parametrize(
    ("message", "error"),
    [
        ("", BadInput),
        (" \n", BadInput),
        (None, BadInput),
        ("\ud800", BadInput),
        ("x" * 100_001, TooLarge),
    ],
    ids=range(5),
)
def test_a_bad_message_is_refused_before_the_model(message, error):
    model = Stub()
    with pytest.raises(error):
        Agent(model).ask(message)
    assert not model.requests


def test_a_conversation_is_its_owners():
    agent = Agent(Stub())
    mine = agent.ask("Hi", user="ann").conversation_id
    for conversation_id, user in ((mine, "bob"), (mine, None), ("nonsense", "ann")):
        with pytest.raises(NotFound):
            agent.ask("Hi", conversation_id=conversation_id, user=user)


def test_a_failure_is_raised_stored_and_has_no_terminal_delta():
    agent, deltas = Agent(Stub(Step("Paris is lovely", fail_after=2), "Fine.")), []
    with pytest.raises(StreamCut) as caught:
        agent.ask("Where?", on_token=deltas.append)
    stored = agent.reply(caught.value.reply.turn_id)
    assert (stored.status, stored.text, stored.finish_reason) == ("failed", "Paris is ", None)
    assert (stored.error.code, stored.tokens_out) == ("stream_cut", None)
    assert not any(delta.finish_reason for delta in deltas)
    again = agent.retry(stored.turn_id)
    assert [turn.text for turn in agent.conversation(again.conversation_id).turns] == ["Fine."]


def test_an_unforeseen_errors_words_reach_neither_reader_nor_log(caplog):
    agent, events = Agent(Stub(ValueError("sk-secret"))), []
    with pytest.raises(ValueError, match="sk-secret"):
        agent.ask("Hi", on_event=events.append)
    assert "ValueError" in events[-1].message
    assert "sk-secret" not in repr(events) + caplog.text


@pytest.mark.parametrize("backup", [Stub("It is Lyon."), Mute()])
def test_failover_in_a_later_round_keeps_the_earlier_words(backup):
    def look() -> str:
        return "found"

    first = Step("Looking.", [ToolCall("", "look", {})])
    model = Fallback(Stub(first, Step("Paris is", reasoning="Hmm", fail_after=2)), backup)
    deltas = []
    reply = Agent(model, tools=[look]).ask("Where?", on_token=deltas.append)
    assert reply.text in ("Looking.\n\nIt is Lyon.", "Looking.\n\nAll at once.")
    assert replayed(deltas) == reply.text
    assert "Hmm" not in reply.reasoning
    assert [attempt["code"] for attempt in reply.metadata["abandoned"]] == ["stream_cut"]


@pytest.mark.parametrize("error", [RuntimeError("mine"), StreamCut("mine"), KeyboardInterrupt()])
def test_an_exception_from_the_callback_stops_the_turn(error):
    backup, events = Stub("Never."), []
    agent = Agent(Fallback(Stub("One two three"), backup))

    def on_token(delta):
        if delta.delta == "two ":
            raise error

    with pytest.raises(type(error)) as caught:
        agent.ask("Count", on_token=on_token, on_event=events.append)
    stored = agent.reply(events[0].turn_id)
    assert caught.value is error
    assert (stored.status, stored.text, backup.requests) == ("stopped", "One two ", [])


def test_stop_interrupts_a_silent_model_and_keeps_the_text():
    agent, deltas, events = Agent(Stub(Step("Step one", stall_after=2), "Next.")), [], []
    with ThreadPoolExecutor() as pool:
        asking = pool.submit(agent.ask, "Go", on_token=deltas.append, on_event=events.append)
        eventually(lambda: replayed(deltas) == "Step one")
        with pytest.raises(Conflict):
            agent.ask("Too soon", conversation_id=events[0].conversation_id)
        stopped = agent.stop(events[0].turn_id)
    assert stopped == asking.result()
    assert (stopped.status, stopped.text, stopped.tokens_out) == ("stopped", "Step one", None)
    assert deltas[-1].finish_reason == "stopped"
    assert agent.ask("On", conversation_id=stopped.conversation_id).text == "Next."


def test_stop_works_from_inside_a_callback():
    agent, events = Agent(Stub("One two three")), []
    reply = agent.ask(
        "Go", on_event=events.append, on_token=lambda _: agent.stop(events[0].turn_id)
    )
    assert (reply.status, reply.text) == ("stopped", "One ")


def test_a_repeated_request_gives_the_first_turn_to_its_owner_alone():
    model, deltas = Stub("First.", "Other."), []
    agent = Agent(model)
    first = agent.ask("Hi", request_id="1", user="ann")
    assert agent.ask("Hi", request_id="1", user="ann", on_token=deltas.append) == first
    assert (replayed(deltas), deltas[-1].finish_reason) == ("First.", "stop")
    assert agent.ask("Hi", request_id="1", user="bob").text == "Other."
    assert agent.ask("Mine", request_id="1").turn_id != agent.ask("Yours", request_id="1").turn_id


def test_one_agent_serves_many_threads():
    agent = Agent(Stub(lambda messages, params: f"Echo {messages[-1].content}"))
    together = threading.Barrier(16)

    def ask(number):
        together.wait()
        return agent.ask(str(number)).text

    with ThreadPoolExecutor(16) as pool:
        assert list(pool.map(ask, range(16))) == [f"Echo {number}" for number in range(16)]


def test_memory_holds_a_bounded_number_of_conversations(monkeypatch):
    monkeypatch.setattr("ontoken.agent.store.CONVERSATIONS_IN_MEMORY", 10)
    agent = Agent(Stub())
    replies = [agent.ask("Hi") for _ in range(100)]
    assert agent.reply(replies[-5].turn_id) == replies[-5]
    with pytest.raises(NotFound):
        agent.reply(replies[0].turn_id)
