"""Words and sentences, as search, quoting and citation checking all see them."""

import math
import re
import unicodedata
from collections.abc import Iterator
from functools import lru_cache
from itertools import chain, groupby, pairwise

import regex
import Stemmer

_HAN = r"\p{Han}\p{Hiragana}\p{Katakana}ー"
_UNSPACED = rf"{_HAN}\p{{Hangul}}\p{{Thai}}\p{{Lao}}\p{{Khmer}}\p{{Myanmar}}"
_LETTERS = rf"[[\p{{L}}\p{{N}}\p{{M}}]--[{_UNSPACED}]]+"
_WORD = regex.compile(rf"(?V1)([{_UNSPACED}]+)|{_LETTERS}(?:[-‐‑–_/.]{_LETTERS})*")
_JOINER = re.compile(r"[-‐‑–_/.]")
_GAP = regex.compile(rf"(?<=[{_HAN}])[ \t]+(?=[{_HAN}])")
_IDEOGRAPH = regex.compile(r"\p{Han}")
# Accents and vowel points, which people type or not as they please.
_OPTIONAL = regex.compile(r"[\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u0640]")
_NOISE = regex.compile(
    r"(?V1)[\p{Cf}--\u200b]|(?<=\w)['’](?:s|t|d|ll|re|ve|m)\b|(?<=\d),(?=\d{3}\b)"
)
ID_WORD = re.compile(r"(?<![A-Za-z0-9])[A-Za-z0-9]+(?:[-‐‑_][A-Za-z0-9]+)*")
_MEASURE = re.compile(r"[\d-]+(?:[a-z-]*|[KMB]|[AP]M|[KMGT]B|T\d\d)|[a-z]+-\d{1,4}s?")
_HOW = re.compile(r"(?i)\bhow (?:long|old|far|often|soon|big)\b")
_STEMMERS = {
    "LATIN": "english",
    "CYRILLIC": "russian",
    "GREEK": "greek",
    "ARABIC": "arabic",
    "DEVANAGARI": "hindi",
}
_STOP = re.compile(
    r"""(?<![.!?…])[.!?…]++["'”’»)*_]*+(?:\[\d{1,3}\])*+(?=\s)|[。！？।؟]++[”’」』）]*+|\n"""
)
_ABBREVIATION = regex.compile(
    r"(?:^|[\s(.])(?:\p{Lu}|Mrs?|Ms|Dr|Prof|St|Mt|Jr|Sr|Gen|Col|Rev|vs?|e\.g|i\.e|cf|ca?|al)$"
    r"|(?:^|\n)\s*\d+$"
)
_BEFORE_NUMBER = re.compile(
    r"(?i)\b(?:no|nr|fig|vol|pp?|art|sec|approx|jan|feb|mar|apr|ju[nl]|aug|sept?|oct|nov|dec)$"
)
_RECORD = re.compile(r"[^:\n]{1,40}: [^\n]*?; [^:;\n]{1,40}: ")
_NEXT = re.compile(r"[ \t]*(\S?)")


def terms(text: str) -> list[str]:
    """The stems of `text`, in order; for scripts without spaces, its character pairs.

    A compound with a digit, such as SKU-77-B, also gives its parts joined up.
    """
    if not text.isascii():
        text = _GAP.sub("", text)
    return list(
        chain.from_iterable(
            _remembered(chunk) if len(chunk) < 24 else _chunk_terms(chunk) for chunk in text.split()
        )
    )


def _chunk_terms(chunk: str) -> tuple[str, ...]:
    found: list[str] = []
    for match in _WORD.finditer(_NOISE.sub("", unicodedata.normalize("NFKC", chunk).casefold())):
        if run := match[1]:
            found += map("".join, pairwise(run))
            found += _IDEOGRAPH.findall(run) if len(run) > 1 else run
            continue
        parts = _JOINER.split(match[0])
        found += filter(None, map(_stem, parts))
        if len(parts) > 1 and any(map(str.isdigit, match[0])):
            found.append("".join(parts))
    return tuple(found)


_remembered = lru_cache(100_000)(_chunk_terms)


