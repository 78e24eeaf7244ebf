"""`--workers`, and a gunicorn that the user starts."""

import os
import ssl
import subprocess
import sys
import threading

import pytest

from tests.server.production import gunicorn_line, own_gunicorn, scraped, shop_on, workers_of
from tests.server.vendor import SILENCE, Vendor
from tests.support import ONTOKEN, eventually, free_port, program
from tests.support.server import screen, until
from tests.support.services import PASSWORD
from tests.support.services import postgres as postgres
from tests.support.services import redis as redis

WITHOUT_EXTRAS = (
    "import sys; sys.modules.update(redis=None, psycopg=None);"
    "from ontoken.server.cli import main; main()"
)
# A new worker has the master's signal handlers at first. This one stops the master just then.
STOPPED_AT_BIRTH = """
import os, signal, time

def stop_the_master():
    if callable(signal.getsignal(signal.SIGTERM)):
        os.kill(os.getppid(), signal.SIGTERM)
        time.sleep(0.5)

os.register_at_fork(after_in_child=stop_the_master)
"""


@pytest.fixture(scope="module")
def secure_vendor(tmp_path_factory):
    pem = tmp_path_factory.mktemp("tls") / "vendor.pem"
    key = ["-newkey", "rsa:2048", "-nodes", "-keyout", pem, "-out", pem]
    name = ["-subj", "/CN=vendor", "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run(
        [program("openssl"), "req", "-x509", *key, *name], check=True, capture_output=True
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pem)
    with Vendor() as vendor:
        vendor.socket = context.wrap_socket(vendor.socket, server_side=True)
        vendor.url, vendor.pem = vendor.url.replace("http:", "https:"), str(pem)
        threading.Thread(target=vendor.serve_forever, args=[0.05], daemon=True).start()
        yield vendor
        vendor.shutdown()


@pytest.fixture(params=["--workers", "gunicorn", "gunicorn --preload"])
def two_workers(request, postgres, redis, secure_vendor, tmp_path):
    env = {
        "OPENAI_BASE_URL": secure_vendor.url,
        "REQUESTS_CA_BUNDLE": secure_vendor.pem,
        "ONTOKEN_STORE": postgres.new_database(),
        "ONTOKEN_REDIS": redis.url,
        "ONTOKEN_DRAIN_SECONDS": "2",
    }
    if request.param == "--workers":
        server = shop_on(secure_vendor, "--workers", 2, **env)
    else:
        server = own_gunicorn(tmp_path, "-w", "2", *request.param.split()[1:], **env)
    with server as api, shop_on(secure_vendor, **env) as other:
        yield api, other
        output = api.process.output()
        assert not any(word in output for word in ("Warning", "Traceback", PASSWORD)), output


def test_workers_stream_over_tls_run_tools_return_and_drain(two_workers, secure_vendor):
    (api, other), go, finish = two_workers, threading.Event(), threading.Event()
    calls = [("spawn", {}), ("fetch", {"url": secure_vendor.url})]
    script = secure_vendor.script(["A", go, "B", *calls], ["C"])
    turn_id = api.submit(script.message)
    with api.get(f"/api/turns/{turn_id}/events", stream=True) as response:
        assert "gzip" in response.request.headers["Accept-Encoding"]
        assert "Content-Encoding" not in response.headers
    with api.following(turn_id) as stream:
        seen = until(stream, "A")  # "B" does not exist yet.
        go.set()
        assert screen([*seen, *stream]) == "AB\n\nC"
    spawned, fetched = (each["content"] for each in script.requests[1]["messages"][-2:])
    assert "42" in spawned and "501" in fetched

    doomed = workers_of(api)
    for worker in doomed:
        worker.kill()
    eventually(lambda: len(set(workers_of(api)) - set(doomed)) == 2)
    quick = api.submit(secure_vendor.script(["Nearly", finish, " done."]).message)
    endless = api.submit(secure_vendor.script(["For ever", SILENCE]).message)
    with other.following(endless) as stream:
        until(stream, "For ever")
        api.process.terminate()
        threading.Timer(0.5, finish.set).start()
        assert list(stream)[-1].data["code"] == "interrupted"
    assert api.process.wait(20) == 0
    assert (other.reply(quick)["status"], other.reply(quick)["text"]) == (
        "completed",
        "Nearly done.",
    )


