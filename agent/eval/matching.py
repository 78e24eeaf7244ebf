"""Comparing an answer with expected words, as a reader would."""

import unicodedata

import regex

from ..citations import without_markers
from ..markers import find_markers

# Scripts that put no space between words, and Korean, which joins its particles to them.
_RUN_ON = r"[\p{Line_Break=SA}\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Tibetan}ー]"
_LETTER = rf"[[\p{{L}}\p{{N}}\p{{M}}]--{_RUN_ON}]"
_NO_EDGE = regex.compile(
    rf"""(?V1x) (?<={_LETTER})(?={_LETTER})
    | (?<=\d)(?=[.,]\d) | (?<=\d[.,])(?=\d)  # inside 3.5 or 1,200
    | (?<=(?:^|[\ (=:$€£])[-.])(?=\d)        # inside -5 or .5
    | (?<=n)(?='t\b)                         # inside can't"""
)
_UNSEEN = regex.compile(r"[\p{Cf}`]|(?<![\w*])\*++(?=\S)|(?<=[^\s*])\*++(?!\w)|(?<=i)\u0307")
_OPTIONAL_SPACE = regex.compile(rf"(?<={_RUN_ON}) | (?={_RUN_ON})")
_WIDE = regex.compile(r"[０-９Ａ-Ｚａ-ｚ％．\uff66-\uff9f]+")
_TYPOGRAPHY = str.maketrans("‘’“”‐‑–−", "''\"\"----")


def contains(answer: str, expected: str) -> bool:
    """Whether `expected` stands in the answer as whole words, or as a whole number."""
    text, wanted = _comparable(answer, expected)
    at = text.find(wanted)
    while at >= 0 and (_NO_EDGE.match(text, at) or _NO_EDGE.match(text, at + len(wanted))):
        at = text.find(wanted, at + 1)
    return at >= 0


def equals(answer: str, expected: str) -> bool:
    text, wanted = _comparable(answer, expected)
    return _without_stop(text) == wanted


def _comparable(answer: str, expected: str) -> tuple[str, str]:
    if not (wanted := _plain(expected)):  # Nothing but signs that are otherwise ignored.
        return answer.strip(), expected
    # The number of a citation is no part of what the answer says.
    said = answer if find_markers(expected) else without_markers(answer)
    return _plain(said), _without_stop(wanted)


def _without_stop(text: str) -> str:
    """People end an expected answer with a full stop or not, as they please."""
    return text.rstrip(".。") or text


def _plain(text: str) -> str:
    text = _WIDE.sub(lambda wide: unicodedata.normalize("NFKC", wide[0]), text)
    text = unicodedata.normalize("NFC", _UNSEEN.sub("", text.casefold())).translate(_TYPOGRAPHY)
    return _OPTIONAL_SPACE.sub("", " ".join(text.split()))
