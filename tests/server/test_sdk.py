"""One suite for a local `Agent` and a remote `Client`, then what only a network can do."""

import asyncio
import random
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import requests

from ontoken.agent import (
    BadInput,
    Conflict,
    Interrupted,
    NotFound,
    TooLarge,
    Unauthorized,
    Unavailable,
)
from ontoken.providers import RateLimited, StreamCut
from ontoken.server import Client
from tests.server.desk import KEY, desk, desk_served
from tests.server.shop import entries
from tests.server.vendor import NO_HEADERS, SILENCE
from tests.support import eventually, free_port, replayed
from tests.support.cutter import cutting
from tests.support.nginx import nginx


@pytest.fixture(scope="module")
def server(vendor):
    with desk_served(vendor, ONTOKEN_HEARTBEAT_SECONDS="0.3") as api:
        yield api


@pytest.fixture(params=["local", "remote"])
def agent(request, vendor):
    if request.param == "local":
        yield desk(vendor.url)
    else:
        with Client(request.getfixturevalue("server").url, api_key=KEY) as client:
            yield client


@pytest.fixture
def ledger(tmp_path):
    return str(tmp_path / "ledger")


def gated_script(vendor, ledger, *names):
    calls = [("gated", {"ledger": ledger, "entry": name}) for name in names]
    return vendor.script(["Let me. ", *calls], ["Done."])


def terminals(deltas):
    return [delta.finish_reason for delta in deltas if delta.finish_reason]


def test_the_first_token_arrives_before_the_second_is_sent(agent, vendor):
    seen, heard = threading.Event(), []
    script = vendor.script(["Å 公园", seen, " ✅\u2028", "end"])

    def on_token(delta):
        heard.append((delta, threading.get_ident()))
        seen.set()

    reply = agent.ask(script.message, on_token=on_token)
    deltas, threads = zip(*heard, strict=True)
    assert replayed(deltas) == reply.text == "Å 公园 ✅\u2028end"
    assert set(threads) == {threading.get_ident()}
    assert terminals(deltas) == ["stop"]
    assert (deltas[-1].tokens_in, deltas[-1].tokens_out) == (11, 3)
    assert agent.reply(reply.turn_id) == reply


def test_without_callbacks_the_model_call_is_buffered(agent, vendor):
    script = vendor.script(["Hello"])
    assert agent.ask(script.message).text == "Hello"
    assert not script.requests[0].get("stream")


def test_events_and_citations_are_typed(agent):
    events = []
    reply = agent.ask("cite", on_event=events.append)
    steps = ["node_started", "node_completed"]
    assert [event.type for event in events] == [
        *["graph_topology", *steps, "node_started", "cost_updated", "node_completed", *steps],
        *["interaction_logged", "turn_completed"],
    ]
    assert events[0].edges[0] == ("retrieve", "generate")
    assert events[-1].reply == reply
    assert [each.status for each in reply.citations] == ["supported", "unknown_source"]


def test_an_adapter_that_cannot_stream_gives_one_delta(agent):
    deltas = []
    agent.ask("whole", on_token=deltas.append)
    assert [delta.delta for delta in deltas] == ["All at once.", ""]


def test_failover_resets(agent):
    deltas = []
    reply = agent.ask("flaky", on_token=deltas.append)
    assert replayed(deltas) == reply.text == "It is Lyon."
    assert sum(delta.reset for delta in deltas) == 1


def test_a_failure_is_typed_and_has_no_terminal_delta(agent):
    deltas = []
    with pytest.raises(StreamCut) as caught:
        agent.ask("cut", on_token=deltas.append)
    assert (caught.value.reply.status, caught.value.reply.text) == ("failed", replayed(deltas))
    assert not terminals(deltas)
    with pytest.raises(RateLimited, match="vendor is busy") as caught:
        agent.ask("busy")
    assert caught.value.retryable and caught.value.reply.error.code == "rate_limited"


@pytest.mark.parametrize("on_token", [None, print])
@pytest.mark.parametrize(
    ("message", "error"),
    [(" ", BadInput), (7, BadInput), (b"a", BadInput), ("\ud800", BadInput), (100_001, TooLarge)],
    ids=["blank", "number", "bytes", "surrogate", "long"],
)
def test_a_bad_message_is_refused(agent, message, error, on_token):
    with pytest.raises(error):
        agent.ask("😀" * message if error is TooLarge else message, on_token=on_token)


@pytest.mark.parametrize("id", ["nobody", "", "..", "a/stop", "a?b", "é"])
def test_an_unknown_id_is_not_found(agent, id):
    for call in (agent.reply, agent.stop, agent.retry, agent.conversation, agent.delete):
        with pytest.raises(NotFound):
            call(id)
    with pytest.raises(NotFound):
        agent.resume(id, {"call": True})


