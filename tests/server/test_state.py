"""Stop, approval, crashes and restarts."""

import threading

import pytest

from tests.server.shop import entries
from tests.server.vendor import NO_HEADERS, SILENCE
from tests.support import eventually
from tests.support.server import screen, until


def goes_on(api, vendor, reply):
    """Ask again in the same conversation, and return the messages that the strict vendor took."""
    script = vendor.script(["Onward."])
    response = api.post(
        "/api/chat", message=script.message, conversation_id=reply["conversation_id"]
    )
    assert response.json().get("text") == "Onward.", response.text
    return script.requests[0]["messages"]


def decide(api, reply, *verdicts):
    decisions = {
        call["id"]: verdict for call, verdict in zip(reply["pending"], verdicts, strict=True)
    }
    return api.post(f"/api/turns/{reply['turn_id']}/resume", decisions=decisions)


@pytest.mark.parametrize(
    ("answer", "text"), [([NO_HEADERS], ""), (["Step one", SILENCE], "Step one")]
)
def test_stop_hangs_up_on_a_silent_provider_and_keeps_the_text(shop, vendor, answer, text):
    script = vendor.script(answer)
    turn_id = shop.submit(script.message)
    with shop.following(turn_id) as stream:
        seen = until(stream, text)
        eventually(lambda: script.requests)
        reply = shop.post(f"/api/turns/{turn_id}/stop").json()
        seen += stream
    assert script.hung_up.wait(30)
    assert (reply["status"], reply["finish_reason"], reply["text"]) == ("stopped", "stopped", text)
    assert (reply["tokens_out"], reply["cost_usd"], len(script.requests)) == (None, None, 1)
    assert (seen[-1].event, seen[-1].data, screen(seen)) == ("turn_completed", reply, text)
    goes_on(shop, vendor, reply)


def test_stop_reaches_a_turn_on_another_server(shop, open_shop, vendor):
    script = vendor.script(["Step one", SILENCE])
    with open_shop() as other:
        turn_id = shop.submit(script.message)
        with other.following(turn_id) as stream:
            seen = until(stream, "Step one")
            assert other.post(f"/api/turns/{turn_id}/stop").json()["status"] == "stopped"
            seen += stream
    assert script.hung_up.wait(30)
    assert seen[-1].data == shop.reply(turn_id)


def test_stop_in_mid_tool_leaves_the_outcome_unknown(shop, vendor, tmp_path):
    places = {"ledger": f"{tmp_path}/ledger", "until": f"{tmp_path}/done"}
    turn_id = shop.submit(vendor.script([("slow", places)], ["Again."]).message)
    eventually(lambda: entries(places["ledger"]))
    assert shop.post(f"/api/turns/{turn_id}/stop").json()["tool_calls"][0]["status"] == "unknown"
    reply = shop.settled(shop.post(f"/api/turns/{turn_id}/retry").json()["turn_id"])
    (tmp_path / "done").touch()
    assert (reply["text"], entries(places["ledger"])) == ("Again.", ["began"])
    assert "Outcome unknown" in str(goes_on(shop, vendor, reply))


def test_decisions_reach_their_own_calls_and_the_log_goes_on(shop, vendor, tmp_path):
    ledger = f"{tmp_path}/ledger"
    calls = [("gated", {"ledger": ledger, "entry": amount}) for amount in ("500", "5")]
    turn_id = shop.submit(vendor.script(["Sure.", *calls], ["Done."]).message)
    before = shop.events(turn_id)
    assert (before[-1].event, shop.events(turn_id, before[-1].id)) == ("paused", [])
    assert decide(shop, before[-1].data, False, True).status_code == 202
    after = shop.events(turn_id, before[-1].id)
    assert shop.events(turn_id) == before + after
    assert [record.id for record in before + after] == list(range(1, after[-1].id + 1))
    assert (screen(before + after), entries(ledger)) == ("Sure.\n\nDone.", ["5"])
    goes_on(shop, vendor, after[-1].data)


def test_typing_during_an_approval_declines_it(shop, vendor, tmp_path):
    script = vendor.script([("gated", {"ledger": f"{tmp_path}/ledger", "entry": "mail"})])
    *_, paused = shop.events(shop.submit(script.message))
    assert "did not approve" in str(goes_on(shop, vendor, paused.data))
    assert decide(shop, paused.data, True).status_code == 409
    assert shop.events(paused.data["turn_id"], paused.id)[-1].data["status"] == "stopped"
    assert entries(tmp_path / "ledger") == []


