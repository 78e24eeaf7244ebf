"""The OpenAI-compatible endpoint, through OpenAI's own package."""

import json
import socket
import sys
import threading

import openai
import pytest

from ontoken.agent import Agent
from ontoken.server import create_app
from ontoken.server.disconnect import _has_closed
from tests.server.desk import INSTRUCTIONS, KEY, desk_served, settings
from tests.server.shop import entries
from tests.server.vendor import NO_HEADERS, SILENCE
from tests.support import eventually, free_port, running
from tests.support.nginx import nginx

both_ways = pytest.mark.parametrize("stream", [False, True], ids=["buffered", "streamed"])


@pytest.fixture(scope="module")
def server(vendor):
    with desk_served(vendor, ONTOKEN_HEARTBEAT_SECONDS="0.5") as api:
        yield api


@pytest.fixture
def client(server):
    with openai.OpenAI(base_url=f"{server.url}/v1", api_key=KEY, max_retries=0) as client:
        yield client


def create(client, message, earlier=(), **options):
    messages = [*earlier, {"role": "user", "content": message}]
    return client.chat.completions.create(model="front-desk", messages=messages, **options)


def pieces(chunks):
    for chunk in chunks:
        yield from (choice.delta.content for choice in chunk.choices if choice.delta.content)


def text_of(client, message, stream, **options):
    answer = create(client, message, stream=stream, **options)
    return "".join(pieces(answer)) if stream else answer.choices[0].message.content


def test_the_agent_is_the_one_model(client):
    assert [model.id for model in client.models.list()] == ["front-desk"]
    assert client.models.retrieve("front-desk").owned_by == "ontoken"
    with pytest.raises(openai.NotFoundError, match="front-desk"):
        client.embeddings.create(model="front-desk", input="Hi")


def test_a_buffered_answer_has_usage_and_a_buffered_model_call(client, vendor):
    script = vendor.script(["Å ", "公园"])
    answer = create(client, script.message)
    type(answer).model_validate(answer.to_dict())
    assert (answer.choices[0].message.content, answer.choices[0].finish_reason) == (
        "Å 公园",
        "stop",
    )
    assert answer.usage.to_dict() == {
        "prompt_tokens": 11,
        "completion_tokens": 2,
        "total_tokens": 13,
    }
    assert not script.requests[0].get("stream")


def test_the_first_token_arrives_before_the_second_is_sent(client, vendor):
    script = vendor.script(["One", seen := threading.Event(), " two"])
    with client.chat.completions.stream(
        model="front-desk",
        messages=[{"role": "user", "content": script.message}],
        stream_options={"include_usage": True},
    ) as events:
        for event in events:
            if event.type == "content.delta" and event.delta == "One":
                seen.set()
        answer = events.get_final_completion()
    assert (answer.choices[0].message.role, answer.choices[0].finish_reason) == (
        "assistant",
        "stop",
    )
    assert (answer.choices[0].message.content, answer.usage.total_tokens) == ("One two", 13)


def test_a_stream_has_one_finish_and_no_usage_unless_asked(client):
    chunks = list(create(client, "long", stream=True))
    assert [chunk.choices[0].finish_reason for chunk in chunks] == [None, None, "length"]
    assert len({chunk.id for chunk in chunks}) == 1


def test_citations_come_beside_the_answer_and_unknown_usage_is_not_zero(client):
    for answer in (create(client, "cite"), list(create(client, "cite", stream=True))[-1]):
        assert answer.ontoken["citations"][0]["source"] == "returns.md"
    assert create(client, "whole").usage is None
    assert list(pieces(create(client, "whole", stream=True))) == ["All at once."]