def test_a_conversation_is_kept_retried_and_deleted(agent, vendor):
    first, second = vendor.script(["One"]), vendor.script(["Two"], ["Again"])
    opening = agent.ask(first.message)
    reply = agent.ask(second.message, conversation_id=opening.conversation_id)
    assert {"role": "assistant", "content": "One"} in second.requests[0]["messages"]
    with pytest.raises(Conflict):
        agent.retry(opening.turn_id)
    deltas = []
    again = agent.retry(reply.turn_id, on_token=deltas.append)
    assert again.turn_id != reply.turn_id and replayed(deltas) == "Again"
    assert agent.conversation(reply.conversation_id).turns == [opening, again]
    assert agent.delete(reply.conversation_id) is None
    with pytest.raises(NotFound):
        agent.conversation(reply.conversation_id)


def test_a_repeated_request_id_returns_the_first_turn(agent, vendor):
    script, deltas = vendor.script(["Once"]), []
    first = agent.ask(script.message, request_id=script.message)
    assert agent.ask(script.message, request_id=script.message, on_token=deltas.append) == first
    assert (replayed(deltas), len(script.requests)) == ("Once", 1)


def test_resume_begins_with_a_reset_and_runs_only_what_is_approved(agent, vendor, ledger):
    paused = agent.ask(gated_script(vendor, ledger, "five", "fifty").message)
    five, fifty = (call.id for call in paused.pending)
    for bad in ({five: "yes"}, {}, None, {"another": True}):
        with pytest.raises(BadInput):
            agent.resume(paused.turn_id, bad)
    assert [call.id for call in agent.resume(paused.turn_id, {fifty: False}).pending] == [five]
    deltas = []
    reply = agent.resume(paused.turn_id, {five: True}, on_token=deltas.append)
    assert (deltas[0].reset, deltas[0].delta) == (True, paused.text)
    assert replayed(deltas) == reply.text and terminals(deltas) == ["stop"]
    with pytest.raises(Conflict):
        agent.resume(paused.turn_id, {five: True})
    assert entries(ledger) == ["five"]


def test_a_request_repeated_after_its_resume_has_one_ending(agent, vendor, ledger):
    message, deltas, events = gated_script(vendor, ledger, "a").message, [], []
    paused = agent.ask(message, request_id=ledger[-100:], on_token=print)
    done = agent.resume(paused.turn_id, {paused.pending[0].id: True})
    callbacks = {"on_token": deltas.append, "on_event": events.append}
    assert agent.ask(message, request_id=ledger[-100:], **callbacks) == done
    assert (replayed(deltas), terminals(deltas)) == (done.text, ["stop"])
    assert "paused" not in [event.type for event in events]


def test_approve_decides_without_a_pause(agent, vendor, ledger):
    deltas, events = [], []
    reply = agent.ask(
        gated_script(vendor, ledger, "five", "fifty").message,
        on_token=deltas.append,
        on_event=events.append,
        approve=lambda call: call.arguments["entry"] == "five",
    )
    assert replayed(deltas) == reply.text and terminals(deltas) == ["stop"]
    assert "paused" not in [event.type for event in events]
    assert entries(ledger) == ["five"]


def test_approve_decides_for_a_repeated_request_that_had_paused(agent, vendor, ledger):
    message, deltas = gated_script(vendor, ledger, "five").message, []
    agent.ask(message, request_id=ledger[-100:])
    details = {"request_id": ledger[-100:], "on_token": deltas.append, "approve": lambda _: True}
    assert agent.ask(message, **details).text == replayed(deltas)
    assert (terminals(deltas), entries(ledger)) == (["stop"], ["five"])


def test_stop_or_an_exception_within_approve_stops_the_turn(agent, vendor, ledger):
    def ask(approve):
        events.clear()
        message = gated_script(vendor, ledger, "five").message
        return agent.ask(message, on_event=events.append, approve=approve)

    events = []
    assert ask(lambda _: bool(agent.stop(events[0].turn_id))).status == "stopped"
    with pytest.raises(ZeroDivisionError):
        ask(lambda _: 1 / 0)
    assert (agent.reply(events[0].turn_id).status, entries(ledger)) == ("stopped", [])


def test_stop_from_another_thread_ends_a_silent_turn(agent, vendor):
    script, events, deltas = vendor.script(["Step one", SILENCE]), [], []
    with ThreadPoolExecutor() as pool:
        asked = pool.submit(
            agent.ask, script.message, on_token=deltas.append, on_event=events.append
        )
        eventually(lambda: deltas)
        assert agent.stop(events[0].turn_id) == asked.result()
    assert (asked.result().status, asked.result().text) == ("stopped", "Step one")
    assert terminals(deltas) == ["stopped"] and script.hung_up.wait(30)


@pytest.mark.parametrize(
    "error",
    [ValueError(), KeyboardInterrupt(), requests.ConnectionError(), Unavailable()],
    ids=repr,
)
def test_a_callbacks_exception_stops_the_turn_and_is_unchanged(agent, vendor, error):
    script, events = vendor.script(["Step one", SILENCE]), []

    def on_token(delta):
        raise error

    with pytest.raises(type(error)) as caught:
        agent.ask(script.message, on_token=on_token, on_event=events.append)
    assert caught.value is error
    assert agent.reply(events[0].turn_id).status == "stopped"
    assert script.hung_up.wait(30) and len(script.requests) == 1


