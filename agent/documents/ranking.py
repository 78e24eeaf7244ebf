"""Keyword search: FTS5 finds candidates, and a closer reading orders them."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice

from ...providers.followups import context
from ...providers.words import ids, keywords, rarity, terms, with_roots
from .index import Entry, Index

_MAX_TERMS = 64
_POSTINGS = 6000  # FTS5 scores every match, so this bounds the time that a search takes
_K1, _B = 0.9, 0.4


class Query:
    def __init__(self, index: Index, text: str, earlier: Sequence[str]) -> None:
        self._index = index
        self._total = index.totals()[0]
        self.ids = ids(text)
        own = with_roots((keywords(text) or terms(text))[:_MAX_TERMS]) + sorted(self.ids)[:20]
        self.borrowed = context(text, earlier)[:_MAX_TERMS]
        shares = dict.fromkeys(with_roots(self.borrowed), 0.5) | dict.fromkeys(own, 1.0)
        self._counts = {term: count for term in shares if (count := index.frequency(term))}
        self._weights = {t: shares[t] * rarity(n, self._total) for t, n in self._counts.items()}

    def candidates(self, wanted: int, allowed: Callable[[int], bool]) -> list[int]:
        found: dict[int, None] = {}
        for expression, among in self._expressions():
            found |= dict.fromkeys(
                islice(filter(allowed, self._index.matching(expression, among)), wanted)
            )
            if len(found) >= wanted:
                break
        return list(found)

    def _expressions(self) -> Iterator[tuple[str, int]]:
        if self._counts:
            yield " OR ".join(f'"{term}"' for term in self._counts), -1

    def scores(self, entries: list[Entry]) -> list[float]:
        result = []
        average = sum(e.terms.count(" ") + 1 for e in entries) / max(len(entries), 1)
        for entry in entries:
            words = entry.terms.split()
            damping = _K1 * (1 - _B + _B * len(words) / average)
            counts = {term: words.count(term) for term in self._weights.keys() & words}
            result.append(sum(self._weights[t] * n / (n + damping) for t, n in counts.items()))
        return result