def test_a_huge_result_is_cut_to_fit(shop, vendor):
    script = vendor.script([("dump", {}), ("dump", {})], ["Read."])
    reply = shop.post("/api/chat", message=script.message).json()
    for messages in (script.requests[1]["messages"], goes_on(shop, vendor, reply)):
        assert (messages[0]["role"], str(messages).count("[Cut:")) == ("system", 2)
        assert len(str(messages)) < 8000 * 3


def test_a_crash_loses_nothing_that_was_acknowledged(shop, open_shop, vendor, tmp_path):
    ledger, work = (
        f"{tmp_path}/ledger",
        {"ledger": f"{tmp_path}/slow", "until": f"{tmp_path}/never"},
    )
    mixed = [(name, {"ledger": ledger, "entry": name}) for name in ("note", "gated")]
    with open_shop() as doomed:
        *_, paused = doomed.events(
            doomed.submit(vendor.script(["Sure.", *mixed], ["Sent."]).message)
        )
        in_tool = doomed.submit(vendor.script([("slow", work)]).message)
        speaking = doomed.submit(vendor.script(["Step one", SILENCE]).message)
        with doomed.following(speaking) as stream:
            seen = until(stream, "Step one")
        eventually(lambda: shop.reply(speaking)["text"] and entries(work["ledger"]))
        just_sent = vendor.script([SILENCE]).message
        last = doomed.submit(just_sent)
        doomed.process.kill()

    rest = shop.events(speaking, seen[-1].id)
    assert rest[0].id > seen[-1].id
    assert (screen(seen + rest), rest[-1].data["code"]) == ("Step one", "interrupted")
    assert (shop.settled(last)["status"], shop.reply(last)["message"]) == ("failed", just_sent)
    assert "Outcome unknown" in str(goes_on(shop, vendor, shop.settled(in_tool)))

    assert [decide(shop, paused.data, True).status_code for _ in range(2)] == [202, 409]
    turn_id = paused.data["turn_id"]
    assert shop.events(turn_id, paused.id)[0].id == paused.id + 1
    assert screen(shop.events(turn_id)) == "Sure.\n\nSent."
    assert (entries(ledger), entries(work["ledger"])) == (["note", "gated"], ["began"])


def test_sigterm_lets_turns_finish_within_a_limit(shop, open_shop, vendor):
    quick = vendor.script(["A", gate := threading.Event(), "B"])
    with open_shop(ONTOKEN_DRAIN_SECONDS="2") as leaving:
        finishing = leaving.submit(quick.message)
        stuck = leaving.submit(vendor.script(["Half", SILENCE]).message)
        with leaving.following(stuck) as stream:
            until(stream, "Half")
            leaving.process.terminate()
            eventually(lambda: leaving.get("/healthz").status_code == 503)
            gate.set()
            assert leaving.post("/api/turns", message="Late").status_code == 503
            assert list(stream)[-1].data["code"] == "interrupted"
        assert leaving.process.wait(30) == 0
    outcomes = [(reply["status"], reply["text"]) for reply in map(shop.reply, (finishing, stuck))]
    assert outcomes == [("completed", "AB"), ("failed", "Half")]


def test_a_server_whose_async_tool_has_used_a_thread_exits_quietly(open_shop, vendor):
    with open_shop() as leaving:
        reply = leaving.post("/api/chat", message=vendor.script([("nap", {})], ["Up."]).message)
        assert reply.json()["tool_calls"][0]["status"] == "done"
        leaving.process.terminate()
        assert leaving.process.wait(30) == 0
        assert "Traceback" not in leaving.process.output()


def test_deleting_a_conversation_stops_its_turn(shop, vendor):
    script = vendor.script(["A", SILENCE])
    turn_id = shop.submit(script.message)
    eventually(lambda: script.requests)
    path = f"/api/conversations/{shop.reply(turn_id)['conversation_id']}"
    assert shop.request("DELETE", path).status_code == 204
    assert script.hung_up.wait(30)
    assert [shop.get(each).status_code for each in (path, f"/api/turns/{turn_id}")] == [404, 404]
