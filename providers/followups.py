"""Telling a follow-up from a change of subject."""

import re
from collections.abc import Sequence

from .words import ids, keywords

_CONTINUES = re.compile(
    r"(?i)^\W*(?:(?:ok(?:ay)?|so|thanks)\W+)?(?:and|or|but|also|same for|even|(?:what|how) about"
    r"|what if|und|et|y|e|en|och|а|и)\b|^那|^还有|^では|^그럼|呢\W*$"
)
_REFERS = re.compile(
    r"(?i)\b(?:its?|they|them|their|he|him|his|she|her|that|this|those|these)\b|[它他她这那]"
)
_FRAGMENT = re.compile(r"(?i)^\W*(?:for|in|on|with|without|after|before|to)\b")


def context(question: str, earlier: Sequence[str]) -> list[str]:
    """The keywords of the earlier questions that `question` leans on; none if it stands alone.

    An id in a later question replaces those of the earlier ones.
    """
    own = keywords(question)
    borrowed: list[str] = []
    named = bool(ids(question))
    for previous in reversed(earlier[-4:]):
        if not _leans(question):
            break
        replaced = ids(previous) if named else set()
        words = [word for word in previous.split() if not ids(word) & replaced]
        borrowed += keywords(" ".join(words))
        named = named or bool(ids(previous))
        question = previous
    return [term for term in dict.fromkeys(borrowed) if term not in own]


def _leans(question: str) -> bool:
    size = len(keywords(question))
    if _CONTINUES.search(question):
        return size <= (4 if question.isascii() else 12)
    if _REFERS.search(question):
        return size <= (3 if question.isascii() else 12) and not ids(question)
    return size == 0 or (size <= 2 and bool(_FRAGMENT.match(question)))
