"""Who may reach what. The walks take their routes from the app, so a new one is covered at once."""

import re
import uuid
from types import SimpleNamespace

import pytest
from flask import Flask, abort, redirect, request

from ontoken.agent import Agent, tool
from ontoken.providers import Stub, ToolCall
from ontoken.providers.stub import Step
from ontoken.server import create_app, create_blueprint
from tests.support import eventually
from tests.support.server import serving

SECRET = "the merger closes on Friday"
KEYS = "alice:key-a,bob:key-b"
OPEN = {"healthz", "static", "sign_in"}


@tool(approval=True)
def wire_money() -> str:
    """Wire it."""
    return "Wired."


def play(messages, params):
    scripts = {SECRET: ToolCall("", "wire_money", {}), "hang": Step(stall_after=0)}
    return scripts.get(messages[-1].content, "Hello.")


@pytest.fixture
def make(tmp_path):
    agent = Agent(Stub(play), tools=[wire_money])
    store = f"sqlite:///{tmp_path}/store.db"
    return lambda factory=create_app, **options: factory(agent, store=store, **options)


def client(app, **environ):
    made = app.test_client()
    made.environ_base |= environ
    return made


def with_key(app, key):
    return client(app, HTTP_AUTHORIZATION=f"Bearer {key}")


def browser(app, key=None):
    made = client(app)
    made.post("/sign-in", data={"key": key}) if key else made.get("/")
    return made


def named_by_header():
    return request.headers.get("X-User")


def hosted(make, identify=named_by_header):
    app = Flask("host")
    app.register_blueprint(make(create_blueprint, identify=identify), url_prefix="/help")
    return app


@pytest.fixture(params=["keys", "signed in", "cookies", "host app"])
def people(request, make):
    """Alice with a turn that awaits approval, Bob, and nobody, told apart in each way."""
    kind, root = request.param, ""
    if kind == "host app":
        app, root = hosted(make), "/help"
        alice, bob = client(app, HTTP_X_USER="alice"), client(app, HTTP_X_USER="bob")
    elif kind == "cookies":
        app = make()
        alice, bob = browser(app), browser(app)
    else:
        app, enter = make(api_keys=KEYS), with_key if kind == "keys" else browser
        alice, bob = enter(app, "key-a"), enter(app, "key-b")
    reply = alice.post(f"{root}/api/chat", json={"message": SECRET}).json
    assert reply["status"] == "paused"
    needs_key = kind in ("keys", "signed in")
    yield SimpleNamespace(
        app=app, root=root, alice=alice, bob=bob, reply=reply, needs_key=needs_key
    )
    kept = alice.get(f"{root}/api/conversations/{reply['conversation_id']}").json
    assert (kept["title"], [turn["status"] for turn in kept["turns"]]) == (SECRET, ["paused"])


def walk(app, who, reply, **headers):
    """Call every route with a body that its owner could send. Yields what came back."""
    call_id = reply["pending"][0]["id"]
    bodies = {"resume": {"decisions": {call_id: True}}, "rename": {"title": "Mine"}}
    form = {"message": "Hi", "title": "Mine"}
    rules = [rule for rule in app.url_map.iter_rules() if rule.endpoint.startswith("ontoken.")]
    assert {"/api/turns", "/v1/models", "/metrics", "/"} <= {
        rule.rule.removeprefix("/help") for rule in rules
    }
    for rule in sorted(rules, key=lambda rule: rule.endpoint.endswith("sign_out")):
        view = rule.endpoint.rpartition(".")[2]
        path = re.sub(r"<(?:\w+:)?(\w+)>", lambda name: reply.get(name[1], "chat.js"), rule.rule)
        body = {"data": form} if ".pages." in rule.endpoint else {"json": bodies.get(view, {})}
        for method in sorted(rule.methods - {"OPTIONS"}):
            with who.open(path, method=method, headers=headers, **body) as response:
                streams = response.mimetype == "text/event-stream"
                yield SimpleNamespace(
                    name=f"{method} {rule.rule}",
                    view=view,
                    writes=method not in ("GET", "HEAD"),
                    names_hers=bool(rule.arguments & reply.keys()),
                    status=response.status_code,
                    text="" if streams else response.text,
                    sets_cookie="Set-Cookie" in response.headers,
                )


def assert_kept_out(calls, reply):
    for call in calls:
        assert SECRET not in call.text, call.name
        assert call.status < 500, call.name
        if call.names_hers:
            assert call.status == 404, call.name
        else:
            assert reply["conversation_id"] not in call.text, call.name


