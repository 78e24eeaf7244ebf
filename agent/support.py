"""Whether a source bears a claim out, judged by their words and values."""

import json
import re
from collections.abc import Sequence
from functools import cached_property

from msgspec import Struct

from ..providers import Source
from ..providers.words import STOP_WORDS, keywords, sentences, terms
from .values import Reading, Value, split_values

_ENOUGH = 0.4  # the share of a claim that its evidence must hold
_CLEARLY_BETTER = 0.25  # how much more another source must hold to be the one that was meant
_LONGEST_QUOTE = 600
_ATTRIBUTION = frozenset(
    terms("according source document say said states mention see per yes no not cannot however")
)
_DENIAL = re.compile(r"(?i)(?:\b(?:not(?! only)|never|cannot|no(?= ))|n['’]t)\b((?: \w+){1,3})")
_NEGATIVE = re.compile(r"(?i)\b(?:not?|never|cannot|none|nor|without|except|un\w+|non\w*)\b|n['’]t")
_CLAUSE = re.compile(r"[;,()。、]")
_JSON_PIECE = re.compile(r'"(?:[^"\\]|\\.)*+"|,')


class Statement:
    """A claim, or a sentence of a source. `text` is as written."""

    def __init__(self, text: str, plain: str | None = None) -> None:
        self.text = text
        pieces = split_values(text if plain is None else plain)
        between = [piece for piece in pieces if isinstance(piece, str)]
        values = [piece for piece in pieces if isinstance(piece, Value)]
        self.words = set(_words(" ; ".join(between)))
        self.offers = {reading for value in values for reading in value.offers}
        self.claimed = [value for value in values if value.means]
        self._around = list(zip(between, values, between[1:], strict=False))

    @cached_property
    def neighbours(self) -> list[tuple[Value, set[str]]]:
        """Each value with the words next to it in its clause, which say what it counts."""
        return [
            (value, {*_words(_CLAUSE.split(left)[-1])[-2:], *_words(_CLAUSE.split(right)[0])[:2]})
            for left, value, right in self._around
            if value.means
        ]

    def __bool__(self) -> bool:
        return bool(self.words or self.claimed)

    @cached_property
    def denied(self) -> set[str]:
        """The first word of substance after each "not"."""
        phrases = (terms(phrase) for phrase in _DENIAL.findall(self.text))
        return {next((w[:5] for w in p if w not in STOP_WORDS), "") for p in phrases}


class Text:
    """A source, read when a claim first needs it."""

    def __init__(self, source: Source) -> None:
        self.source = source

    @cached_property
    def heading(self) -> Statement:
        name = re.sub(r"[_/]|\.\w+$", " ", self.source.source)
        return Statement(name + "; " + re.sub(r"\b(?:page|row) \d+$", "", self.source.location))

    @cached_property
    def sentences(self) -> list[Statement]:
        return _records(self.source.text) or list(map(Statement, sentences(self.source.text)))

    @cached_property
    def words(self) -> set[str]:
        return {word for sentence in self.sentences for word in sentence.words}

    @cached_property
    def offers(self) -> set[Reading]:
        return self.heading.offers.union(*(sentence.offers for sentence in self.sentences))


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

    def gain(sentence: Statement) -> tuple[int, int, bool]:
        named = 0 if chosen else 3 * len(_borne_out(names, sentence))
        values = len(_borne_out(claim.claimed, sentence))
        return len(missing & sentence.words) + named, values, not _substitutes(claim, sentence)

    while candidates and len(chosen) < 3:
        best = max(candidates, key=gain)
        if chosen and gain(best)[0] < 2:
            break
        chosen.append(best)
        missing -= best.words
    read = chosen + [text.heading for text in texts]
    words = {word for sentence in read for word in claim.words & sentence.words}
    values = {value for sentence in read for value in _borne_out(claim.claimed, sentence)}
    farther = sum(any(word in text.words for text in texts) for word in claim.words - words)
    size = len(claim.words) + 2 * len(set(claim.claimed))
    share = (len(words) + farther / 2 + 2 * len(values)) / (size or 1)
    return Evidence(chosen, texts, {*words, *values}, share)


def supports(claim: Statement, evidence: Evidence, others: Sequence[Text]) -> bool:
    """`others` are the turn's sources that were not cited for this claim."""
    if not evidence.sentences or not evidence.held:
        return False
    best = evidence.sentences[0]
    if not _values_agree(claim, evidence, others) or _contradicts(claim, best):
        return False
    # A terse source, such as a tool's "14", is borne out by a claim that holds all of it.
    repeats_all = best.words <= claim.words and _borne_out(best.claimed, claim) == best.claimed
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
    """Each value of the claim is in the source, and does not stand in the place of another.

    An id or a date, which says what the claim is about, may come from any source of the turn.
    """
    best = evidence.sentences[0]
    if _substitutes(claim, best):
        return False
    stated = [pair for sentence in evidence.sentences for pair in sentence.neighbours]
    spare = [(value, near) for value, near in stated if not _among(value, claim.claimed)]
    for value, near in claim.neighbours:
        rivals = [words for other, words in spare if other.kind == value.kind]
        if value in evidence.held:
            fit = max((len(near & words) for v, words in stated if _among(v, [value])), default=0)
            if any(len(near & words) > 2 * fit for words in rivals):
                return False
            continue
        places = [*evidence.texts, *(others if value.kind.startswith(("id", "date")) else ())]
        crowded = not value.kind.startswith("id") and any(
            near & words or (other.kind, value.kind) == ("number", "money")
            for other, words in spare
        )
        if rivals or crowded or not any(_borne_out([value], text) for text in places):
            return False
    return True


def _substitutes(claim: Statement, sentence: Statement) -> bool:
    """Whether the words are the same but, paired off one to one, each has a value left over."""
    if claim.words != sentence.words:
        return False
    left, unpaired = list(sentence.claimed), False
    for value in claim.claimed:
        if partner := next((v for v in left if value.means & v.offers), None):
            left.remove(partner)
        else:
            unpaired = True
    return unpaired and bool(left)


def _among(value: Value, values: Sequence[Value]) -> bool:
    return any(value.means & other.offers or other.means & value.offers for other in values)


def _words(text: str) -> list[str]:
    """Five letters join the forms of a word in any language."""
    return [w[:5] for w in keywords(text) if w not in _ATTRIBUTION and (len(w) > 1 or w > "\u3400")]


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
