"""Telling a follow-up from a change of subject, and weighing the words of each."""

import re
from collections.abc import Callable, Sequence

from .words import ids, keywords, terms, with_roots

MAX_QUERY_CHARACTERS = 4000
_MAX_TERMS = 64
_CONTINUES = re.compile(
    r"(?i)^\W*(?:(?:ok(?:ay)?|so|thanks)\W+)?(?:and|or|but|also|same for|even|(?:what|how) about"
    r"|what if|und|et|y|e|och|а|и)[\s,]|^那|^还有|^では|^그럼|[呢は][?？]?$"
)
_REFERS = re.compile(
    r"(?i)\b(?:they|them|their|he|him|his|she|her|its|those|these|[оО]н[аои]?"
    r"|(?:it|that|this)(?! (?:possible|true|week|month|year|take to)\b))\b|[它他她这]"
)
_FRAGMENT = re.compile(r"(?i)^\W*(?:for|in|on|with|without|after|before|to)\b")


def context(question: str, earlier: Sequence[str]) -> str:
    """The earlier questions that `question` leans on; nothing if it stands alone.

    An id in a later question replaces those of the earlier ones.
    """
    borrowed: list[str] = []
    named = bool(ids(question))
    for previous in reversed(earlier[-4:]):
        if not _leans(question):
            break
        previous = previous[:MAX_QUERY_CHARACTERS]
        words = previous.split()[:_MAX_TERMS]
        borrowed.append(" ".join(word for word in words if not (named and ids(word))))
        named = named or bool(ids(previous))
        question = previous
    return " ".join(borrowed)


def subjects(question: str, borrowed: str) -> set[str]:
    """The ids that the question names, or that its "it" stands for."""
    return ids(question) or (ids(borrowed) if _REFERS.search(question) else set())


def weigh(question: str, borrowed: str, rarity: Callable[[str], float]) -> dict[str, float]:
    """A weight for each term that has any rarity.

    Borrowed terms together weigh less than the question's own, so they can choose between its
    matches but cannot bring an old subject back.
    """

    def rarities(words: list[str]) -> dict[str, float]:
        return {term: weight for term in with_roots(words) if (weight := rarity(term))}

    words = keywords(question) or ([] if borrowed else terms(question))
    own = rarities(words[:_MAX_TERMS] + sorted(subjects(question, borrowed))[:_MAX_TERMS])
    lent = rarities([term for term in keywords(borrowed)[:_MAX_TERMS] if term not in own])
    share = min(0.6, 0.8 * sum(own.values()) / sum(lent.values())) if own and lent else 1
    return {term: weight * share for term, weight in lent.items()} | own


def _leans(question: str) -> bool:
    # Scripts without spaces have about three terms to a word.
    size = sum(1 if term < "\u0e00" else 0.3 for term in keywords(question))
    if _CONTINUES.search(question):
        return size <= 4
    if _REFERS.search(question):
        return size <= 3 and not ids(question)
    return size == 0 or (size <= 2 and bool(_FRAGMENT.match(question)))
