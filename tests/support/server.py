"""A real `ontoken serve` process, and a plain HTTP client for it."""

import json
import os
from contextlib import contextmanager
from typing import Any, NamedTuple

import requests

from . import ONTOKEN, eventually, free_port, running


class Record(NamedTuple):
    id: int | None
    event: str
    data: Any


def records(response):
    """Yield a response's SSE records as they arrive. Written apart from the product's reader."""
    pending = b""
    while data := response.raw.read1(65536, decode_content=True):
        *blocks, pending = (pending + data).split(b"\n\n")
        for block in blocks:
            fields = dict(line.split(": ", 1) for line in block.decode().split("\n"))
            if "data" in fields:
                id = int(fields["id"]) if "id" in fields else None
                yield Record(id, fields["event"], json.loads(fields["data"]))


def screen(records):
    text = ""
    for record in records:
        if record.event == "token_delta":
            text = record.data["delta"] if record.data["reset"] else text + record.data["delta"]
    return text


class Api:
    def __init__(self, url, headers=(), process=None):
        self.url, self.headers, self.process = url, dict(headers), process

    def request(self, method, path, headers=(), **options):
        headers = self.headers | dict(headers)
        return requests.request(method, self.url + path, headers=headers, timeout=60, **options)

    def get(self, path, **options):
        return self.request("GET", path, **options)

    def post(self, path, **body):
        return self.request("POST", path, json=body)

    def submit(self, message, **body):
        """Start a turn and return its id."""
        response = self.post("/api/turns", message=message, **body)
        assert response.status_code == 202, response.text
        return response.json()["turn_id"]

    @contextmanager
    def following(self, turn_id, after=None):
        headers = {"Last-Event-ID": str(after)} if after else {}
        with self.get(f"/api/turns/{turn_id}/events", headers=headers, stream=True) as response:
            assert response.status_code in (200, 204), response.text
            yield records(response)

    def events(self, turn_id, after=None):
        with self.following(turn_id, after) as stream:
            return list(stream)

    def reply(self, turn_id):
        return self.get(f"/api/turns/{turn_id}").json()

    def settled(self, turn_id):
        eventually(lambda: self.reply(turn_id)["status"] != "running")
        return self.reply(turn_id)


@contextmanager
def serving(*arguments, env=(), port=None, command=(ONTOKEN, "serve"), **popen):
    port = port or free_port()
    env = os.environ | {"ONTOKEN_DRAIN_SECONDS": "0"} | dict(env)
    with running([*command, "--port", port, *arguments], port, env=env, **popen) as process:
        yield Api(f"http://127.0.0.1:{port}", process=process)


def until(stream, text):
    """Read records up to the one that makes the screen show `text`."""
    seen = []
    while screen(seen) != text:
        seen.append(next(stream))
    return seen
