import pytest

from ontoken.agent import Agent, Redact, Tidy
from ontoken.agent.testing import assert_streams
from ontoken.providers import Completion, Fallback, Groq, Stub


class Hoarder:
    def __init__(self):
        self.held = ""

    def feed(self, text):
        self.held += text
        return ""

    def flush(self):
        return self.held


class ByLine(Hoarder):
    def feed(self, text):
        lines, newline, self.held = (self.held + text).rpartition("\n")
        return lines + newline


class Mute:
    def complete(self, messages, params, on_token=None):
        return Completion("All at once.")


@pytest.mark.parametrize("reply_format", ["prose", "envelope"])
def test_an_agent_that_streams_passes_without_calling_its_vendor(reply_format):
    model = Groq("m", api_key="unused", base_url="http://127.0.0.1:1")
    steps = [Tidy, Redact(r"\d{3}-\d{2}-\d{4}")]
    assert assert_streams(Agent(model, transforms=steps, reply_format=reply_format)) is None


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"transforms": [Tidy, Hoarder]}, "Hoarder"),
        ({"transforms": [ByLine(), Tidy]}, "ByLine"),
        ({"model": Fallback(Stub(), Mute())}, "Mute"),
        ({"before": [lambda state: {"answer": "Whole."}]}, "<lambda>"),
        ({"after": [lambda state: {"answer": "Whole."}]}, "replaced"),
    ],
)
def test_the_step_that_buffers_is_named(settings, named):
    with pytest.raises(AssertionError, match=named):
        assert_streams(Agent(**{"model": Stub(), **settings}))
