"""`ontoken probe`, straight to a server and through a real nginx."""

import subprocess
from contextlib import ExitStack

import pytest

from tests.server.desk import KEY, desk_served
from tests.support import ONTOKEN, eventually, free_port
from tests.support.cutter import cutting
from tests.support.nginx import nginx

BUFFER = "proxy_ignore_headers X-Accel-Buffering;"
COMPRESS = "gzip on; gzip_types text/event-stream;"


@pytest.fixture(scope="module")
def server(vendor):
    with desk_served(vendor) as api:
        yield api


def probe(url, key=KEY):
    command = [ONTOKEN, "probe", url, "--api-key", key]
    done = subprocess.run(command, capture_output=True, text=True)
    assert "Traceback" not in done.stderr
    return done.returncode, done.stdout + done.stderr


@pytest.mark.parametrize(
    ("directives", "code", "phrases"),
    [
        ("", 0, ["It streams"]),
        (BUFFER, 1, ["does not stream", "buffers the response: nginx", "proxy_buffering off"]),
        (BUFFER + COMPRESS, 1, ["does not stream", "compresses the stream (gzip)", "gzip off"]),
        (COMPRESS, 1, ["came on time", "compresses the stream (gzip)"]),
        (BUFFER + "proxy_buffering off;", 0, ["It streams"]),
        ('return 200 "Sign in";', 1, ["other than an event stream"]),
        ("return 302 /login;", 1, ["a redirect to", "/login"]),
    ],
    ids=["default", "buffer", "buffer and compress", "compress", "fixed", "page", "redirect"],
)
def test_through_nginx(server, directives, code, phrases):
    with nginx(server.port, directives=directives) as url:
        returned, said = probe(url)
    assert returned == code and all(phrase in said for phrase in phrases), said


def test_a_stream_that_is_cut_off_fails(server):
    with cutting(server.port, lambda _: 400) as proxy:
        code, said = probe(proxy.url)
    assert code == 1 and "cuts long responses off" in said


def test_a_wrong_key_or_address_gets_one_sentence(server):
    for arguments, expected, phrase in [
        ((server.url, "wrong"), 1, "--api-key"),
        ((f"http://127.0.0.1:{free_port()}",), 1, "Cannot reach"),
        (("localhost",), 2, "http://127.0.0.1:8000"),
    ]:
        code, said = probe(*arguments)
        assert (code, said.count("\n")) == (expected, 1) and phrase in said


def test_probes_at_once_are_bounded(server):
    with ExitStack() as streams:

        def status():
            return streams.enter_context(server.get("/api/probe", stream=True)).status_code

        assert any(status() == 429 for _ in range(200))
        eventually(lambda: status() == 200)