@pytest.mark.parametrize("on_token", [None, print], ids=["buffered", "streamed"])
def test_ctrl_c_stops_a_silent_turn(agent, vendor, on_token):
    opening, script = agent.ask("whole"), vendor.script([NO_HEADERS])

    def press():
        eventually(lambda: script.requests)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    threading.Thread(target=press).start()
    with pytest.raises(KeyboardInterrupt):
        agent.ask(script.message, conversation_id=opening.conversation_id, on_token=on_token)
    turns = agent.conversation(opening.conversation_id).turns
    assert [turn.status for turn in turns] == ["completed", "stopped"]
    assert script.hung_up.wait(30)


def test_threads_and_asyncio_share_one(agent, vendor):
    scripts = [vendor.script([f"{n}-{i} " for i in range(30)]) for n in range(16)]
    heard = [[] for _ in scripts]

    async def together():
        asks = [
            asyncio.to_thread(agent.ask, script.message, on_token=deltas.append)
            for script, deltas in zip(scripts, heard, strict=True)
        ]
        agent.ask("whole")  # On the loop's own thread, as in Jupyter.
        return await asyncio.gather(*asks)

    texts = [reply.text for reply in asyncio.run(together())]
    assert texts == [replayed(each) for each in heard] == ["".join(s.answers[0]) for s in scripts]


def test_cuts_at_any_byte_lose_and_double_nothing(server, vendor):
    words, chance = [f"公园{i} " for i in range(150)], random.Random(1)
    script, deltas, events = vendor.script(words), [], []
    with (
        cutting(server.port, lambda _: int(chance.expovariate(1 / 1500))) as proxy,
        Client(proxy.url, api_key=KEY) as client,
    ):
        reply = client.ask(script.message, on_token=deltas.append, on_event=events.append)
    assert [delta.delta for delta in deltas] == [*words, ""]
    assert len(deltas) + len(events) == reply.last_event_id
    assert proxy.cuts > 10 and len(script.requests) == 1


def test_each_request_may_lose_its_answer_and_still_acts_once(server, vendor, ledger):
    seen = set()

    def first_is_lost(request):
        line = request.partition("\r")[0]
        return None if line in seen else seen.add(line) or 0

    script = gated_script(vendor, ledger, "five")
    with cutting(server.port, first_is_lost) as proxy, Client(proxy.url, api_key=KEY) as client:
        paused = client.ask(script.message)
        reply = client.resume(paused.turn_id, {paused.pending[0].id: True})
        again = client.retry(reply.turn_id)
        assert client.conversation(reply.conversation_id).turns == [again]
        client.delete(reply.conversation_id)
    assert (reply.status, entries(ledger), len(script.requests)) == ("completed", ["five"], 3)


def test_a_buffered_turn_outlasts_a_proxys_idle_limit(server, vendor):
    script = vendor.script([slow := threading.Event(), "At last"])
    threading.Timer(1.5, slow.set).start()
    with (
        nginx(server.port, directives="proxy_read_timeout 700ms;") as url,
        Client(url, api_key=KEY) as client,
    ):
        assert client.ask(script.message).text == "At last"
    assert len(script.requests) == 1


def test_a_server_that_dies_gives_an_error_and_never_a_reply(vendor):
    port, script, deltas = free_port(), vendor.script(["Step one", SILENCE]), []
    url = f"http://127.0.0.1:{port}"
    with (
        Client(url, api_key=KEY, reconnect_seconds=120) as patient,
        Client(url, api_key=KEY, reconnect_seconds=0.2) as hasty,
        ThreadPoolExecutor() as pool,
    ):
        with desk_served(vendor, port) as first:
            waits, gives_up = (
                pool.submit(client.ask, script.message, on_token=deltas.append)
                for client in (patient, hasty)
            )
            eventually(lambda: len(deltas) == 2)
            first.process.kill()
        assert isinstance(gives_up.exception(), Unavailable)
        with desk_served(vendor, port):
            assert isinstance(waits.exception(), Interrupted)
    assert not terminals(deltas)


def test_keys_keep_users_apart(server):
    with Client(server.url + "/", api_key=KEY + "\n") as ann:
        reply = ann.ask("whole")
    with Client(server.url, api_key="bob-key") as bob, pytest.raises(NotFound):
        bob.reply(reply.turn_id)
    with Client(server.url) as nobody, pytest.raises(Unauthorized):
        nobody.ask("whole")


def test_a_wrong_address_or_key_is_named(server):
    for url in ("127.0.0.1:8000", "", "http://", "ftp://127.0.0.1", "http://127.0.0.1:port"):
        with pytest.raises(BadInput, match="address"):
            Client(url)
    with pytest.raises(BadInput, match="API key"):
        Client(server.url, api_key="a\nb")
    closed = f"127.0.0.1:{free_port()}"
    with Client(f"http://{closed}") as client, pytest.raises(Unavailable, match=closed):
        client.ask("Hi")
    with (
        nginx(server.port, directives='return 200 "Sign in";') as url,
        Client(url) as client,
    ):
        for on_token in (None, print):
            with pytest.raises(Unavailable, match="check the address"):
                client.ask("Hi", on_token=on_token)
