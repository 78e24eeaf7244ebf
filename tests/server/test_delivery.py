"""Events reach readers at once, once each, whatever becomes of their connections."""

import socket
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from ontoken.server.chat import THREADS_FOR_TOOLS
from tests.server.shop import entries
from tests.support import eventually
from tests.support.server import records, screen, until

STREAM = {"Accept": "text/event-stream", "Accept-Encoding": "gzip"}


def test_the_first_token_arrives_before_the_second_is_made(shop, vendor):
    script = vendor.script(["A", gate := threading.Event(), "B"])
    body = {"message": script.message}
    with shop.request("POST", "/api/chat", STREAM, json=body, stream=True) as response:
        stream = records(response)
        seen = until(stream, "A")
        gate.set()
        seen += stream
    assert response.headers["X-Accel-Buffering"] == "no"
    assert "Content-Encoding" not in response.headers
    assert [record.id for record in seen] == list(range(1, len(seen) + 1))
    assert (seen[0].event, seen[-1].event) == ("graph_topology", "turn_completed")
    assert screen(seen) == seen[-1].data["text"] == "AB"
    assert seen[-1].data == shop.reply(seen[0].data["turn_id"])
    assert script.requests[0]["stream_options"] == {"include_usage": True}


def test_the_json_form_is_one_buffered_request_that_can_be_replayed(shop, vendor):
    script = vendor.script(["Å 公园 ✅", "\u2028\0"])
    reply = shop.post("/api/chat", message=script.message).json()
    assert (reply["text"], reply["tokens_in"], reply["tokens_out"]) == ("Å 公园 ✅\u2028\0", 11, 2)
    assert not script.requests[0].get("stream")
    assert screen(shop.events(reply["turn_id"])) == reply["text"]
    (turn,) = shop.get(f"/api/conversations/{reply['conversation_id']}").json()["turns"]
    assert (turn, turn["message"]) == (reply, script.message)


def test_a_reader_who_reconnects_gets_each_event_once(shop, vendor):
    script = vendor.script(["A", gate := threading.Event(), "B", "C"])
    turn_id = shop.submit(script.message)
    with shop.following(turn_id) as stream:
        before = until(stream, "A")
    with shop.following(turn_id, before[2].id) as rejoined, shop.following(turn_id) as second:
        gate.set()
        after, whole = list(rejoined), list(second)
    assert before[:3] + after == whole
    assert (screen(whole), len(script.requests)) == ("ABC", 1)
    assert shop.get(f"/api/turns/{turn_id}/events?after={whole[-1].id}").status_code == 204


def test_a_turn_outlives_the_request_that_started_it(shop, vendor):
    script = vendor.script(["A", gate := threading.Event(), "B"])
    body = {"message": script.message}
    with shop.request("POST", "/api/chat", STREAM, json=body, stream=True) as response:
        turn_id = until(records(response), "A")[0].data["turn_id"]
    gate.set()
    assert shop.settled(turn_id)["text"] == "AB"


def test_a_reader_who_never_reads_holds_nothing_up(shop, vendor):
    script = vendor.script([gate := threading.Event(), *["word " * 200] * 8000])
    turn_id = shop.submit(script.message)
    with socket.create_connection(("127.0.0.1", int(shop.url.rpartition(":")[2]))) as idle:
        idle.sendall(
            f"GET /api/turns/{turn_id}/events HTTP/1.1\r\nHost: localhost\r\n\r\n".encode()
        )
        idle.recv(1)
        gate.set()
        assert len(shop.settled(turn_id)["text"]) == 8_000_000


def test_heartbeats_cover_a_silent_tool(shop, vendor, tmp_path):
    done = tmp_path / "done"
    script = vendor.script([("slow", {"ledger": f"{tmp_path}/l", "until": str(done)})], ["Over."])
    with shop.get(f"/api/turns/{shop.submit(script.message)}/events", stream=True) as response:
        raw = b""
        while raw.count(b"\n: heartbeat\n") < 2:
            raw += response.raw.read1(65536)
        done.touch()
        assert screen(records(response)) == "Over."


