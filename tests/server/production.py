"""Ways to serve shop.py that only the tests of deployment need."""

import os
import sys
from contextlib import contextmanager

import psutil
from prometheus_client.parser import text_string_to_metric_families

from tests.support import ROOT, free_port, running
from tests.support.server import Api, serving

APP = """
from ontoken.agent import Agent
from ontoken.server import create_app
from tests.server.shop import tools

app = create_app(Agent("openai-chat:m", tools=tools))
"""


def shop_on(vendor, *arguments, **env):
    env = {"OPENAI_BASE_URL": vendor.url, "PYTHONPATH": str(ROOT), **env}
    return serving("--agent", "tests.server.shop", "--model", "openai-chat:m", *arguments, env=env)


def gunicorn_line(folder, port, *arguments):
    (folder / "app.py").write_text(APP)
    where = ["--chdir", str(folder), "--pythonpath", str(ROOT), "-b", f"127.0.0.1:{port}"]
    return [sys.executable, "-m", "gunicorn", "-k", "gevent", *where, *arguments, "app:app"]


@contextmanager
def own_gunicorn(folder, *arguments, **env):
    port = free_port()
    env = os.environ | {"HOME": str(folder), "ONTOKEN_DRAIN_SECONDS": "0"} | env
    with running(gunicorn_line(folder, port, *arguments), port, env=env) as process:
        yield Api(f"http://127.0.0.1:{port}", process=process)


def workers_of(api):
    return psutil.Process(api.process.pid).children()


def scraped(api):
    """Each sample, by its name without the prefix and then its label, if it has one."""
    return {
        " ".join([sample.name.removeprefix("ontoken_"), *sample.labels.values()]): sample.value
        for family in text_string_to_metric_families(api.get("/metrics").text)
        for sample in family.samples
    }
