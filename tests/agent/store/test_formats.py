"""Every later version must open what each release wrote, on both databases.

    python -m tests.agent.store.test_formats

writes formats/VERSION.sql. Run it for a release, and never change a released file.
"""

import sqlite3
import tempfile
from contextlib import closing
from importlib.metadata import version
from pathlib import Path

import pytest

from ontoken.agent import Agent, tool
from ontoken.agent.store import Store
from ontoken.providers import Source, Step, Stub, ToolCall

FORMATS = Path(__file__).with_name("formats")
POLICY = "Returns are accepted within 30 days."


def agent_on(store, model, ran):
    def look_up(order: str):
        ran.append("look_up")
        return f"Order {order} cost 12.50."

    @tool(approval=True)
    def refund(order: str, amount: float):
        ran.append(f"refund {order} {amount}")

    def search(query, *_, **__):
        return [Source(1, "returns.md", POLICY, "Returns")]

    return Agent(model, tools=[look_up, refund], documents=search, store=store)


def write(path):
    calls = [
        ToolCall("a", "look_up", {"order": "A1"}),
        ToolCall("b", "refund", {"order": "A1", "amount": 12.5}),
    ]
    model = Stub(f"{POLICY} [1]", Step("One moment.", calls))
    with tempfile.TemporaryDirectory() as folder, closing(Store(f"{folder}/db")) as store:
        store.secret()
        agent = agent_on(store, model, [])
        first = agent.ask("Can I return it? ✅", user="ann", request_id="first")
        agent.ask("Refund it.", user="ann", conversation_id=first.conversation_id)
        agent.start("Cut off by a crash.", user="bob")
        with closing(sqlite3.connect(f"{folder}/db")) as connection:
            path.write_text("\n".join(connection.iterdump()) + "\n", encoding="utf-8")


@pytest.mark.parametrize("dump", sorted(FORMATS.glob("*.sql")), ids=lambda path: path.stem)
def test_a_released_store_goes_on(dump, sql, open_store):
    getattr(sql, "executescript", sql.execute)(dump.read_text(encoding="utf-8"))
    ran, model = [], Stub("Refunded.")
    agent = agent_on(open_store(), model, ran)
    (listed,) = agent.records.conversations.of("user:ann", "30 days")
    first, paused = agent.conversation(listed.id).turns
    assert (first.message, first.text) == ("Can I return it? ✅", f"{POLICY} [1]")
    assert [(each.source, each.status) for each in first.citations] == [("returns.md", "supported")]
    assert agent.ask(first.message, user="ann", request_id="first").turn_id == first.turn_id

    done = agent.resume(paused.turn_id, {paused.pending[0].id: True})
    assert (done.status, done.text) == ("completed", "One moment.\n\nRefunded.")
    assert ran == ["refund A1 12.5"]
    assert "Order A1 cost 12.50." in str(model.requests[-1].messages)

    (cut,) = agent.records.conversations.of("user:bob")
    assert agent.conversation(cut.id).turns[0].error.code == "interrupted"


def test_this_version_has_its_file():
    assert (FORMATS / f"{version('ontoken')}.sql").exists(), __doc__


if __name__ == "__main__":
    write(FORMATS / f"{version('ontoken')}.sql")
