"""An agent for `ontoken serve` whose model does what a test tells it, when it is told.

Each message has a file of orders, which the test appends to and the model waits on.
"""

import hashlib
import json
import os
import time
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

from ontoken.agent import Agent, tool
from ontoken.providers import (
    Anthropic,
    Fallback,
    OpenAI,
    OpenAICompatible,
    StreamCut,
    ToolCall,
)
from ontoken.providers.answer import Answer
from ontoken.providers.reader import Deadlines

DIALECTS = {"chat": OpenAICompatible, "responses": OpenAI, "messages": Anthropic}
HOSTILE = '<img src=x onerror="window.ran=1"><script>window.ran=1</script>'
PASSAGES = [
    ("returns.md", "Customers have 30 days from delivery to return an item for a full refund."),
    ("shipping.md", "Standard shipping takes three to five working days."),
]


class Script:
    """The test's end. Orders can be chained, and `end`, `call`, `fail` and `relay` close a call."""

    def __init__(self, folder, message):
        self.message = message
        self.path = Path(folder) / hashlib.sha256(message.encode()).hexdigest()
        self.path.touch()

    def _order(self, *order):
        with self.path.open("a") as file:
            file.write(json.dumps(order) + "\n")
        return self

    def say(self, text, *, size=None, rate=0):
        """Stream `text` in pieces of `size` characters, `rate` a second."""
        return self._order("say", text, size or len(text), rate)

    def think(self, text):
        return self._order("think", text)

    def ignore_the_callback(self):
        return self._order("mute")

    def end(self, reason="stop"):
        return self._order("end", reason, [])

    def call(self, *calls):
        return self._order("end", "tool_calls", calls)

    def fail(self, message="The stream from acme:large broke off."):
        return self._order("fail", message)

    def relay(self, *members):
        """Hand the call to a chain of real adapters, each given as a dialect and a base URL."""
        return self._order("relay", members)


class Puppet:
    model = "acme:large"

    def __init__(self):
        self._read = Counter()

    def complete(self, messages, params, on_token=None):
        message = next(each.content for each in reversed(messages) if each.role == "user")
        answer = Answer(self.model, on_token)
        while True:
            match self._next_order(message, params.cancel):
                case ["say", text, size, rate]:
                    _speak(answer, text, size, rate, params.cancel)
                case ["think", text]:
                    answer.think(text)
                case ["mute"]:
                    answer = Answer(self.model, None)
                case ["fail", cause]:
                    raise StreamCut(cause)
                case ["relay", members]:
                    return _chain(members).complete(messages, params, on_token)
                case ["end", reason, calls]:
                    calls = [ToolCall("", name, arguments) for name, arguments in calls]
                    return answer.finish(reason, calls, 1204, 86, {"cost_usd": 0.0016})

    def _next_order(self, message, cancel):
        path = Script(os.environ["PUPPET_FOLDER"], message).path
        while len(orders := path.read_text().split("\n")[:-1]) <= self._read[message]:
            cancel.sleep(0.02)
        self._read[message] += 1
        return json.loads(orders[self._read[message] - 1])


def _speak(answer, text, size, rate, cancel):
    began = time.monotonic()
    for count, start in enumerate(range(0, len(text), size)):
        if rate:
            cancel.sleep(max(began + count / rate - time.monotonic(), 0))
        answer.say(text[start : start + size])


def _chain(members):
    def adapter(dialect, url):
        deadlines = Deadlines(silence=0.3) if "stall" in url else None
        return DIALECTS[dialect]("m", base_url=url, api_key="key", deadlines=deadlines)

    return Fallback(*[adapter(*member) for member in members])


def search(query):
    return [(HOSTILE, HOSTILE)] if "hostile" in query else PASSAGES


@tool(label="Looking up the order")
def look_up(order_id: str) -> str:
    """Get an order."""
    return f"Order {order_id} holds a copper kettle."


@tool(label="Refunding the order", approval=True)
def refund(order_id: str, amount: float) -> str:
    """Refund an order."""
    with (Path(os.environ["PUPPET_FOLDER"]) / "refunds").open("a") as ledger:
        ledger.write(f"{order_id} {amount:g}\n")
    return "Refunded."


agent = Agent(
    Puppet(),
    name="Store copilot",
    documents=search,
    tools=[look_up, refund],
    starters=["How long do returns take?", "Is the copper kettle in stock?"],
)


@contextmanager
def serving_puppet(folder, env=(), **options):
    from tests.support.server import serving

    env = {"PUPPET_FOLDER": str(folder), **dict(env)}
    store = f"sqlite:///{folder}/store.db"
    with serving("--agent", __file__, "--store", store, env=env, **options) as api:
        yield api
