"""Retries, errors, cancellation, pooling, TLS and proxies."""

import select
import socket
import ssl
import subprocess
import sys
import threading
import time
import traceback
from email.utils import formatdate

import pytest

from ontoken import providers
from ontoken.providers import (
    BadKey,
    BadRequest,
    BadSetting,
    Cancel,
    Cancelled,
    ContextOverflow,
    Deadlines,
    Message,
    ModelNotFound,
    Params,
    ProviderError,
    QuotaExhausted,
    RateLimited,
    StreamCut,
    Unavailable,
    Unreachable,
    retry,
)
from tests.providers.mock import CHAT, HI, KEY, reply, silent_after, sse, streamed
from tests.support import ROOT, eventually, free_port, program
from tests.support.upstream import STREAM_HEAD, chunk

OK = sse(*CHAT.events("Hi"))
BEGUN = STREAM_HEAD + chunk(b"".join(CHAT.events("Hi")[:2]))


def refusal(status, message="no", headers=None, **fields):
    return reply({"error": {"message": message, **fields}}, status, **(headers or {}))


@pytest.mark.parametrize(
    ("response", "kind", "requests"),
    [
        *((refusal(status), Unavailable, 3) for status in (408, 409, 498, 500, 529)),
        (reply(b"<html>Bad gateway</html>", 502), Unavailable, 3),
        (refusal(429), RateLimited, 3),
        (refusal(429, headers={"retry_after": 3600}), RateLimited, 1),
        (refusal(429, headers={"retry_after": "nan"}), RateLimited, 3),
        (refusal(500, headers={"x_should_retry": "false"}), Unavailable, 1),
        (refusal(500, "tools param requires --jinja flag"), BadRequest, 1),
        (refusal(429, type="insufficient_quota"), QuotaExhausted, 1),
        (refusal(429, code="project_spend_limit_exceeded"), QuotaExhausted, 1),
        (refusal(402), QuotaExhausted, 1),
        (refusal(401), BadKey, 1),
        (reply([{"error": {"message": "API key not valid."}}], 400), BadKey, 1),
        (refusal(404), ModelNotFound, 1),
        (reply(b"", 307, location="/elsewhere"), ModelNotFound, 1),
        (refusal(400), BadRequest, 1),
        (lambda sock: None, Unreachable, 3),
        (lambda sock: sock.sendall(BEGUN), StreamCut, 1),
    ],
)
def test_only_passing_refusals_are_retried(mock, quick_backoff, response, kind, requests):
    server = mock(response)
    with pytest.raises(kind, match=r"^openai-chat:m ") as caught:
        streamed(CHAT.at(server.url))
    assert (type(caught.value), len(server.requests)) == (kind, requests)


def test_a_retry_succeeds_on_the_same_connection(mock, quick_backoff):
    server = mock(refusal(503), refusal(429), OK)
    provider = CHAT.at(server.url)
    assert [streamed(provider)[0].text for _ in range(3)] == ["Hi"] * 3
    assert server.connections == 1


def test_a_long_idle_connection_is_replaced(mock, monkeypatch):
    monkeypatch.setattr("ontoken.providers.wire.MAX_IDLE_SECONDS", 0)
    server = mock(OK)
    provider = CHAT.at(server.url)
    assert [streamed(provider)[0].text for _ in range(2)] == ["Hi"] * 2
    assert server.connections == 2


def test_backoff_grows_with_jitter_and_obeys_the_vendor():
    def pauses(attempt, headers):
        error = RateLimited("slow down")
        error.retry_after = retry.retry_after(error, headers)
        return {retry.backoff(error, attempt) for _ in range(20)}

    assert len(pauses(1, {})) > 1
    assert 0.25 <= min(pauses(1, {})) <= max(pauses(1, {})) <= 0.5 <= min(pauses(2, {}))
    assert all(2 <= pause < 2.2 for pause in pauses(1, {"retry-after": "2"}))
    assert all(3 <= p < 3.2 for p in pauses(1, {"retry-after-ms": "3000", "retry-after": "9"}))
    assert all(5 < p < 11 for p in pauses(1, {"retry-after": formatdate(time.time() + 10)}))


@pytest.mark.parametrize(
    ("report", "limit"),
    [
        ({"message": "This model's maximum context length is 8192 tokens. You sent 9000."}, 8192),
        ({"message": "prompt is too long: 210345 tokens > 200000 maximum"}, 200000),
        ({"message": "too big", "type": "exceed_context_size_error", "n_ctx": 2048}, 2048),
        ({"message": "request (3000 tokens) exceeds the available context size (512 tokens)"}, 512),
        (
            {"message": "input token count (900) exceeds the number of tokens allowed (800)"},
            800,
        ),
        ({"message": "Prompt has 40000 tokens, too large for 32768 maximum context length"}, 32768),
        ({"message": "Your input is too big.", "code": "context_length_exceeded"}, None),
    ],
)
def test_overflow_and_its_limit(mock, dialect, report, limit):
    with pytest.raises(ContextOverflow) as caught:
        streamed(dialect.at(mock(reply({"error": report}, 400)).url))
    assert caught.value.limit == limit


