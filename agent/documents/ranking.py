"""Search: FTS5 and the vectors find candidates, and a closer reading orders them."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from itertools import accumulate, chain, islice, pairwise

from ...providers.followups import subjects, weigh
from ...providers.words import STOP_WORDS, keywords, rarity, terms
from .index import Entry, Index

_POSTINGS = 5000  # FTS5 reads all of a word's matches to score any, so this bounds the time
_K1, _B = 0.9, 0.4  # BM25's usual settings for short passages
_SENTENCE, _PHRASE, _SPELLING = 0.5, 0.2, 0.5
_SERIAL = re.compile(r"(?!(?:1[5-9]|20)\d\d$)\d{4,}")  # a long number that is no year

Allowed = Callable[[int], bool]


class Query:
    """Only terms reach FTS5, and they hold no quotes, so nothing typed is read as its syntax."""

    def __init__(self, index: Index, text: str, borrowed: str) -> None:
        self._index = index
        self._count = count = cache(index.frequency)
        total = index.totals()[0]
        self._weights = weigh(text, borrowed, lambda t: count(t) and rarity(count(t), total))
        self._own = [term for term in keywords(text) if term in self._weights]
        self._ids = {
            *subjects(text, borrowed),
            *filter(_SERIAL.fullmatch, self._own),
        } & self._weights.keys()
        self._spellings = {
            word: self._weights.get("".join(terms(word)), 0) for word in _spellings(text)
        }
        self._pairs = set(pairwise(term for term in terms(text) if term not in STOP_WORDS))

    def candidates(self, wanted: int, allowed: Allowed | None) -> list[int]:
        """Passages worth a closer reading: at least `wanted`, if as many match and are allowed."""

        def best(words: list[str], operator: str = "OR") -> dict[int, None]:
            expression = f" {operator} ".join(f'"{term}"' for term in words)
            matches = self._index.matching(expression)
            if sum(map(self._count, words)) <= 12 * _POSTINGS:
                matches = chain(self._index.best(expression, _POSTINGS), matches)
            return dict.fromkeys(islice(filter(allowed, _distinct(matches)), wanted))

        found = best(sorted(self._ids)) if self._ids else {}
        ordered = sorted(self._weights, key=self._count)
        rare = sum(total <= _POSTINGS for total in accumulate(map(self._count, ordered)))
        if rare:
            found |= best(ordered[:rare])
        if common := ordered[rare:]:
            # Words too common to look up alone are still telling together.
            own = sorted(self._own, key=self._count)
            sizes = sorted({min(len(own), most) for most in (6, 3, 2)} - {0, 1}, reverse=True)
            found |= next(filter(None, (best(own[:size], "AND") for size in sizes)), {})
            for words in (common[:1], common):
                if len(found) < wanted:
                    found |= best(words)
        return list(found)

    def ranked(self, entries: list[Entry], similarity: dict[int, float]) -> list[Entry]:
        """Those with an id that was asked for, then by keywords and meaning together.

        A passage that has no vector is judged by its keywords alone.
        """
        words = [entry.terms.split() for entry in entries]
        average = sum(map(len, words)) / max(len(words), 1) or 1
        pairs = list(zip(entries, words, strict=True))
        keyword = _scaled({e.id: self._score(e, w, len(w) / average) for e, w in pairs})
        meaning = keyword | _scaled(similarity)
        order = {
            e.id: (len(self._ids.intersection(w)), keyword[e.id] + meaning[e.id]) for e, w in pairs
        }
        return sorted(entries, key=lambda entry: order[entry.id], reverse=True)

    def _score(self, entry: Entry, words: list[str], length: float) -> float:
        """BM25, and more where the words share a sentence, stand side by side or are as typed."""
        weights = self._weights
        counts = Counter(filter(weights.__contains__, words))
        damping = _K1 * (1 - _B + _B * length)
        bm25 = sum(weights[term] * n * (_K1 + 1) / (n + damping) for term, n in counts.items())
        context, *lines = (weights.keys() & line.split() for line in entry.terms.split("\n"))
        sentence = max((sum(weights[t] for t in sorted(context | s)) for s in lines), default=0)
        content = (word for word in words if word not in STOP_WORDS and word[-1] != "_")
        adjacent = sorted(self._pairs.intersection(pairwise(content)))
        phrase = sum(weights.get(a, 0) + weights.get(b, 0) for a, b in adjacent)
        alike = sorted(self._spellings.keys() & _spellings(entry.text))
        spelling = sum(self._spellings[word] for word in alike)
        return bm25 + _SENTENCE * sentence + _PHRASE * phrase + _SPELLING * spelling


def _spellings(text: str) -> set[str]:
    """Words unstemmed but for a plural, since a stem joins such as "organ" and "organic"."""
    return {word.removesuffix("s") for word in re.findall(r"\w+", text.casefold())}


def _distinct(keys: Iterable[int]) -> Iterator[int]:
    seen: set[int] = set()
    return (key for key in keys if not (key in seen or seen.add(key)))


def _scaled(scores: dict[int, float]) -> dict[int, float]:
    """From 0 to 1. With few candidates the lowest is no measure of a bad match, so 0 is."""
    low = min(scores.values()) if len(scores) > 10 else 0
    spread = max(scores.values(), default=0) - low
    return {key: (score - low) / spread if spread > 0 else 0 for key, score in scores.items()}