def test_a_second_user_finds_nothing_on_any_route(people):
    joining = {"message": "Hi", "conversation_id": people.reply["conversation_id"]}
    for path in ("/api/chat", "/api/turns"):
        assert people.bob.post(people.root + path, json=joining).status_code == 404
    assert people.bob.get(f"{people.root}/api/conversations?q=merger").json["conversations"] == []
    assert_kept_out(walk(people.app, people.bob, people.reply), people.reply)


def test_nobody_finds_nothing_on_any_route(people):
    calls = list(walk(people.app, people.app.test_client(use_cookies=False), people.reply))
    if people.needs_key:
        assert {call.view for call in calls if call.status != 401} == OPEN
        assert not any(SECRET in call.text or call.sets_cookie for call in calls)
    else:
        assert_kept_out(calls, people.reply)
        assert {call.view for call in calls if call.sets_cookie} <= {"page", "sign_out"}


def test_the_owner_reads_every_route(people):
    for rule in people.app.url_map.iter_rules():
        if rule.arguments & people.reply.keys() and "GET" in rule.methods:
            path = re.sub(r"<(\w+)>", lambda name: people.reply[name[1]], rule.rule)
            with people.alice.get(path) as response:
                assert SECRET in response.text, rule.rule


@pytest.mark.parametrize(
    "headers",
    [
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
        {"Origin": "http://localhost:9"},
        {"Origin": "null"},
    ],
)
def test_writes_from_another_site_are_refused(make, headers):
    alice = browser(app := make())
    reply = alice.post("/api/chat", json={"message": SECRET}).json
    writes = [call for call in walk(app, alice, reply, **headers) if call.writes]
    assert {(call.status, call.sets_cookie) for call in writes} == {(403, False)}


@pytest.mark.parametrize(
    "headers",
    [
        {"Sec-Fetch-Site": "same-origin", "Origin": "https://chat.example"},
        {"Origin": "http://localhost"},
        {"Origin": "http://chat.example:81", "X-Forwarded-Host": "chat.example:81"},
    ],
)
def test_writes_from_our_own_page_pass_a_proxy(make, headers):
    assert client(make()).post("/api/chat", json={"message": "Hi"}, headers=headers).json["text"]


def test_a_foreign_host_is_refused_on_every_route(make):
    nobody = client(app := make())
    reply = nobody.post("/api/chat", json={"message": SECRET}).json
    assert {call.status for call in walk(app, nobody, reply, Host="chat.example")} == {403}


@pytest.mark.parametrize(
    ("host", "options", "status"),
    [
        *[(host, {}, 200) for host in ("127.0.0.1:80", "[::1]:8000", "[::1]", "a.LOCALHOST:1")],
        *[(host, {}, 403) for host in ("localhost.example", "127.0.0.1.example", "[bad", "")],
        ("chat.example", {"public": True}, 200),
        ("chat.example", {"api_keys": KEYS}, 200),
    ],
)
def test_which_hosts_are_served(make, host, options, status):
    response = client(make(**options)).get("/healthz", environ_overrides={"HTTP_HOST": host})
    assert response.status_code == status


def test_a_conversation_of_nobodys_is_reached_by_its_id_and_never_listed(make):
    nobody = client(app := make())
    response = nobody.post("/api/chat", json={"message": "Hi"})
    assert "Set-Cookie" not in response.headers
    for who in (nobody, browser(app)):
        assert who.get("/api/conversations").json == {"conversations": []}
        assert "Hello." in who.get(f"/c/{response.json['conversation_id']}").text


def test_the_cookie_outlives_the_server_and_cannot_be_altered(make):
    first = client(make())
    cookie, *flags = first.get("/").headers["Set-Cookie"].split("; ")
    assert {"HttpOnly", "SameSite=Lax"} <= set(flags)
    first.post("/api/chat", json={"message": "Hi"})
    later = make().test_client(use_cookies=False)
    name, value = cookie.split("=")
    for sent, listed in ((value, 1), (f"0{value}", 0), (value.split(".")[0], 0), ("é", 0)):
        found = later.get("/api/conversations", headers={"Cookie": f"{name}={sent}"})
        assert len(found.json["conversations"]) == listed


def test_signing_in_and_out(make):
    visitor = client(make(api_keys=KEYS))
    for wrong in ("", "key-c", "clé"):
        assert visitor.post("/sign-in", data={"key": wrong}).status_code == 401
        assert with_key(visitor.application, wrong).get("/api/conversations").status_code == 401
    response = visitor.post("/sign-in", data={"key": " key-a\n", "conversation_id": "//a.example"})
    assert response.location.startswith("/c/")
    assert "key-a" not in response.headers["Set-Cookie"]
    assert "alice" in visitor.get("/").text
    visitor.post("/sign-out")
    assert visitor.get("/").status_code == 401


