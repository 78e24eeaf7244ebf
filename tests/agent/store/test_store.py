"""One suite for SQLite and Postgres."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from threading import Barrier

import pytest

from ontoken.agent import Agent, BadInput, Conflict, NotFound, Reply, tool
from ontoken.agent.store import Repeated, Store
from ontoken.agent.turn import Turn, new_id
from ontoken.providers import Step, Stub, ToolCall
from tests.support import eventually

ODD_IDS = ["", "a\0b", "\ud800", "'; --", "%s ? $1", "é" * 10_000]


def at_once(*works):
    """Each one's result or exception."""
    barrier = Barrier(len(works))

    def run(work):
        barrier.wait()
        return work()

    with ThreadPoolExecutor(len(works)) as pool:
        return [each.exception() or each.result() for each in [pool.submit(run, w) for w in works]]


def begin(store, conversation_id=None, key=None):
    turn = Turn(Reply(new_id("turn"), conversation_id or new_id("conv"), message="Hi"))
    store.turns.begin(turn, key, is_first=not conversation_id, scrub=str)
    return turn


def test_workers_that_start_at_once_migrate_once(open_store):
    stores = at_once(*[open_store] * 6)
    assert len(set(at_once(*[store.secret for store in stores]))) == 1


def test_a_newer_store_is_refused_untouched(open_store, sql):
    sql.execute("CREATE TABLE ontoken_schema (version INTEGER PRIMARY KEY)")
    sql.execute("INSERT INTO ontoken_schema VALUES (999)")
    with pytest.raises(BadInput, match=r"format 999.*upgrade ontoken"):
        open_store()
    assert sql.execute("SELECT * FROM ontoken_schema").fetchall() == [(999,)]
    sql.execute("CREATE TABLE ontoken_settings (name TEXT)")  # It was not made.


def test_any_id_is_merely_not_found(open_store):
    agent = Agent(Stub(), store=open_store())
    calls = [
        *(agent.reply, agent.stop, agent.retry, agent.conversation, agent.delete),
        lambda id: agent.resume(id, {"call": True}),
        lambda id: agent.ask("Hi", conversation_id=id or " "),
    ]
    for id in ODD_IDS:
        agent.records.conversations.rename(id, "Title")
        assert agent.ask("Hi", request_id=id).status == "completed"
        for call in calls:
            with pytest.raises(NotFound):
                call(id)


def test_any_text_is_kept_and_found(open_store):
    text = "Nul \0, 100% _sure_? $1 'Straße' 公园 ✅"
    reply = Agent(Stub(text), store=open_store()).ask(text, user="ann")
    other = Agent(Stub(), store=open_store())
    (turn,) = other.conversation(reply.conversation_id).turns
    assert (turn.message, turn.text) == (text, text)
    search = other.records.conversations.of
    found = [len(search("user:ann", query)) for query in ("STRASSE", "0% _s", "\0", "1%0", "n_l")]
    assert found == [1, 1, 1, 0, 0]


@pytest.mark.parametrize("title", ["Übersicht", "Отчёт", "Straße"])
def test_a_renamed_conversation_is_found_by_its_title(open_store, title):
    agent = Agent(Stub(), store=open_store())
    conversations = agent.records.conversations
    conversations.rename(agent.ask("Hi", user="ann").conversation_id, title)
    assert [each.title for each in conversations.of("user:ann", title)] == [title]


def test_one_request_on_many_workers_is_one_turn(open_store):
    stores = [open_store() for _ in range(4)]
    outcomes = at_once(*[partial(begin, store, key="key") for store in stores])
    (turn,) = [each for each in outcomes if isinstance(each, Turn)]
    repeats = [each.turn_id for each in outcomes if isinstance(each, Repeated)]
    assert repeats == [turn.reply.turn_id] * 3


def test_a_conversation_runs_one_turn_at_a_time(open_store):
    id = Agent(Stub(), store=open_store()).ask("Hi").conversation_id
    outcomes = at_once(*[partial(begin, open_store(), id) for _ in range(4)])
    assert sorted(type(each).__name__ for each in outcomes) == ["Conflict"] * 3 + ["Turn"]


def test_approving_on_many_workers_runs_the_call_once(open_store):
    ran = []

    @tool(approval=True)
    def refund():
        ran.append(1)

    model = Stub(ToolCall("1", "refund", {}), "Done.")
    agents = [Agent(model, tools=[refund], store=open_store()) for _ in range(4)]
    paused = agents[0].ask("Refund it.")
    yes = {paused.pending[0].id: True}
    outcomes = at_once(*[partial(agent.resume, paused.turn_id, yes) for agent in agents])
    assert (ran, sum(isinstance(each, Conflict) for each in outcomes)) == ([1], 3)


def test_another_worker_sees_the_draft_and_stops_the_turn(open_store):
    runner, other = (Agent(Stub(Step("So far", stall_after=2)), store=open_store()) for _ in "ab")
    run = runner.start("Hi")
    with ThreadPoolExecutor() as pool:
        pool.submit(run.execute, lambda _: None)
        eventually(lambda: other.reply(run.reply.turn_id).text == "So far")
        stopped = other.stop(run.reply.turn_id)
    assert (stopped.status, stopped.text) == ("stopped", "So far")


def test_only_a_turns_worker_saves_it_and_may_do_so_twice(open_store):
    mine, other = open_store(), open_store()
    turn = begin(mine)
    other.turns.save_drafts([(turn.reply.turn_id, "Not yours", 5)])
    assert mine.turns.get(turn.reply.turn_id).reply.text == ""
    turn.end("completed")
    with pytest.raises(Conflict):
        other.turns.save(turn)
    mine.turns.save(turn)
    mine.turns.save(turn)  # As after a commit whose answer was lost.
    assert other.turns.get(turn.reply.turn_id).reply.status == "completed"


def test_a_turn_that_its_worker_let_slip_is_failed(open_store):
    store = open_store()
    lost, held = begin(store).reply.turn_id, begin(store).reply.turn_id
    store.turns.roll_call({held})
    assert [store.turns.get(id).reply.status for id in (lost, held)] == ["failed", "running"]


def test_expiry_spares_a_running_turn(open_store):
    store = open_store()
    idle, running = Agent(Stub(), store=store).ask("Hi"), begin(open_store()).reply
    store.conversations.expire(0)
    assert store.conversations.get(running.conversation_id).title == "Hi"
    with pytest.raises(NotFound):
        store.turns.get(idle.turn_id)


@pytest.mark.parametrize(
    "address", ["postgresql:/me:hunter2@db/chat", "host=db password=hunter2", "me:hunter2@db/chat"]
)
def test_a_mistyped_address_does_not_become_a_file(address, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(BadInput, match="Name the store"):
        Store(address)
    assert not list(tmp_path.iterdir())
