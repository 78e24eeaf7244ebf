"""A check for users' own test suites."""

import json
from collections.abc import Callable, Iterator, Sequence

from ..providers import Completion, Fallback, Message, OnToken, Params, Provider, Stub, TokenDelta
from ..providers.adapter import Adapter
from ..providers.quote import Quote
from .agent import Agent
from .transforms import Transform

QUESTION = "Please describe what you can help me with, in a few sentences."
ANSWER = (
    "This sample answer arrives one word at a time so that any step which waits for more can be "
    "seen doing so. It goes on for a second sentence that is every bit as long and as plain as "
    "the first one was.\n\nA new paragraph then brings the whole thing to a quiet and orderly end."
)


def assert_streams(agent: Agent, question: str = QUESTION, *, max_held_words: int = 8) -> None:
    """Raise `AssertionError`, naming the step, if something between model and reader buffers.

    It counts words and needs no clock. The agent runs on a scripted model with a store of its
    own. Adapters that you wrote are each called once; ours are not, so no key is spent.
    """
    for route in ("", *agent.models):
        for provider in _own_adapters(agent.provider_for(route)):
            _check_adapter(provider, question, max_held_words)
    for make in agent.transform_factories:
        _check_transform(make(), max_held_words)
    reader = _Reader(max_held_words)
    model = _Watched(Stub(_scripted(agent)), reader)
    variant = agent.replace(model=model, models=dict.fromkeys(agent.models, model), store=None)
    reply = variant.ask(question, on_token=reader.receive)
    step = reply.steps[-1].node
    if not reader.words_sent:
        raise AssertionError(f"Nothing was streamed: the answer came whole, from the step {step}.")
    if reader.taken_back:
        raise AssertionError("A node that runs after the answer replaced it with a whole one.")


def _scripted(agent: Agent) -> str:
    if agent.reply_format == "envelope":
        return json.dumps({"kind": "answer", "text": ANSWER})
    return ANSWER


def _own_adapters(provider: Provider) -> Iterator[Provider]:
    if isinstance(provider, Fallback):
        for member in provider.providers:
            yield from _own_adapters(member)
    elif type(provider).complete not in (Adapter.complete, Stub.complete, Quote.complete):
        yield provider


def _check_adapter(provider: Provider, question: str, max_held_words: int) -> None:
    deltas: list[TokenDelta] = []
    text = provider.complete([Message("user", question)], Params(), deltas.append).text
    pieces = sum(bool(delta.delta) for delta in deltas)
    if not pieces or (pieces == 1 and len(text.split()) > max_held_words):
        name = type(provider).__name__
        raise AssertionError(f"The model adapter {name} buffers: call on_token for each piece.")


def _check_transform(transform: Transform, max_held_words: int) -> None:
    reader = _Reader(max_held_words, f"The transform {type(transform).__name__}")
    for word in ANSWER.split(" "):
        reader.receive(TokenDelta(transform.feed(word + " ")))
        reader.count_word()


class _Reader:
    def __init__(self, max_held_words: int, suspect: str = "The chain of transforms") -> None:
        self.words_sent, self.taken_back = 0, False
        self._held, self._limit, self._suspect = 0, max_held_words, suspect

    def receive(self, delta: TokenDelta) -> None:
        self.taken_back |= delta.reset
        if delta.delta.strip():
            self._held = -1

    def count_word(self) -> None:
        self.words_sent += 1
        self._held += 1
        if self._held > self._limit:
            raise AssertionError(
                f"{self._suspect} buffers: it took {self._held} words and let none through. "
                "Return text from feed() as soon as it is certain."
            )


class _Watched:
    def __init__(self, model: Provider, reader: _Reader) -> None:
        self._model, self._reader = model, reader

    def complete(
        self, messages: Sequence[Message], params: Params, on_token: OnToken | None = None
    ) -> Completion:
        def counted(deliver: Callable[[TokenDelta], object], delta: TokenDelta) -> None:
            deliver(delta)
            self._reader.count_word()

        watching = on_token and (lambda delta: counted(on_token, delta))
        return self._model.complete(messages, params, watching)
