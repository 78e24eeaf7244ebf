"""Whether a source bears a claim out, judged by their words and values."""

import json
import re
from collections.abc import Sequence
from functools import cached_property

from msgspec import Struct

from ..providers import Source
from ..providers.words import STOP_WORDS, keywords, sentences, terms
from .values import Value, split_values

_ENOUGH = 0.4  # the share of a claim that its evidence must hold
_CLEARLY_BETTER = 0.25  # how much more another source must hold to be the one that was meant
_LONGEST_QUOTE = 600
_ATTRIBUTION = frozenset(
    terms("according source document say said states mention see per yes no not cannot however")
)
_DENIAL = re.compile(r"(?i)(?:\b(?:not(?! only)|never|cannot|no(?= ))|n['’]t)\b((?: \w+){1,3})")
_NEGATIVE = re.compile(r"(?i)\b(?:not?|never|cannot|none|nor|without|except|un\w+|non\w*)\b|n['’]t")
_JSON_PIECE = re.compile(r'"(?:[^"\\]|\\.)*+"|,')


class Statement:
    """A claim, or a sentence of a source. `text` is as written."""

    def __init__(self, text: str, plain: str | None = None) -> None:
        self.text = text
        self.values, rest = split_values(text if plain is None else plain)
        self.offers = {reading for value in self.values for reading in value.offers}
        self.claimed = list(dict.fromkeys(value for value in self.values if value.means))
        # Five letters join a word's forms in any language. Single ideographs match by chance.
        self.words = {w[:5] for w in keywords(rest) if len(w) > 1 and w not in _ATTRIBUTION}

    def __bool__(self) -> bool:
        return bool(self.words or self.claimed)

    @cached_property
    def denied(self) -> set[str]:
        """The first word of substance after each "not"."""
        phrases = (terms(phrase) for phrase in _DENIAL.findall(self.text))
        return {next((w[:5] for w in p if w not in STOP_WORDS), "") for p in phrases}


class Text:
    """A source, read once for all the claims of an answer."""

    def __init__(self, source: Source) -> None:
        self.source = source
        place = re.sub(r"\b(?:page|row) \d+$", "", source.location)
        self.heading = Statement(re.sub(r"[_/]|\.\w+$", " ", source.source) + f"; {place}")
        self.sentences = _records(source.text) or list(map(Statement, sentences(source.text)))
        self.offers = self.heading.offers.union(*(sentence.offers for sentence in self.sentences))


class Evidence(Struct):
    """The sentences of some sources that come closest to a claim, best first."""

    sentences: list[Statement]
    texts: Sequence[Text]
    held: set[str | Value]
    share: float


def find_evidence(claim: Statement, texts: Sequence[Text]) -> Evidence:
    """Words choose the sentences, so that a wrong number cannot pick one that suits it."""
    candidates = [sentence for text in texts for sentence in text.sentences]
    names = [value for value in claim.claimed if value.kind.startswith("id")]
    chosen: list[Statement] = []
    missing = set(claim.words)

    def gain(sentence: Statement) -> tuple[int, int]:
        named = 0 if chosen else 3 * len(_borne_out(names, sentence))
        return len(missing & sentence.words) + named, len(_borne_out(claim.claimed, sentence))

    while candidates and len(chosen) < 3:
        best = max(candidates, key=gain)
        if chosen and gain(best)[0] < 2:
            break
        chosen.append(best)
        missing -= best.words
    read = chosen + [text.heading for text in texts]
    words = {word for sentence in read for word in claim.words & sentence.words}
    values = {value for sentence in read for value in _borne_out(claim.claimed, sentence)}
    share = (len(words) + 2 * len(values)) / (len(claim.words) + 2 * len(claim.claimed) or 1)
    return Evidence(chosen, texts, {*words, *values}, share)


def supports(claim: Statement, evidence: Evidence, others: Sequence[Text]) -> bool:
    """`others` are the turn's sources that were not cited for this claim."""
    if not evidence.sentences or not evidence.held:
        return False
    best = evidence.sentences[0]
    if not _values_agree(claim, evidence, others) or _contradicts(claim, best):
        return False
    # A terse source, such as a tool's "14", is borne out by a claim that holds all of it.
    repeats_all = best.words <= claim.words and len(_borne_out(best.claimed, claim)) == len(
        best.claimed
    )
    if evidence.share < _ENOUGH and not (repeats_all and best.claimed):
        return False
    bar = evidence.share + _CLEARLY_BETTER
    return bar > 1 or all(find_evidence(claim, [other]).share < bar for other in others)


def quote(evidence: Evidence) -> str:
    """The source's own words: the run of sentences that were used if it is short, else the best."""
    if not evidence.sentences or not evidence.held:
        return ""
    text = evidence.texts[0].source.text
    spans = [(at := text.find(s.text), at + len(s.text)) for s in evidence.sentences]
    run = text[min(spans)[0] : max(spans)[1]]
    return run if len(run) <= _LONGEST_QUOTE else evidence.sentences[0].text


def _borne_out(values: Sequence[Value], by: Statement | Text) -> list[Value]:
    return [value for value in values if not value.means.isdisjoint(by.offers)]


def _values_agree(claim: Statement, evidence: Evidence, others: Sequence[Text]) -> bool:
    """A value that the evidence lacks may stand elsewhere, unless it displaces one of its kind.

    Elsewhere is the rest of the source; for an id or a date, which say what the claim is about,
    it is any source of the turn.
    """
    unused = {
        value.kind
        for sentence in evidence.sentences
        for value in sentence.claimed
        if value.means.isdisjoint(claim.offers)
        and not any(own.means & value.offers for own in claim.claimed)
    }
    for value in claim.claimed:
        if value not in evidence.held:
            subject = value.kind.startswith(("id", "date"))
            places = [*evidence.texts, *(others if subject else ())]
            if value.kind in unused or not any(_borne_out([value], text) for text in places):
                return False
    return True


def _contradicts(claim: Statement, sentence: Statement) -> bool:
    """Only the plain case: the same words, with a "not" added or dropped."""
    if len(claim.words - sentence.words) > len(claim.words) / 5:
        return False
    return any(
        one.denied & other.words and not _NEGATIVE.search(other.text)
        for one, other in ((claim, sentence), (sentence, claim))
    )


def _records(text: str) -> list[Statement]:
    """The objects of a JSON text, each standing for a sentence; nothing for other text."""
    if not re.match(r'\s*(?:\{\s*"|\[\s*[\[{"]|\[[\d., ]*\]\s*$)', text):
        return []
    pieces = re.split(r"(?<=\}),\s*(?=\{)", text.strip())
    return [Statement(piece, _JSON_PIECE.sub(_unescaped, piece)) for piece in pieces]


def _unescaped(piece: re.Match[str]) -> str:
    try:
        return re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", " ", json.loads(piece[0]))  # camelCase too
    except ValueError:
        return piece[0] + " ; "
