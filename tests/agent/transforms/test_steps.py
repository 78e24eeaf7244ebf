import threading

import pytest

from ontoken.agent.transforms import Chain, Redact, Tidy, TrailingBlock, as_factory
from tests.agent.transforms.splitting import outcome


class Delay:
    def __init__(self):
        self.held = []

    def feed(self, text):
        self.held.append(text)
        return self.held.pop(0) if len(self.held) > 1 else ""

    def flush(self):
        return "".join(self.held)


@pytest.mark.parametrize("step", [Delay, Delay(), lambda: Delay()])
def test_each_attempt_gets_a_fresh_step(step):
    make = as_factory(step)
    make().feed("first attempt")
    assert make().flush() == ""


@pytest.mark.parametrize(
    "step", [str.upper, lambda text: text, lambda text="": text, str, len, "tidy", None, object]
)
def test_anything_else_is_refused_with_the_remedy(step):
    with pytest.raises(TypeError, match=r"feed\(text\) -> str"):
        as_factory(step)


def test_an_instance_that_cannot_be_copied_is_refused():
    step = Delay()
    step.lock = threading.Lock()
    with pytest.raises(TypeError, match="lambda: Delay"):
        as_factory(step)


def test_a_class_that_needs_arguments_is_refused():
    class Prefix(Delay):
        def __init__(self, prefix): ...

    with pytest.raises(TypeError, match="Give an instance"):
        as_factory(Prefix)


def test_what_one_step_flushes_passes_through_the_next():
    makers = [as_factory(step) for step in (Delay, TrailingBlock, Redact(r"sk-\w+"), Tidy)]
    text = "\n##Key\n\n\nsk-123\n<reply_data>{}</reply_data>\nsk-4 "
    shown = outcome(lambda: Chain(make() for make in makers), text)
    assert shown == "## Key\n\n[redacted]\n[redacted]"


def test_an_empty_chain_changes_nothing():
    assert outcome(lambda: Chain([]), " a ") == " a "
