import logging

import pytest

from ontoken.agent import Agent, tool
from ontoken.providers import BadRequest, Fallback, Step, Stub, ToolCall
from ontoken.server import create_app
from tests.server.production import scraped, shop_on
from tests.server.vendor import SILENCE
from tests.support import eventually
from tests.support.server import until

PRIVATE = "A secret"
STREAM = {"Accept": "text/event-stream"}


@tool(approval=True)
def refund():
    raise ValueError(PRIVATE)


@pytest.fixture
def client_for(tmp_path):
    apps = []

    def make(model):
        apps.append(create_app(Agent(model, tools=[refund]), store=tmp_path / "store.db"))
        return apps[-1].test_client()

    yield make
    for app in apps:
        app.extensions["ontoken"].agent.records.close()


def test_a_streamed_turn_with_a_failover(client_for):
    whole = Step("one two three", wait=0.03, rate=100, cost_usd=0.25)
    client = client_for(Fallback(Stub(Step(fail_after=0)), Stub(whole)))
    client.post("/api/chat", json={"message": "Hi"}, headers=STREAM, buffered=True)
    eventually(lambda: scraped(client)["turns_total completed"] == 1)
    figures = scraped(client)
    wanted = {
        "failovers_total": 1,
        "tokens_total out": 3,
        "cost_usd_total": 0.25,
        "first_token_seconds_count": 1,
        "first_token_seconds_bucket 0.025": 0,
        "inter_token_seconds_count": 2,
        "inter_token_seconds_bucket 0.005": 0,
        "open_streams": 0,
        "running_turns": 0,
    }
    assert {name: figures[name] for name in wanted} == wanted
    assert figures["inter_token_seconds_sum"] >= 0.019


def test_a_resumed_turn_counts_nothing_twice_and_logs_hold_no_text(client_for, caplog):
    caplog.set_level(logging.INFO)
    asking = Step(PRIVATE, [ToolCall("1", "refund", {})], cost_usd=1)
    client = client_for(Stub(asking, Step(PRIVATE, cost_usd=2), BadRequest(PRIVATE)))
    paused = client.post("/api/chat", json={"message": PRIVATE}).json
    decisions = {paused["pending"][0]["id"]: True}
    client.post(f"/api/turns/{paused['turn_id']}/resume", json={"decisions": decisions})
    eventually(lambda: scraped(client)["turns_total completed"])
    failed = client.post("/api/chat", json={"message": PRIVATE}).json
    figures = scraped(client)
    outcomes = [figures[f"turns_total {name}"] for name in ("paused", "failed", "stopped")]
    assert (outcomes, figures["cost_usd_total"], figures["tokens_total out"]) == ([1, 1, 0], 3, 5)
    assert figures["first_token_seconds_count"] == 1
    assert f"{paused['turn_id']} completed" in caplog.text
    assert f"{failed['turn_id']} failed" in caplog.text
    assert PRIVATE not in caplog.text


def test_a_turn_that_breaks_unforeseen_is_logged_and_ends_in_an_error(client_for, caplog):
    client = client_for(Stub("Half a character: \ud83d"))
    events = client.post("/api/chat", json={"message": "Hi"}, headers=STREAM).text
    assert events.split("\n\n")[-2].split("\n")[1] == "event: error"
    assert "UnicodeEncodeError" in caplog.text


def test_an_answer_that_was_not_stored_is_not_given_as_completed(client_for, monkeypatch):
    monkeypatch.setattr("ontoken.agent.run.Run.save", lambda run: 1 / 0)
    response = client_for(Stub()).post("/api/chat", json={"message": "Hi"})
    assert (response.status_code, response.json["error"]["code"]) == (500, "internal_error")


def test_a_stream_is_open_until_its_reader_leaves(vendor, tmp_path):
    with shop_on(vendor, "--store", tmp_path / "db", ONTOKEN_HEARTBEAT_SECONDS="0.1") as api:
        turn_id = api.submit(vendor.script(["A", SILENCE]).message)
        api.request("HEAD", f"/api/turns/{turn_id}/events")
        with api.following(turn_id) as stream:
            until(stream, "A")
            assert scraped(api)["open_streams"] == 1
        eventually(lambda: scraped(api)["open_streams"] == 0)
        api.post(f"/api/turns/{turn_id}/stop")
        eventually(lambda: f"Turn {turn_id} stopped" in api.process.output())
