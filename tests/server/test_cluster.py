"""Several servers on Postgres and Redis. CONVERSATIONS=200 runs the crowd at full size."""

import os
import random
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from functools import partial
from urllib.parse import urlsplit

import pytest
import requests
import urllib3

from ontoken.server.mirror import Entry, Mirror, State
from tests.server.busy import words
from tests.server.production import shop_on
from tests.server.shop import entries
from tests.server.vendor import SILENCE
from tests.support import ROOT, eventually
from tests.support.nginx import nginx
from tests.support.server import Api, records, screen, serving, until
from tests.support.services import postgres as postgres
from tests.support.services import redis as redis
from tests.support.services import shared_setup

CONVERSATIONS = int(os.environ.get("CONVERSATIONS", 24))
DROPS = (
    requests.ConnectionError,
    requests.exceptions.ChunkedEncodingError,
    urllib3.exceptions.HTTPError,
)


def test_start_on_one_follow_on_a_second_approve_and_stop_on_a_third(
    postgres, redis, vendor, tmp_path
):
    shared, go = shared_setup(postgres, redis), threading.Event()
    call = ("gated", {"ledger": f"{tmp_path}/ledger", "entry": "mail"})
    script = vendor.script(["One ", go, "two.", call], ["Three", SILENCE])
    shop = partial(shop_on, vendor, *shared)
    with shop() as one, shop() as two, shop() as three:
        turn_id = one.submit(script.message)
        with two.following(turn_id) as stream:
            seen = until(stream, "One ")
            go.set()
            seen += stream
        assert seen == one.events(turn_id)
        decisions = {seen[-1].data["pending"][0]["id"]: True}
        assert three.post(f"/api/turns/{turn_id}/resume", decisions=decisions).status_code == 202
        with two.following(turn_id, seen[-1].id) as stream:
            seen += until(stream, "One two.\n\nThree")
            with ThreadPoolExecutor() as pool, postgres.locking(shared[1], turn_id):
                pool.submit(one.post, f"/api/turns/{turn_id}/stop")
                assert script.hung_up.wait(10)  # Through Redis, as the store's flag cannot be set.
            seen += stream
        assert [each.id for each in seen] == list(range(1, len(seen) + 1))
        assert (seen[-1].data["status"], screen(seen)) == ("stopped", "One two.\n\nThree")
        assert one.events(turn_id) == three.events(turn_id) == seen
        assert entries(tmp_path / "ledger") == ["mail"]
        with redis.connect() as client:
            assert all(0 < client.ttl(key) <= 300 for key in client.scan_iter())
            assert client.exists(f"ontoken:events:{turn_id}")


@pytest.mark.parametrize("seed", range(50))
def test_a_mirror_never_passes_a_gap_off_as_whole(seed):
    chance, mirror, after, sent = random.Random(seed), Mirror(), 0, 0
    mirror.refresh(lambda first: [])
    for _ in range(100):
        start = max(sent + chance.choice([0, 0, 0, 0, -2, -9, 3]), 0)
        end = start + chance.randrange(5)
        ids = [b"%d " % id for id in range(start + 1, end + 1)]
        mirror.push(Entry("turn", start, ids, State.RUNNING))
        sent = max(sent, end)
        if batch := mirror.read(after, 0):
            assert list(map(int, batch.records.split())) == list(range(after + 1, sent + 1))
        after = sent - chance.randrange(min(sent, 3) + 1)


class Visitor:
    """Holds one conversation, and does what a careful client does when a request fails."""

    def __init__(self, api, name, ledger):
        self.api, self.name, self.ledger = api, name, ledger
        self.chance = random.Random(name)
        self.conversation_id, self.turns = None, []

    def talk(self, is_over):
        while not is_over.is_set():
            count, entry = self.chance.randrange(10, 60), f"{self.name}-{len(self.turns)}"
            tool = self.chance.choice(["", "note", "gated"])
            message = f"{count} {tool} {self.ledger} {entry}" if tool else str(count)
            body = {"message": message, "conversation_id": self.conversation_id}
            ack = self.post("/api/turns", **body, request_id=entry).json()
            self.conversation_id = ack["conversation_id"]
            self.turns.append((ack["turn_id"], message, entry, self.follow(ack["turn_id"])))

    def follow(self, turn_id):
        seen = []
        while not seen or seen[-1].event not in ("turn_completed", "error"):
            if seen and seen[-1].event == "paused":
                decisions = {call["id"]: True for call in seen[-1].data["pending"]}
                self.post(f"/api/turns/{turn_id}/resume", decisions=decisions)
            path = f"/api/turns/{turn_id}/events?after={seen[-1].id if seen else 0}"
            with suppress(*DROPS), self.api.get(path, stream=True) as response:
                for record in records(response) if response.ok else ():
                    seen.append(record)
                    if self.chance.random() < 0.02:
                        break
        return seen

    def post(self, path, **body):
        while True:
            with suppress(*DROPS):
                if (response := self.api.post(path, **body)).status_code < 500:
                    return response
            time.sleep(0.1)

    def check(self, ran):
        """Returns how each turn ended."""
        stored = self.api.get(f"/api/conversations/{self.conversation_id}").json()["turns"]
        for reply, (turn_id, message, entry, seen) in zip(stored, self.turns, strict=True):
            ids = [record.id for record in seen]
            assert (reply["turn_id"], reply["message"]) == (turn_id, message)
            assert (ids, screen(seen)) == (sorted(set(ids)), reply["text"])
            if reply["status"] == "completed":
                count, *call = message.split()
                assert (seen[-1].data["text"], ran[entry]) == (words(int(count)), bool(call))
            else:
                assert (reply["status"], seen[-1].data["code"]) == ("failed", "interrupted")
            yield reply["status"]


def test_a_crowd_outlives_a_killed_server_and_a_redis_restart(postgres, redis, tmp_path):
    arguments = ["--agent", "tests.server.busy", *shared_setup(postgres, redis)]
    is_over, env = threading.Event(), {"PYTHONPATH": str(ROOT)}
    with ExitStack() as stack:
        servers = [stack.enter_context(serving(*arguments, env=env)) for _ in "ab"]
        api = Api(stack.enter_context(nginx(*[urlsplit(each.url).port for each in servers])))
        crowd = [Visitor(api, f"v{n}", tmp_path / "ledger") for n in range(CONVERSATIONS)]
        with ThreadPoolExecutor(CONVERSATIONS) as pool:
            talks = [pool.submit(visitor.talk, is_over) for visitor in crowd]
            try:
                eventually(lambda: sum(len(each.turns) for each in crowd) > CONVERSATIONS / 2)
                redis.restart()
                eventually(lambda: all(each.turns for each in crowd))
                servers[0].process.kill()
                redis.restart()
                marks = [len(each.turns) + 2 for each in crowd]
                eventually(
                    lambda: all(len(v.turns) >= n for v, n in zip(crowd, marks, strict=True)), 60
                )
            finally:
                is_over.set()
        assert [talk.exception() for talk in talks] == [None] * CONVERSATIONS
        ran = Counter(entries(tmp_path / "ledger"))
        outcomes = Counter(status for visitor in crowd for status in visitor.check(ran))
        print(dict(outcomes), "tool runs:", ran.total())
        assert set(ran.values()) == {1}
        assert 0 < outcomes["failed"] <= CONVERSATIONS < outcomes["completed"]
        assert "Traceback" not in servers[1].process.output()
