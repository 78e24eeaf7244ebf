"""The promises hold for any order of submit, stop, drop, reconnect, approve, retry and restart."""

import random
import threading
from contextlib import ExitStack, closing
from itertools import islice

import pytest

from tests.server.shop import entries
from tests.support.server import screen

STEPS = 120
USERS = 6


class User:
    """One conversation, and a reader of its latest turn who keeps losing the connection."""

    def __init__(self, chance, vendor, ledger):
        self.chance, self.vendor, self.ledger = chance, vendor, ledger
        self.conversation_id, self.gates = None, []
        self.seen, self.messages, self.approved = {}, [], set()

    @property
    def turn_id(self):
        return next(reversed(self.seen))

    def submit(self, api):
        def words():
            self.gates.append(gate := threading.Event())
            return [*self.chance.choices(["a ", "ü ", "\n"], k=3), gate, "z."]

        def call(name):
            return (name, {"ledger": self.ledger, "entry": f"{name}-{self.chance.random()}"})

        calls = [call(name) for name in self.chance.choices(["note", "gated"], k=3)]
        script = self.vendor.script(*self.chance.choice([[words() + calls, words()], [words()]]))
        response = api.post(
            "/api/turns", message=script.message, conversation_id=self.conversation_id
        )
        if self.began(response):
            self.messages.append(script.message)

    def retry(self, api):
        if api.reply(self.turn_id)["tool_calls"]:  # Else the script would ask for them anew.
            self.began(api.post(f"/api/turns/{self.turn_id}/retry"))

    def began(self, response):
        assert response.status_code in (202, 409), response.text
        if response.ok:
            self.conversation_id = response.json()["conversation_id"]
            self.seen[response.json()["turn_id"]] = []
        return response.ok

    def release(self, api):
        while self.gates:
            self.gates.pop().set()

    def stop(self, api):
        assert api.post(f"/api/turns/{self.turn_id}/stop").json()["status"] != "running"

    def decide(self, api):
        self.release(api)
        for call in api.settled(self.turn_id)["pending"][:1]:
            verdict = self.chance.random() < 0.7
            for _ in range(2):
                response = api.post(
                    f"/api/turns/{self.turn_id}/resume", decisions={call["id"]: verdict}
                )
                if response.ok and verdict:
                    self.approved.add(call["arguments"]["entry"])

    def read_and_drop(self, api):
        seen, reply = self.seen[self.turn_id], api.reply(self.turn_id)
        after = seen[-1].id if seen else 0
        # One record may stand for many, so only one is sure to come.
        if reply["last_event_id"] > after:
            with api.following(self.turn_id, after) as stream, closing(stream):
                seen += islice(
                    stream, 1 if reply["status"] == "running" else self.chance.randint(1, 9)
                )

    def check(self, api):
        self.release(api)
        for turn_id, seen in self.seen.items():
            seen += api.events(turn_id, seen[-1].id if seen else None)
            reply, ids = api.reply(turn_id), [record.id for record in seen]
            assert ids == sorted(set(ids))
            assert screen(seen) == screen(api.events(turn_id)) == reply["text"]
            assert reply["status"] != "completed" or reply["text"].endswith("z.")
            assert (reply["status"] == "failed") == (seen[-1].event == "error")
            assert reply["error"] is None or reply["error"]["code"] == "interrupted"
        turns = api.get(f"/api/conversations/{self.conversation_id}").json()["turns"]
        assert [turn["message"] for turn in turns] == self.messages
        ran = entries(self.ledger)
        assert len(ran) == len(set(ran))
        assert {entry for entry in ran if entry.startswith("gated")} <= self.approved


@pytest.mark.parametrize("seed", [1, 2])
def test_the_promises_hold_in_any_order(seed, open_shop, vendor, tmp_path):
    chance = random.Random(seed)
    users = [User(chance, vendor, f"{tmp_path}/{number}") for number in range(USERS)]
    acts = [User.submit, User.release, User.decide, User.read_and_drop] * 3 + [
        User.stop,
        User.retry,
    ]
    restart = chance.randrange(STEPS // 3, STEPS)
    with ExitStack() as servers:
        api = servers.enter_context(open_shop())
        for user in users:
            user.submit(api)
        for step in range(STEPS):
            if step == restart:
                api.process.kill()
                api = servers.enter_context(open_shop())
                for user in users:
                    api.settled(user.turn_id)
            chance.choice(acts)(chance.choice(users), api)
        for user in users:
            user.check(api)
