"""An answer without a model: the sentences of the sources that best fit the question."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from msgspec import Struct

from .answer import Answer
from .followups import MAX_QUERY_CHARACTERS, context, subjects, weigh
from .types import Completion, Message, OnToken, Params, Source
from .words import is_record, keywords, rarity, sentences, terms, with_roots

MAX_CHARACTERS = 600
NOTHING = "I found nothing in the documents that answers this."
_LONGEST = MAX_CHARACTERS - 20
_NEARBY = 0.4  # what a word counts for when it is only in the heading or the sentence before
_ENOUGH = 0.3  # the share of the question that the best source must speak of
_ASKS_AMOUNT = re.compile(r"(?i)\b(?:how (?:many|much|long|old)|when|what (?:year|time|percent))")
_AMOUNT = re.compile(r"(?i)\d|\b(?:two|three|four|five|six|seven|eight|nine|ten|half|hundred)\b")
_MARKUP = re.compile(
    r"(?P<code>(?<![^ (])`[^`\\]+`(?!`))|!?\[(?P<label>[^\[\]]*)\]\([^()\s]*\)"
    r"|[\[【](?P<numbers>\d[\d ,;，、–-]*| \d[\d ,;，、–-]*)[\]】]"
    r"|(?P<bold>(?<![\w*])\*\*|\*\*(?![\w*]))|`|~~~+|</?think>"
)


class _Sentence(Struct):
    source: Source
    rank: int
    position: int
    text: str
    terms: set[str]
    nearby: set[str]
    score: float = 0.0


class Quote:
    """Streams the one to three best sentences of the last user message's sources, cited."""

    model = "quote"
    NOTICE = (
        "With no language model, answers are sentences quoted from the documents. "
        "Name one with --model, such as --model anthropic:claude-haiku-4-5."
    )

    def complete(
        self, messages: Sequence[Message], params: Params, on_token: OnToken | None = None
    ) -> Completion:
        answer = Answer(self.model, on_token)
        *earlier, last = [m for m in messages if m.role == "user"] or [Message("user")]
        question = last.content[:MAX_QUERY_CHARACTERS]
        borrowed = context(question, [each.content for each in earlier])
        text = _written(_choose(question, borrowed, last.sources)) or NOTHING
        for piece in re.findall(r"\s*\S{1,24}", text):
            if params.cancel:
                params.cancel.check()
            answer.say(piece)
        return answer.finish("stop", [], None, None, {"cost_usd": 0.0})


def _choose(question: str, borrowed: str, sources: list[Source]) -> list[_Sentence]:
    found = [sentence for rank, s in enumerate(sources) for sentence in _sentences(s, rank)]
    having = Counter(term for sentence in found for term in sentence.terms | sentence.nearby)
    named = subjects(question, borrowed)
    if not found or (named and not any(having[term] for term in named)):
        return []
    weights = weigh(question, borrowed, lambda t: having[t] and 1 + rarity(having[t], len(found)))
    wants_amount = bool(_ASKS_AMOUNT.search(f"{question} {borrowed}"))
    for sentence in found:
        sentence.score = _fit(sentence, weights) / (1 + 0.35 * sentence.rank)
        sentence.score *= 1.3 if wants_amount and _AMOUNT.search(sentence.text) else 1
        sentence.score *= 3 if named & sentence.terms else 1
    found.sort(key=lambda sentence: -sentence.score)
    asked = keywords(question) or keywords(borrowed)
    if not named and not any(_speaks_of(asked, found, rank) for rank in (0, found[0].rank)):
        return []
    chosen = found[:1]
    while len(chosen) < 3 and (extra := _next_best(found, chosen, weights)):
        chosen.append(extra)
    ranks = [sentence.rank for sentence in chosen]
    return sorted(chosen, key=lambda sentence: (ranks.index(sentence.rank), sentence.position))


def _fit(sentence: _Sentence, weights: dict[str, float]) -> float:
    return sum(
        weight * (1 if term in sentence.terms else _NEARBY * (term in sentence.nearby))
        for term, weight in weights.items()
    )


def _speaks_of(asked: list[str], found: list[_Sentence], rank: int) -> bool:
    about = {term for s in found if s.rank == rank for term in s.terms | s.nearby}
    met = sum(not about.isdisjoint(with_roots([term])) for term in asked)
    return met > len(asked) / 2 or (met > 1 and met >= len(asked) * _ENOUGH)


def _next_best(
    found: list[_Sentence], chosen: list[_Sentence], weights: dict[str, float]
) -> _Sentence | None:
    """A sentence that is nearly as good as the best, or that answers the rest of the question."""
    best = chosen[0]
    said = {term for sentence in chosen for term in sentence.terms | sentence.nearby}
    unsaid = {term: weight for term, weight in weights.items() if term not in said}
    for sentence in found:
        if any(sentence.text == other.text for other in chosen):
            continue
        if is_record(sentence.text):
            good = _fit(sentence, weights) >= _fit(best, weights)
        elif is_record(best.text):  # a row gives the facts, and a policy says what they mean
            good = sentence.terms & unsaid.keys()
        else:
            good = sentence.score >= best.score * (0.3 if sentence.rank == best.rank else 0.65)
        if good and len(_written([*chosen, sentence])) <= MAX_CHARACTERS:
            return sentence
    return None


def _written(chosen: list[_Sentence]) -> str:
    gap = "\n\n" if any(is_record(sentence.text) for sentence in chosen) else " "
    return gap.join(f"{sentence.text} [{sentence.source.number}]" for sentence in chosen)


def _sentences(source: Source, rank: int) -> Iterator[_Sentence]:
    heading = set(with_roots(terms(f"{source.source.rsplit('.', 1)[0]} {source.location}")))
    before: set[str] = set()
    texts = (piece for text in sentences(source.text) for piece in _pieces(_plain(text)))
    for position, text in enumerate(texts):
        words = set(with_roots(terms(text)))
        if text.endswith(("?", "？")) or not any(map(str.isalpha, text)):
            before |= words  # a question in a list of them points to its answer
            continue
        yield _Sentence(source, rank, position, text, words, heading | before)
        before = set() if is_record(text) else set(words)


def _plain(sentence: str) -> str:
    """Without Markdown that could hide our citation or pass for one."""

    def replace(match: re.Match[str]) -> str:
        if match["numbers"]:
            return f"({match['numbers']})"
        return "" if match["bold"] else match["code"] or match["label"] or " "

    sentence = re.sub(r"^(?:(?:[-*+>•]|#+|\d+[.)])\s+)+", "", " ".join(sentence.split()))
    for _ in range(2):  # removing one mark can bring two others together
        sentence = _MARKUP.sub(replace, sentence)
    return " ".join(sentence.split())


def _pieces(sentence: str) -> Iterator[str]:
    """A sentence too long to quote, in parts that end at a clause or a word."""
    while len(sentence) > _LONGEST:
        breaks = (sentence.rfind(mark, _LONGEST // 2, _LONGEST) for mark in ";；,， ")
        end = next((at + 1 for at in breaks if at > 0), _LONGEST)
        yield _plain(sentence[:end]) + " …"
        sentence = sentence[end:]
    yield _plain(sentence)
