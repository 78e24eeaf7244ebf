"""The agent behind the SDK, terminal and endpoint tests. Some messages choose its model."""

import os
from contextlib import contextmanager
from pathlib import Path

from ontoken.agent import Agent
from ontoken.providers import (
    BadKey,
    Completion,
    Fallback,
    OpenAICompatible,
    Params,
    RateLimited,
    Step,
    Stub,
    ToolCall,
)
from tests.server.shop import gated, note, slow
from tests.support import free_port
from tests.support.server import serving

DESK = Path(__file__)
KEY = "ann-key"
INSTRUCTIONS = "You work at the front desk."


class NeverStreams:
    def complete(self, messages, params, on_token=None):
        return Completion("All at once.", model="whole")


def chatter():
    print("A tool's own print.")
    return "Done."


def dying(text):
    return Stub(Step(text, fail_after=len(text.split())))


MODELS = {
    "whole": NeverStreams,
    "flaky": lambda: Fallback(dying("Paris is"), Stub("It is Lyon.")),
    "extended": lambda: Fallback(dying("Paris is"), Stub(Step(["Paris is big", "."]))),
    "cut": lambda: dying("Paris is"),
    "busy": lambda: Stub(RateLimited("The vendor is busy.")),
    "bad key": lambda: Stub(BadKey("The key is wrong.")),
    "long": lambda: Stub(Step("Too", finish_reason="length")),
    "cite": lambda: Stub("Returns take 30 days. [1] Pigs fly. [9]"),
}


class Switch:
    def __init__(self, url):
        self.vendor = OpenAICompatible("m", base_url=url)

    def complete(self, messages, params, on_token=None):
        asked = [each.content for each in messages if each.role == "user"][-1]
        model = MODELS[asked]() if asked in MODELS else self.vendor
        if asked == "tool, then busy":
            used = messages[-1].role == "tool"
            model = MODELS["busy"]() if used else Stub(ToolCall("1", "chatter", {}))
        return model.complete(messages, params, on_token)


def policies(query):
    return [("returns.md", "Returns take 30 days.")] if query == "cite" else []


def desk(url):
    return Agent(
        Switch(url),
        name="Front desk",
        instructions=INSTRUCTIONS,
        documents=policies,
        tools=[note, gated, slow, chatter],
        params=Params(max_tokens=500),
    )


def settings(vendor):
    """The environment in which a process can load this file as its agent."""
    return {"DESK_VENDOR": vendor.url, "PYTHONPATH": str(DESK.parents[2])}


@contextmanager
def desk_served(vendor, port=None, **env):
    port = port or free_port()
    env = {"ONTOKEN_API_KEYS": f"ann:{KEY},bob:bob-key", **settings(vendor), **env}
    with serving("--agent", DESK, env=env, port=port) as api:
        api.port, api.headers = port, {"Authorization": f"Bearer {KEY}"}
        yield api


if url := os.environ.get("DESK_VENDOR"):
    agent = desk(url)