def test_every_error_has_its_own_code():
    exported = [getattr(providers, name) for name in providers.__all__]
    kinds = [
        each for each in exported if isinstance(each, type) and issubclass(each, ProviderError)
    ]
    assert len({kind.code for kind in kinds}) == len(kinds) > 10
    assert {str(kind("Plain.")) for kind in kinds} == {"Plain."}


@pytest.mark.parametrize(
    "response",
    [
        refusal(401, f"Incorrect key: {KEY}"),
        reply(("x" * 475 + KEY).encode(), 400),
        sse({"type": "error", "error": {"message": KEY}}),
        lambda sock: sock.sendall(KEY.encode() + b"\r\n"),
    ],
)
def test_keys_stay_out_of_errors_and_logs(mock, dialect, quick_backoff, caplog, response):
    caplog.set_level("DEBUG")
    provider = dialect.at(mock(response).url)
    with pytest.raises(ProviderError) as caught:
        streamed(provider)
    shown = [*traceback.format_exception(caught.value), repr(provider), caplog.text]
    assert KEY[:6] not in "".join(shown)


def test_nobody_listening(quick_backoff):
    address = f"127.0.0.1:{free_port()}"
    with pytest.raises(Unreachable, match=f"at {address}: .*refused") as caught:
        streamed(CHAT.at(f"http://user:password@{address}"))
    assert "password" not in str(caught.value)


@pytest.mark.parametrize(
    ("messages", "params"),
    [
        ([Message("user", "\ud83d")], {}),
        (HI, {"extra": {"seed": object()}}),
        (HI, {"response_format": "yaml"}),
    ],
)
def test_what_cannot_be_sent(mock, dialect, messages, params):
    with pytest.raises(BadRequest):
        streamed(dialect.at(mock(OK).url), messages, **params)


@pytest.mark.parametrize("on_token", [print, None])
@pytest.mark.parametrize(
    "sent", [b"", STREAM_HEAD, BEGUN, refusal(429, headers={"retry_after": 19})]
)
def test_cancel_interrupts_any_wait(mock, sent, on_token):
    cancel = Cancel()

    def respond(sock):
        sock.sendall(sent)
        time.sleep(0.05)
        cancel.cancel()
        if b"429" not in sent:
            sock.recv(1)

    server = mock(respond)
    with pytest.raises(Cancelled):
        forever = Deadlines(first_token=999, silence=999, buffered=999)
        CHAT.at(server.url, deadlines=forever).complete(HI, Params(cancel=cancel), on_token)
    assert eventually(lambda: server.closed) == len(server.requests) == 1


def test_a_handshake_can_be_cancelled_and_has_a_deadline():
    cancel = Cancel()
    with socket.create_server(("127.0.0.1", 0)) as mute:
        url = f"https://127.0.0.1:{mute.getsockname()[1]}"
        with pytest.raises(Unreachable, match="timed out"):
            streamed(CHAT.at(url, deadlines=Deadlines(connect=0.05)), attempts=1)
        threading.Timer(0.1, cancel.cancel).start()
        with pytest.raises(Cancelled):
            streamed(CHAT.at(url, deadlines=Deadlines(connect=999)), cancel=cancel)


def test_a_late_cancel_spares_the_pooled_connection(mock):
    server, cancel = mock(OK), Cancel()
    provider = CHAT.at(server.url)
    provider.complete(HI, Params(cancel=cancel), lambda d: d.finish_reason and cancel.cancel())
    assert streamed(provider)[0].text == "Hi"
    assert server.connections == 1


UNDER_GEVENT = """
from gevent import monkey
monkey.patch_all()
import resource, sys, gevent, requests
from ontoken.providers import *
resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
root, count = sys.argv[1], int(sys.argv[2])
at = lambda script: OpenAICompatible("m", base_url=f"{root}/{script}/v1")
hi, spoken, cancel, stalling = [Message("user", "Hi")], [], Cancel(), at("stall=1")

def call(provider, on_token):
    try:
        provider.complete(hi, Params(cancel=cancel), on_token)
    except Cancelled:
        return "cancelled"

calls = [gevent.spawn(call, stalling, spoken.append) for _ in range(count)]
calls.append(gevent.spawn(call, at("wait=999000"), None))
calls.append(gevent.spawn(call, Fallback(at("stall=0"), stalling, hedge_after=0.01), spoken.append))
while len(spoken) <= count and not any(call.dead for call in calls):
    gevent.sleep(0.05)
cancel.cancel()
print(len(spoken), {call.get(timeout=20) for call in calls})
"""