def test_a_tool_that_blocks_in_c_freezes_nobody(shop, vendor, tmp_path):
    places = {"ledger": f"{tmp_path}/ledger", "database": f"{tmp_path}/db"}
    with closing(sqlite3.connect(places["database"])) as holder:
        holder.execute("BEGIN IMMEDIATE")
        blocked = shop.submit(vendor.script([("locked_out", places)], ["In."]).message)
        eventually(lambda: entries(places["ledger"]))
        assert screen(shop.events(shop.submit(vendor.script(["Free."]).message))) == "Free."
    assert shop.settled(blocked)["tool_calls"][0]["status"] == "done"


def test_pages_and_searches_go_on_while_tools_hold_all_their_threads(open_shop, vendor, tmp_path):
    (docs := tmp_path / "docs").mkdir()
    places = {"ledger": f"{tmp_path}/ledger", "database": f"{tmp_path}/db"}
    calls = [("locked_out", places)] * 32
    server = open_shop(ONTOKEN_DOCS=str(docs))
    with server as shop, closing(sqlite3.connect(places["database"])) as holder:
        holder.execute("BEGIN IMMEDIATE")
        turns = [shop.submit(vendor.script(calls).message) for _ in range(THREADS_FOR_TOOLS // 32)]
        eventually(lambda: len(entries(places["ledger"])) == THREADS_FOR_TOOLS)
        assert shop.get("/").status_code == 200
        assert shop.post("/api/chat", message=vendor.script(["Hi"]).message).json()["text"] == "Hi"
        for turn_id in turns:
            assert {call["status"] for call in shop.reply(turn_id)["tool_calls"]} == {"running"}
            shop.post(f"/api/turns/{turn_id}/stop")


def test_tools_can_share_a_session_spawn_programs_and_await(shop, vendor):
    calls = [("fetch", {"url": f"{shop.url}/healthz"}), ("nap", {})] * 6
    for _ in range(4):
        script = vendor.script([*calls, ("own_loop", {}), ("spawn", {})], ["Done."])
        reply = shop.post("/api/chat", message=script.message).json()
        assert {call["status"] for call in reply["tool_calls"]} == {"done"}, shop.process.output()
    assert "42" in script.requests[1]["messages"][-1]["content"]


def test_one_submit_sent_twice_is_one_turn(shop, open_shop, vendor):
    script = vendor.script([gate := threading.Event(), "Once."])
    with open_shop() as other, ThreadPoolExecutor() as pool:
        sent = [
            pool.submit(api.submit, script.message, request_id="r1") for api in [shop, other] * 3
        ]
        (turn_id,) = {each.result() for each in sent}
        conversation_id = shop.reply(turn_id)["conversation_id"]
        conflict = other.post("/api/turns", message="Another", conversation_id=conversation_id)
        gate.set()
        assert (
            shop.post("/api/chat", message=script.message, request_id="r1").json()["text"]
            == "Once."
        )
    assert (conflict.status_code, conflict.json()["error"]["code"]) == (409, "conflict")
    assert len(script.requests) == 1


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        (b'{"message": " "}', 400, "empty"),
        (b'{"message": ', 400, "Invalid JSON"),
        (b"\xff", 400, "Invalid JSON"),
        (b"[" * 100_000, 400, "Invalid JSON"),
        (b'{"message": "\\ud800"}', 400, "Invalid JSON"),
        (b"{}", 400, "message"),
        (b'{"message": 5}', 400, "string"),
        (b'{"message": "Hi", "conversationId": "c"}', 400, "conversationId"),
        (b'{"message": "Hi", "conversation_id": "c\\u0000"}', 404, "no such conversation"),
        (b'{"message": "%b"}' % (b"x" * 100_001), 413, "100,000"),
        (b" " * 2**21, 413, "1 MiB"),
        ([b" " * 2**20, b"{}"], 413, "1 MiB"),
    ],
    ids=range(12),
)
def test_a_bad_request_gets_one_sentence(shop, body, status, cause):
    response = shop.request(
        "POST", "/api/chat", data=iter(body) if isinstance(body, list) else body
    )
    assert response.status_code == status
    assert cause in response.json()["error"]["message"]
    assert "Traceback" not in shop.process.output()


def test_other_mistakes_have_the_same_shape(shop, vendor):
    turn_id = shop.submit(vendor.script(["Hi"]).message)
    for path, status in [
        ("/api/chat", 405),
        ("/api/turns/none", 404),
        ("/api/nothing", 404),
        (f"/api/turns/{turn_id}/events?after=x", 400),
    ]:
        response = shop.get(path)
        assert (response.status_code, "message" in response.json()["error"]) == (status, True)
