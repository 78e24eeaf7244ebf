import traceback

import pytest

from ontoken.agent import Agent, BadInput, Unavailable
from ontoken.agent.store import Store
from ontoken.providers import Stub
from tests.agent.store.test_store import begin
from tests.support import free_port
from tests.support.services import PASSWORD

NOW = "date_part('epoch', now())"


@pytest.fixture
def url(postgres):
    return postgres.new_database()


@pytest.mark.parametrize(
    ("silent_for", "witness_for", "status"),
    [(3, 600, "running"), (60, 0, "running"), (11, 6, "failed")],
)
def test_a_silence_counts_only_if_another_worker_got_through(
    open_store, sql, silent_for, witness_for, status
):
    store = open_store()
    turn_id = begin(store).reply.turn_id
    sql.execute("UPDATE ontoken_turns SET worker = 'silent'")
    add = f"INSERT INTO ontoken_workers VALUES (%s, {NOW} - %s, {NOW} - %s)"
    sql.execute(add, ("silent", 9999, silent_for))
    sql.execute(add, ("witness", witness_for, 0))
    assert store.turns.get(turn_id).reply.status == status


def test_service_returns_by_itself(open_store, postgres, caplog):
    agent = Agent(Stub(), store=open_store())
    first = agent.ask("Hi")
    postgres.restart()  # Its idle connections are now dead, which no caller should notice.
    agent.ask("Again", conversation_id=first.conversation_id)
    with postgres.away(), pytest.raises(Unavailable, match="Postgres"):
        agent.ask("Lost", conversation_id=first.conversation_id)
    turns = agent.conversation(first.conversation_id).turns
    assert [turn.message for turn in turns] == ["Hi", "Again"]
    assert PASSWORD not in caplog.text


@pytest.mark.parametrize(
    ("password", "cause"),
    [
        ("hunter2", "password authentication failed"),
        *((f"hunter2{mark}hunter2", "percent-encoded") for mark in "@/?#% "),
    ],
)
def test_no_error_holds_the_password(url, password, cause):
    with pytest.raises(BadInput, match=cause) as refusal:
        Store(url.replace(PASSWORD, password))
    assert "hunter2" not in "".join(traceback.format_exception(refusal.value))


def test_a_database_that_cannot_serve_is_refused(url, sql):
    with pytest.raises(BadInput, match="Connection refused"):
        Store(f"postgresql://127.0.0.1:{free_port()}/chat")
    sql.execute("CREATE DATABASE latin ENCODING 'LATIN1' TEMPLATE template0")
    with pytest.raises(BadInput, match="UTF8"):
        Store(url.rpartition("/")[0] + "/latin")