def _stem(word: str) -> str:
    language = _STEMMERS.get(unicodedata.name(word[0], "").partition(" ")[0])
    if language == "arabic":
        word = re.sub("^(?:[وفبك]?ال|لل)(?=...)", "", word)  # the stemmer ends "the X" unlike "X"
    if language == "english":
        word = _bare(word).replace("ı", "i")
    if language and not any(map(str.isdigit, word)):
        # A stemmer must not be shared between threads, and costs little to make.
        word = Stemmer.Stemmer(language, 0).stemWord(word)
    return _bare(word)


def _bare(word: str) -> str:
    return word if word.isascii() else _OPTIONAL.sub("", unicodedata.normalize("NFD", word))


# Words of other languages that also mean something in English, such as "die", are not listed.
STOP_WORDS = frozenset(
    terms(
        """a about also am an and any are as at be because been being but by can could did do does
        for from had has have he her here him his how i if in into is it its many me much my of on
        or our please she should so some such tell than that the their them then there these they
        this those to us was we were what when where which who whom whose why will with would you
        your get got up
        der das dem des ein eine einer und ist sind im zu von mit für auf wie wer wo wann warum
        welche welcher welches viele wurde wurden ich
        el la los las un una de del en y es se por que cuál cuáles quién cómo dónde cuándo cuánto
        cuántos cuántas fue le les du et est une au dans quel quelle qui combien il di che em os
        и в на с по из что кто как где когда какой сколько был была было ли это
        ο η το οι τα και του της των την σε ποιος ποια ποιο τι πότε πόσα είναι ήταν
        في من على ما ماذا متى أين كم كيف هو هي التي الذي का की के में है हैं था थी ने को से और क्या
        कौन कब किस कितने ve bir hangi kaç nedir kimdir của và gì nào nhiêu được
        的 了 是 在 和 吗 呢 什么 哪 谁 多少 哪些 哪个 の は を が"""
    )
)


def keywords(text: str) -> list[str]:
    """The distinct terms of `text` that carry meaning."""
    return [term for term in dict.fromkeys(terms(_HOW.sub("", text))) if term not in STOP_WORDS]


def with_roots(words: list[str]) -> list[str]:
    """Add the first five letters of each long word: a stemmer of sorts for any language."""
    return words + [word[:5] + "_" for word in words if len(word) > 4 and word.isalpha()]


def ids(text: str) -> set[str]:
    """The terms of `text` that mix letters and digits as A1042 does, and 30-day or 19th do not."""
    return {
        _JOINER.sub("", word).lower()
        for word in ID_WORD.findall(text)
        if not word.isalpha() and any(map(str.isdigit, word)) and not _MEASURE.fullmatch(word)
    }


def rarity(having: int, total: int) -> float:
    """The weight of a term that `having` of `total` texts hold (BM25's)."""
    return math.log(1 + (max(total - having, 0) + 0.5) / (having + 0.5))


def is_record(line: str) -> bool:
    """Whether this is a table's row, written as `name: value; name: value`."""
    return bool(_RECORD.match(line[:300]))


def sentence_spans(text: str) -> Iterator[tuple[int, int]]:
    """Where each sentence starts and ends. A line is one too, unless the next one continues it."""
    start = 0
    for end in chain((m.end() for m in _STOP.finditer(text) if _ends(text, m)), [len(text)]):
        piece = text[start:end]
        if piece.strip():
            yield end - len(piece.lstrip()), start + len(piece.rstrip())
        start = end


def sentences(text: str) -> list[str]:
    """The sentences of a source. A table's row stays whole, whatever its cells hold."""
    found: list[str] = []
    for rows, lines in groupby(text.split("\n"), lambda line: len(line) < 550 and is_record(line)):
        block = "\n".join(lines)
        found += block.split("\n") if rows else (block[a:b] for a, b in sentence_spans(block))
    return found


def _ends(text: str, stop: re.Match[str]) -> bool:
    following = match[1] if (match := _NEXT.match(text, stop.end())) else ""
    before = text[max(stop.start() - 12, 0) : stop.start()]
    if stop[0] == "\n":
        return not following.islower() or before.endswith(("\n", ".", "!", "?"))
    if stop[0] == "." and _ABBREVIATION.search(before):
        return False
    if following.isdigit() and _BEFORE_NUMBER.search(before):
        return False
    return not (following.islower() and stop[0][0] in ".!?…")