@pytest.mark.parametrize("how", ["--workers", "gunicorn", "gunicorn --preload"])
def test_a_worker_told_to_go_as_it_is_born_goes(how, redis, vendor, tmp_path):
    if how == "--workers":
        entry = "from ontoken.server.cli import main; main()"
        arguments = ["serve", "--model", "stub", "--port", "0", "--workers", "2"]
    else:
        entry = "from gunicorn.app.wsgiapp import run; run()"
        waiting = ["--graceful-timeout", "600", *how.split()[1:]]
        arguments = gunicorn_line(tmp_path, free_port(), *waiting)[3:]
    env = {"OPENAI_BASE_URL": vendor.url, "HOME": str(tmp_path), "ONTOKEN_REDIS": redis.url}
    env = os.environ | env | {"ONTOKEN_DRAIN_SECONDS": "600"}
    with subprocess.Popen(
        [sys.executable, "-c", STOPPED_AT_BIRTH + entry, *arguments], env=env
    ) as master:
        try:
            assert master.wait(60) == 0
        finally:
            master.kill()


def test_metrics_cover_every_worker_and_outlive_one(postgres, redis, vendor):
    store = postgres.new_database()
    server = shop_on(vendor, "--workers", 2, "--store", store, "--redis", redis.url)
    with server as api, postgres.connect(store) as database:
        # A worker that was paused as it loaded could hold the lock that the other needs to load.
        eventually(lambda: database.execute("SELECT FROM ontoken_workers").rowcount == 2, 60)
        for resting in workers_of(api):
            resting.suspend()
            try:
                api.events(api.submit(vendor.script(["A", "B"]).message))
                api.submit(vendor.script([SILENCE]).message)
            finally:
                resting.resume()
        for _ in range(6):
            figures = scraped(api)
            assert (figures["turns_total completed"], figures["running_turns"]) == (2, 2)
        resting.kill()
        eventually(lambda: not resting.is_running() and len(workers_of(api)) == 2)
        figures = scraped(api)
        assert (figures["turns_total completed"], figures["running_turns"]) == (2, 1)


def refusal(*command, **env):
    done = subprocess.run(command, capture_output=True, text=True, timeout=60, env=os.environ | env)
    assert done.returncode > 0 and "hunter2" not in done.stderr
    return done.stderr


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--workers 2", "--redis URL"),
        ("--redis redis://:hunter2@127.0.0.1:{closed}", "Connection refused"),
        ("--workers 2 --redis redis://:hunter2@127.0.0.1:{open}", "invalid username-password"),
        ("--redis redis://:hunter2/hunter2@127.0.0.1:{open}", "percent-encoded"),
        ("--redis :hunter2@127.0.0.1:{open}", "redis://HOST:PORT"),
        ("--store postgresql://me:hunter2@127.0.0.1:{closed}/chat", "Connection refused"),
    ],
)
def test_a_set_up_that_cannot_work_is_refused_in_one_line(arguments, cause, redis):
    arguments = arguments.format(closed=free_port(), open=redis.port).split()
    (line,) = refusal(ONTOKEN, "serve", "--model", "stub", "--port", "0", *arguments).splitlines()
    assert cause in line


@pytest.mark.parametrize(("option", "scheme"), [("--redis", "redis"), ("--store", "postgres")])
def test_a_missing_extra_is_named(option, scheme):
    arguments = ["serve", "--model", "stub", option, f"{scheme}://127.0.0.1:{free_port()}"]
    assert f"[{scheme}]" in refusal(sys.executable, "-c", WITHOUT_EXTRAS, *arguments)


@pytest.mark.parametrize("preload", [[], ["--preload"]])
def test_a_gunicorn_line_with_several_workers_needs_redis(preload, vendor, tmp_path):
    line = gunicorn_line(tmp_path, free_port(), "-w", "2", *preload)
    assert "ONTOKEN_REDIS" in refusal(*line, OPENAI_BASE_URL=vendor.url, HOME=str(tmp_path))