def test_history_and_system_messages_add_to_the_agents_own(client, vendor):
    script = vendor.script(["Oui"])
    earlier = [
        {"role": "system", "content": "Speak French."},
        {"role": "developer", "content": [{"type": "text", "text": "Be brief."}]},
        {"role": "user", "content": "Hello", "name": "Ann"},
        {"role": "assistant", "content": "Bonjour [1]", "tool_calls": None, "refusal": None},
    ]
    create(client, [{"type": "text", "text": script.message}], earlier, temperature=0, max_tokens=9)
    create(client, script.message, max_completion_tokens=9000)
    (system, *talk), first, second = script.requests[0]["messages"], *script.requests
    assert system["content"].startswith(f"{INSTRUCTIONS}\n\nSpeak French.\n\nBe brief.")
    assert [each["content"] for each in talk] == ["Ann: Hello", "Bonjour", script.message]
    assert (first["temperature"], first["max_tokens"], second["max_tokens"]) == (0, 9, 500)
    assert len(second["messages"]) == 2


def test_earlier_answers_are_read_off_the_loop(tmp_path):
    app, read = create_app(Agent("stub"), store=tmp_path / "store.db"), []
    chat = app.extensions["ontoken"]
    chat.offload = lambda work: read.append(work()) or read[-1]
    messages = [{"role": role, "content": "Hi [1]"} for role in ("user", "assistant", "user")]
    for sent in (messages[:1], messages):
        assert app.test_client().post("/v1/chat/completions", json={"messages": sent}).json["id"]
    chat.agent.records.close()
    assert [details["history"][1].content for details in read] == ["Hi"]


@both_ways
def test_tools_run_but_gated_ones_are_declined(client, vendor, tmp_path, stream):
    ledger = str(tmp_path / "ledger")
    calls = [(name, {"ledger": ledger, "entry": name}) for name in ("note", "gated")]
    script = vendor.script(["Let me.", *calls], ["Done."])
    assert text_of(client, script.message, stream) == "Let me.\n\nDone."
    assert entries(ledger) == ["note"]


@pytest.mark.parametrize(
    ("message", "code"), [("flaky", "answer_restarted"), ("cut", "stream_cut")]
)
def test_a_broken_stream_raises_and_never_joins_two_answers(client, message, code):
    shown = []
    with pytest.raises(openai.APIError) as caught:
        shown.extend(pieces(create(client, message, stream=True)))
    assert ("".join(shown), caught.value.code) == ("Paris is", code)


def test_a_restart_that_takes_nothing_back_is_no_break(client):
    assert text_of(client, "extended", stream=True) == "Paris is big."
    assert text_of(client, "flaky", stream=False) == "It is Lyon."


@both_ways
@pytest.mark.parametrize(("message", "resend"), [("busy", None), ("bad key", "false")])
def test_a_failure_before_the_first_token_has_a_status(client, message, resend, stream):
    with pytest.raises(openai.InternalServerError) as caught:
        create(client, message, stream=stream)
    assert (caught.value.status_code, caught.value.type) == (502, "server_error")
    assert caught.value.response.headers.get("X-Should-Retry") == resend


def test_a_turn_that_ran_a_tool_is_not_resent(client):
    with pytest.raises(openai.InternalServerError) as caught:
        create(client.with_options(max_retries=2), "tool, then busy")
    assert caught.value.request.headers["X-Stainless-Retry-Count"] == "0"


def test_a_stopped_turn_is_not_a_finished_one(client, server, vendor):
    chunks = create(client, vendor.script(["One", SILENCE]).message, stream=True)
    server.post(f"/api/turns/{next(chunks).id.removeprefix('chatcmpl-')}/stop")
    with pytest.raises(openai.APIError, match="stopped"):
        list(chunks)


def test_heartbeats_carry_a_slow_tool_through_a_proxy(client, server, vendor, tmp_path):
    call = ("slow", {"ledger": str(tmp_path / "ledger"), "until": str(tmp_path / "go")})
    script = vendor.script([call], ["Done."])
    threading.Timer(2.5, (tmp_path / "go").touch).start()
    with nginx(server.port, directives="proxy_read_timeout 2s;") as url:
        assert text_of(client.with_options(base_url=f"{url}/v1"), script.message, True) == "Done."