def test_removing_a_key_signs_its_user_out(make):
    response = client(make(api_keys=KEYS)).post("/sign-in", data={"key": "key-a"})
    cookie = {"Cookie": response.headers["Set-Cookie"].split(";")[0]}
    for keys, status in ((KEYS, 200), ("alice:key-new,bob:key-b", 401)):
        later = make(api_keys=keys).test_client(use_cookies=False)
        assert later.get("/", headers=cookie).status_code == status


@pytest.mark.parametrize(
    ("user", "status", "listed"),
    [
        *[(user, 200, 1) for user in ("ann", 0, uuid.UUID(int=7))],
        *[(user, 200, 0) for user in (None, False, "")],
        *[(user, 500, 0) for user in (True, object())],
    ],
)
def test_only_a_name_or_an_id_names_a_host_apps_user(make, user, status, listed):
    visitor = client(hosted(make, lambda: user))
    assert visitor.post("/help/api/chat", json={"message": "Hi"}).status_code == status
    assert len(visitor.get("/help/api/conversations").json.get("conversations", [])) == listed


def test_a_mounted_chat_with_keys_refuses_on_every_route(make):
    app = Flask("host")
    app.register_blueprint(make(create_blueprint, api_keys=KEYS), url_prefix="/help")
    reply = with_key(app, "key-a").post("/help/api/chat", json={"message": SECRET}).json
    assert {call.view for call in walk(app, client(app), reply) if call.status != 401} == OPEN


def test_a_page_that_fails_is_logged_once(make, caplog):
    response = client(hosted(make, lambda: 1 / 0)).get("/help/")
    assert (response.status_code, response.mimetype) == (500, "text/html")
    assert caplog.text.count("ZeroDivisionError") == 1


def test_a_host_app_sends_strangers_to_its_own_sign_in(make):
    visitor = client(hosted(make, lambda: abort(redirect("/login"))))
    assert {visitor.get(path).location for path in ("/help/", "/help/api/conversations")} == {
        "/login"
    }


def every_way_to_ask(who, message):
    openai = {"model": "any", "messages": [{"role": "user", "content": message}]}
    return [
        who.post("/api/chat", json={"message": message}),
        who.post("/api/turns", json={"message": message}),
        who.post("/v1/chat/completions", json=openai),
        who.post("/", data={"message": message}),
    ]


@pytest.mark.parametrize(("size", "limit"), [(100_001, "100,000 characters"), (2**20, "1 MiB")])
def test_a_message_over_the_limit_gets_413(make, size, limit):
    for response in every_way_to_ask(browser(make()), "x" * size):
        assert (response.status_code, limit in response.text) == (413, True)


def test_a_message_at_the_limit_passes_as_a_form(make):
    assert browser(make()).post("/", data={"message": "公" * 100_000}).status_code == 303


def test_turns_over_the_limits_get_429_and_503(make):
    app = make(api_keys=f"{KEYS},cy:key-c", max_turns_per_user=1, max_turns=2)
    alice, bob, cy = (with_key(app, f"key-{letter}") for letter in "abc")
    hanging = {}
    for busy, refused, status in ((alice, alice, 429), (bob, cy, 503)):
        hanging[busy] = busy.post("/api/turns", json={"message": "hang"}).json["turn_id"]
        responses = every_way_to_ask(refused, "Not lost")
        assert {(each.status_code, each.headers["Retry-After"]) for each in responses} == {
            (status, "1")
        }
        assert "Not lost</textarea>" in responses[-1].text
    for who, turn_id in hanging.items():
        who.post(f"/api/turns/{turn_id}/stop")
    eventually(lambda: alice.post("/api/chat", json={"message": "Hi"}).status_code == 200)


def test_local_callers_with_no_name_have_only_the_overall_limit(make):
    app = make(max_turns_per_user=1, public=True)
    for address, second in (("127.0.0.1", 202), ("203.0.113.7", 429)):
        who = client(app, REMOTE_ADDR=address)
        started = [who.post("/api/turns", json={"message": "hang"}) for _ in range(2)]
        assert [each.status_code for each in started] == [202, second]
        for each in started:
            who.post(f"/api/turns/{each.json.get('turn_id')}/stop")
    assert app.extensions["ontoken"].options.max_turns >= 2000


def test_an_idle_conversation_expires(tmp_path):
    options = ("--store", f"sqlite:///{tmp_path}/store.db", "--expire-days", 0.5 / 86400)
    with serving("--model", "stub", *options) as api:
        reply = api.post("/api/chat", message="Hi").json()
        assert reply["status"] == "completed"
        eventually(lambda: api.get(f"/c/{reply['conversation_id']}").status_code == 404)
        assert api.get(f"/api/turns/{reply['turn_id']}").status_code == 404
