"""A database that is locked, frozen or gone, and a Redis that is."""

import sqlite3
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from ontoken.agent.store.postgres import CONNECTIONS, LEASE_SECONDS
from tests.server.production import shop_on
from tests.server.vendor import SILENCE
from tests.support import eventually
from tests.support.server import screen, until
from tests.support.services import PASSWORD, shared_setup
from tests.support.services import postgres as postgres
from tests.support.services import redis as redis


@pytest.fixture(scope="module")
def shared(postgres, redis):
    return shared_setup(postgres, redis)


@pytest.fixture(scope="module")
def pair(vendor, shared):
    with shop_on(vendor, *shared) as one, shop_on(vendor, *shared) as two:
        yield one, two
        for output in (one.process.output(), two.process.output()):
            assert PASSWORD not in output and "Traceback" not in output


def health(api):
    return api.get("/healthz").json().get("status", "unavailable")


def test_a_locked_sqlite_file_freezes_nothing_and_loses_nothing(vendor, tmp_path):
    go, path = threading.Event(), tmp_path / "store.db"
    with shop_on(vendor, "--store", path) as api, ThreadPoolExecutor(20) as pool:
        script = vendor.script(["A", go, "B"])
        running = [api.submit(script.message) for _ in range(10)]
        with closing(sqlite3.connect(path, isolation_level=None)) as other:
            with api.following(running[0]) as stream:
                other.execute("BEGIN IMMEDIATE")
                waiting = [pool.submit(api.submit, script.message) for _ in range(10)]
                go.set()
                until(stream, "AB")
            assert health(api) == "ok"
            assert not any(each.done() for each in waiting)
            other.execute("COMMIT")
            turns = running + [each.result() for each in waiting]
            assert {api.settled(turn_id)["text"] for turn_id in turns} == {"AB"}
            saved = "SELECT count(*) FROM ontoken_turns WHERE worker IS NULL"
            assert other.execute(saved).fetchone() == (20,)


def test_a_locked_row_holds_up_no_other_turn(pair, postgres, shared, vendor):
    (one, two), go, finish = pair, threading.Event(), threading.Event()
    locked = one.submit(vendor.script([go, "Held", SILENCE]).message)
    conversation = f"/api/conversations/{one.reply(locked)['conversation_id']}"
    with ThreadPoolExecutor(2 * CONNECTIONS) as pool, postgres.locking(shared[1], locked):
        waiting = [
            pool.submit(one.request, "PATCH", conversation, json={"title": "New"})
            for _ in range(2 * CONNECTIONS)
        ]
        go.set()
        free = one.submit(vendor.script(["So far", finish, ", so good."]).message)
        eventually(lambda: two.reply(free)["text"] == "So far")
        finish.set()
        assert two.events(free)[-1].data["text"] == "So far, so good."
        assert (two.reply(locked)["status"], two.reply(locked)["text"]) == ("running", "")
        assert not any(each.done() for each in waiting)
    assert {each.result().status_code for each in waiting} == {204}
    eventually(lambda: two.reply(locked)["text"] == "Held")
    assert two.post(f"/api/turns/{locked}/stop").json()["status"] == "stopped"


def test_while_postgres_is_down_requests_are_told_and_turns_wait(pair, postgres, vendor):
    (one, two), go = pair, threading.Event()
    turn_id = one.submit(vendor.script(["A", go, "B"]).message)
    with two.following(turn_id) as stream:
        seen = until(stream, "A")
        with postgres.away():
            refusal = two.post("/api/turns", message="Hi")
            assert (refusal.status_code, refusal.json()["error"]["code"]) == (503, "unavailable")
            eventually(lambda: health(one) == "unavailable")
            go.set()
            seen += until(stream, "B")
        seen += stream
    assert (screen(seen), two.reply(turn_id)["status"]) == ("AB", "completed")
    eventually(lambda: health(one) == health(two) == "ok")


def test_an_outage_longer_than_the_lease_kills_no_turn(pair, postgres, vendor):
    (one, two), go = pair, threading.Event()
    turn_id = one.submit(vendor.script(["A", go, "B"]).message)
    with two.following(turn_id) as stream, postgres.frozen():
        stale_at = time.monotonic() + LEASE_SECONDS + 1
        until(stream, "A")
        assert two.get(f"/api/turns/{turn_id}").status_code == 503
        time.sleep(max(stale_at - time.monotonic(), 0))
    assert two.reply(turn_id)["status"] == "running"
    go.set()
    assert two.events(turn_id)[-1].data["text"] == "AB"


@pytest.mark.parametrize("outage", ["away", "frozen"])
def test_without_redis_the_store_stands_in(pair, redis, vendor, outage):
    (one, two), gates = pair, [threading.Event(), threading.Event()]
    turn_id = one.submit(vendor.script(["A", gates[0], "B", gates[1], "C"]).message)
    with two.following(turn_id) as stream:
        seen = until(stream, "A")
        with getattr(redis, outage)():
            gates[0].set()
            seen += until(stream, "AB")
            stopped = one.submit(vendor.script([SILENCE]).message)
            assert two.post(f"/api/turns/{stopped}/stop").json()["status"] == "stopped"
            eventually(lambda: health(two) == "degraded")
        eventually(lambda: health(one) == health(two) == "ok")
        gates[1].set()
        seen += stream
    ids = [record.id for record in seen]
    assert (screen(seen), ids) == ("ABC", sorted(set(ids)))
    assert screen(two.events(turn_id)) == "ABC"
    later = one.submit(vendor.script(["D", "E"]).message)
    assert two.events(later) == one.events(later)