@pytest.mark.parametrize(
    "given",
    [
        {"n": 2},
        {"top_p": 0.5},
        {"stop": ["\n"]},
        {"seed": 0},
        {"logprobs": True},
        {"response_format": {"type": "json_object"}},
        {"tools": [{"type": "function", "function": {"name": "mine"}}]},
        {"tool_choice": "required"},
        {"invented": 1},
        {"messages": [{"role": "tool", "content": "1", "tool_call_id": "a"}]},
        {"messages": [{"role": "user", "content": [{"type": "image_url", "image_url": {}}]}]},
    ],
    ids=lambda given: next(iter(given)),
)
def test_what_cannot_be_honoured_is_refused(client, given):
    with pytest.raises(openai.BadRequestError) as caught:
        create(client, "whole", extra_body=given)
    assert (caught.value.code, caught.value.param) == ("unsupported_parameter", *given)


def test_what_cannot_change_the_answer_is_accepted(client):
    neutral = {"n": 1, "top_p": 1.0, "presence_penalty": 0, "stop": None, "tools": [], "user": "u"}
    assert text_of(client, "whole", False, **neutral) == "All at once."


@pytest.mark.parametrize(
    ("body", "status"),
    [
        (b"{", 400),
        (b"[]", 400),
        (b'{"messages": []}', 400),
        (b'{"messages": [{"role": "user", "content": " "}], "stream": true}', 400),
        (b'{"messages": [{"role": "user", "content": 5}]}', 400),
        (b'{"messages": [{"role": "assistant", "content": "Hi"}]}', 400),
        (b'{"messages": [{"role": "user", "content": "whole"}], "max_tokens": 0}', 400),
        pytest.param(b" " * 2**21, 413, id="large"),
    ],
)
def test_bad_input_gets_openais_error_shape(server, body, status):
    response = server.request("POST", "/v1/chat/completions", data=body)
    assert response.status_code == status
    assert response.json()["error"].keys() == {"message", "type", "param", "code"}


def test_it_takes_the_same_keys(client):
    with pytest.raises(openai.AuthenticationError) as caught:
        client.with_options(api_key="wrong").models.list()
    assert caught.value.type == "authentication_error"


def hang_up(port, script, stream):
    body = json.dumps({"messages": [{"role": "user", "content": script.message}], "stream": stream})
    with socket.create_connection(("127.0.0.1", port)) as connection:
        connection.sendall(
            f"POST /v1/chat/completions HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {KEY}"
            f"\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode()
        )
        eventually(lambda: script.requests)
        assert not script.hung_up.wait(0.4)
    assert script.hung_up.wait(30)


@both_ways
@pytest.mark.parametrize("answer", [[NO_HEADERS], ["One", SILENCE]], ids=["at once", "part-way"])
def test_a_disconnect_stops_a_silent_turn(server, vendor, answer, stream):
    hang_up(server.port, vendor.script(answer), stream)


def test_a_default_socket_timeout_is_not_a_disconnect():
    ours, theirs = socket.socketpair()
    socket.setdefaulttimeout(0.01)
    try:
        with ours:
            with theirs:
                assert not _has_closed(ours)
            assert _has_closed(ours)
    finally:
        socket.setdefaulttimeout(None)


@pytest.mark.parametrize(
    "command",
    [
        "gunicorn -k gevent -b 127.0.0.1:{} served:app",
        "gunicorn --threads 4 -b 127.0.0.1:{} served:app",
        "flask --app served run --port {}",
    ],
)
def test_a_disconnect_is_noticed_under_other_servers(vendor, tmp_path, monkeypatch, command):
    (tmp_path / "served.py").write_text(
        "from ontoken.server import create_app\n"
        "from tests.server.desk import agent\n"
        "app = create_app(agent)\n"
    )
    for name, value in settings(vendor).items():
        monkeypatch.setenv(name, value)
    port = free_port()
    with running([sys.executable, "-m", *command.format(port).split()], port, cwd=tmp_path):
        hang_up(port, vendor.script([NO_HEADERS]), stream=False)
