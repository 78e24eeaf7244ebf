"""An answer without a model: the sentences of the sources that best fit the question."""

import re
import time
from collections import Counter
from collections.abc import Sequence

from msgspec import Struct

from .followups import context
from .types import Completion, Message, OnToken, Params, Source, TokenDelta
from .words import ids, keywords, rarity, sentences, terms, with_roots

MAX_CHARACTERS = 600
NOTHING = "I found nothing in the documents that answers this."


class _Sentence(Struct):
    source: Source
    rank: int
    position: int
    text: str
    terms: set[str]


class Quote:
    """Streams the one to three best sentences of the last user message's sources, cited."""

    model = "quote"

    def complete(
        self, messages: Sequence[Message], params: Params, on_token: OnToken | None = None
    ) -> Completion:
        began = time.perf_counter()
        *earlier, last = [m for m in messages if m.role == "user"] or [Message("user")]
        text = _answer(last.content, [m.content for m in earlier], last.sources)

        def elapsed() -> float:
            return (time.perf_counter() - began) * 1000

        for piece in re.findall(r"\s*\S{1,24}", text):
            if params.cancel:
                params.cancel.check()
            if on_token:
                on_token(TokenDelta(piece, latency_ms=elapsed(), model=self.model))
        done = Completion(text, latency_ms=elapsed(), model=self.model, metadata={"cost_usd": 0.0})
        if on_token:
            on_token(TokenDelta("", "stop", None, None, done.latency_ms, self.model, done.metadata))
        return done


def _answer(question: str, earlier: list[str], sources: list[Source]) -> str:
    found = [
        _Sentence(source, rank, position, text, set(with_roots(terms(text))))
        for rank, source in enumerate(sources)
        for position, text in enumerate(sentences(source.text))
    ]
    having = Counter(term for sentence in found for term in sentence.terms)
    weights = {t: rarity(having[t], len(found)) / 2 for t in context(question, earlier)}
    weights |= {t: rarity(having[t], len(found)) for t in with_roots(keywords(question))}
    weights |= dict.fromkeys(ids(question), 10.0)
    scored = [(sum(weights.get(t, 0) for t in s.terms) / (1 + s.rank / 4), s) for s in found]
    scored.sort(key=lambda pair: -pair[0])
    parts: list[str] = []
    for score, sentence in scored[:3]:
        text = re.sub(r"\[([\d, ]+)\]", r"(\1)", sentence.text)[:580]
        part = f"{text} [{sentence.source.number}]"
        if score > scored[0][0] / 2 and len(" ".join([*parts, part])) <= MAX_CHARACTERS:
            parts.append(part)
    return " ".join(parts) or NOTHING
