"""One user's turns over HTTP: the first token, Stop, a busy neighbour, a long conversation."""

import json
import sqlite3
import tempfile
import time
from contextlib import closing, contextmanager
from pathlib import Path
from statistics import median

import requests

from tests.support import upstream
from tests.support.server import records, serving, until

from .load import usage

STREAM = {"Accept": "text/event-stream"}

BY_QUESTION = """
import os
from ontoken.agent import Agent, Redact, Tidy
from ontoken.providers import OpenAICompatible

short = OpenAICompatible("m", base_url=os.environ["OPENAI_BASE_URL"])
long = OpenAICompatible("m", base_url="OTHER/tokens=50000/v1")

class ByQuestion:
    def complete(self, messages, params, on_token=None):
        model = long if messages[-1].content == "Long" else short
        return model.complete(messages, params, on_token)

agent = Agent(ByQuestion(), transforms=[Tidy, Redact("[a-z.]+@[a-z.]+")])
"""


@contextmanager
def server(script, source="from ontoken.agent import Agent; agent = Agent('openai-chat:m')"):
    with upstream.serving() as address, tempfile.TemporaryDirectory() as folder:
        env, store = {"OPENAI_BASE_URL": f"{address}/{script}/v1"}, Path(folder, "store.db")
        (agent := Path(folder, "agent.py")).write_text(source)
        with serving("--agent", agent, "--store", store, env=env) as api:
            yield api, address, store


def ms_since(began):
    return (time.perf_counter() - began) * 1000


def report(name, **figures):
    print(json.dumps({"bench": name} | {k: round(v, 2) for k, v in figures.items()}), flush=True)


def first_token_ms(api):
    began = time.perf_counter()
    with api.request("POST", "/api/chat", STREAM, json={"message": "Hi"}, stream=True) as response:
        stream = records(response)
        next(record for record in stream if "delta" in record.data)
        waited = ms_since(began)
        list(stream)
    return waited


def first_token():
    with server("tokens=500,rate=250") as (api, _, _):
        firsts = [first_token_ms(api) for _ in range(5)]
        began = time.perf_counter()
        api.post("/api/chat", message="Hi").raise_for_status()
        buffered = ms_since(began)
    report("first token", cold_ms=firsts[0], median_ms=median(firsts), buffered_ms=buffered)


def stop():
    delays = []
    with server("stall=1") as (api, address, _):
        for _ in range(50):
            with api.following(turn_id := api.submit("Hi")) as stream:
                until(stream, "w0 ")
            began = time.perf_counter()
            api.post(f"/api/turns/{turn_id}/stop")
            while requests.get(f"{address}/stats").json()["open"]:
                pass
            delays.append(ms_since(began))
    report("stop", median_ms=median(delays), worst_ms=max(delays))


def neighbour():
    """First tokens alone, and beside a turn that takes 50,000 tokens as fast as it can."""
    with (
        upstream.serving() as other,
        server("tokens=5", BY_QUESTION.replace("OTHER", other)) as (api, _, _),
    ):
        alone, beside = [first_token_ms(api) for _ in range(30)], []
        for _ in range(5):
            turn_id = api.submit("Long")
            while api.get(f"/api/turns/{turn_id}").json()["status"] == "running":
                beside.append(first_token_ms(api))
    report("neighbour", alone_ms=median(alone), beside_ms=median(beside), worst_ms=max(beside))


def long_conversation(conversations=20):
    """Answers of 1,000 tokens fill the default window by the 18th turn."""
    with server("tokens=1000") as (api, _, store):
        ids, text_bytes = [None] * conversations, 0
        for number in range(1, 203):
            if number in (18, 198):
                before = usage(api.process.pid)[0]
            for index, id in enumerate(ids):
                reply = api.post("/api/chat", message="And then?", conversation_id=id).json()
                ids[index], text_bytes = reply["conversation_id"], text_bytes + len(reply["text"])
            if number in (22, 202):
                cpu_ms = (usage(api.process.pid)[0] - before) * 1000 / (5 * conversations)
                with closing(sqlite3.connect(store)) as db:
                    stored = db.execute("SELECT sum(pgsize) FROM dbstat").fetchone()[0]
                report(
                    f"turn {number - 2}", cpu_ms=cpu_ms, stored_per_text_byte=stored / text_bytes
                )


if __name__ == "__main__":
    first_token()
    stop()
    neighbour()
    long_conversation()