def test_many_streams_at_once_under_gevent(upstream):
    command = [sys.executable, "-W", "error", "-c", UNDER_GEVENT, upstream, "500"]
    run = subprocess.run(command, capture_output=True, text=True, cwd=ROOT)
    assert run.stdout == "501 {'cancelled'}\n", run.stderr


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    pem = tmp_path_factory.mktemp("tls") / "server.pem"
    options = "req -x509 -newkey rsa:2048 -nodes -subj /CN=mock -addext subjectAltName=IP:127.0.0.1"
    command = [program("openssl"), *options.split(), "-keyout", pem, "-out", pem]
    subprocess.run(command, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pem)
    return str(pem), context


@pytest.fixture
def environment(monkeypatch):
    for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)
    for name in providers.transport.CA_VARIABLES:
        monkeypatch.delenv(name, raising=False)
    return monkeypatch.setenv


@pytest.mark.parametrize("variable", ["REQUESTS_CA_BUNDLE", "SSL_CERT_FILE"])
def test_certificates_are_verified(mock, certificate, environment, variable):
    pem, tls = certificate
    server = mock(OK, tls=tls)
    with pytest.raises(Unreachable, match="certificate verify failed"):
        streamed(CHAT.at(server.url))
    assert server.connections == 1
    environment(variable, pem)
    assert streamed(CHAT.at(server.url))[0].text == "Hi"
    with pytest.raises(Unreachable, match="mismatch"):
        streamed(CHAT.at(server.url.replace("127.0.0.1", "localhost")))
    environment(variable, pem + ".missing")
    with pytest.raises(BadSetting, match=r"server\.pem\.missing"):
        streamed(CHAT.at(server.url))


def test_one_read_takes_every_tls_record_and_can_be_cancelled(mock, certificate, environment):
    environment("SSL_CERT_FILE", certificate[0])
    asked, sent, cancel, log = threading.Event(), threading.Event(), Cancel(), []

    def respond(sock):
        sock.sendall(STREAM_HEAD)
        asked.wait(20)
        for token in "abcde":
            sock.sendall(chunk(CHAT.wire.token(token)))
        sent.set()
        sock.recv(1)

    def before_read():
        if log:
            threading.Timer(0.05, cancel.cancel).start()
        log.append("|")
        asked.set()
        sent.wait(20)

    provider = CHAT.at(mock(respond, tls=certificate[1]).url)
    with pytest.raises(Cancelled):
        params = Params(before_read=before_read, cancel=cancel)
        provider.complete(HI, params, lambda delta: log.append(delta.delta))
    assert "".join(log) == "|abcde|"


def test_proxy_variables(mock, environment):
    proxy, server = mock(OK), mock(OK)
    environment("HTTP_PROXY", proxy.url.replace("//", "//me:pw@"))
    streamed(CHAT.at(server.url))
    assert proxy.requests[0].target == f"{server.url}/v1/chat/completions"
    assert proxy.requests[0].headers["proxy-authorization"] == "Basic bWU6cHc="
    environment("NO_PROXY", "127.0.0.1")
    streamed(CHAT.at(server.url))
    assert (len(proxy.requests), len(server.requests)) == (1, 1)


def test_stopping_one_tls_stream_spares_the_threads_next(mock, certificate, environment):
    def late(sock):
        time.sleep(0.1)  # Only a read that has to wait would meet the other's error.
        sock.sendall(OK)

    (pem, tls), cancel = certificate, Cancel()
    environment("SSL_CERT_FILE", pem)
    with pytest.raises(Cancelled):
        CHAT.at(mock(silent_after(BEGUN), tls=tls).url).complete(
            HI, Params(cancel=cancel), lambda _: threading.Timer(0.05, cancel.cancel).start()
        )
    assert streamed(CHAT.at(mock(late, tls=tls).url), attempts=1)[0].text == "Hi"


@pytest.mark.parametrize("secure_proxy", [False, True])
def test_tls_through_a_proxy(mock, certificate, environment, secure_proxy):
    pem, tls = certificate
    server, cancel = mock(OK, silent_after(BEGUN), tls=tls), Cancel()

    def tunnel(near):
        with socket.create_connection(("127.0.0.1", server.port)) as far:
            near.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            while data := (ready := select.select([near, far], [], [])[0][0]).recv(65536):
                (far if ready is near else near).sendall(data)

    proxy = mock(tunnel, tls=tls if secure_proxy else None)
    environment("SSL_CERT_FILE", pem)
    environment("HTTPS_PROXY", proxy.url)
    provider = CHAT.at(server.url)
    assert streamed(provider)[0].text == "Hi"
    with pytest.raises(Cancelled):
        provider.complete(
            HI, Params(cancel=cancel), lambda _: threading.Timer(0.05, cancel.cancel).start()
        )
    assert [request.target for request in proxy.requests] == [f"127.0.0.1:{server.port}"]
