"""Checking each `[n]` of an answer against the source that it names."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import groupby

from ..providers import Source
from ..providers.words import sentence_spans
from .markers import Marker, find_markers
from .reply import Citation
from .support import Statement, Text, find_evidence, quote, supports

_LONGEST_CLAIM = 2000
# A list's number, or a link's address.
_NOT_CLAIMED = re.compile(r"^\W*\d{1,2}[.)]\s|(?<=\])\((?!\d+\))[^()\s]*\)")


def check_citations(text: str, sources: Sequence[Source]) -> list[Citation]:
    """One citation for each number in each marker, in order."""
    markers = find_markers(text)
    if not markers:
        return []
    texts = {source.number: Text(source) for source in sources}
    verdicts = cache(lambda claim, numbers: _verdicts(Statement(claim), numbers, texts))
    citations = []
    for claim, group in _claims(text, markers):
        judged = verdicts(claim, frozenset(n for m in group for n in m.numbers if n in texts))
        for marker, number in ((m, n) for m in group for n in m.numbers):
            citation = Citation(number, "", "", "unknown_source", "", marker.start, marker.end)
            if number in texts:
                source = texts[number].source
                citation.source, citation.location = source.source, source.location
                supported, citation.quote = judged[number]
                citation.status = "supported" if supported else "unsupported"
            citations.append(citation)
    return citations


def without_markers(text: str) -> str:
    """`text` without its citation markers, whose numbers mean nothing in a later turn."""
    pieces = []
    position = 0
    for marker in find_markers(text):
        pieces.append(text[position : marker.start].rstrip(" "))
        position = marker.end
    return "".join(pieces) + text[position:]


def _verdicts(
    claim: Statement, numbers: frozenset[int], texts: dict[int, Text]
) -> dict[int, tuple[bool, str]]:
    """A source passes alone, or by adding something to others that pass together with it."""
    others = [text for number, text in texts.items() if number not in numbers]
    each = {number: find_evidence(claim, [texts[number]]) for number in sorted(numbers)}
    together = len(each) > 1 and supports(
        claim, find_evidence(claim, [texts[number] for number in each]), others
    )
    verdicts = {}
    for number, evidence in each.items():
        own = evidence.held.difference(*(e.held for n, e in each.items() if n != number))
        adds = len(own) > 1 or any(not isinstance(item, str) for item in own)
        passes = (together and adds) or supports(claim, evidence, others)
        verdicts[number] = passes, quote(evidence)
    return verdicts


def _claims(text: str, markers: list[Marker]) -> Iterator[tuple[str, list[Marker]]]:
    """Each run of adjacent markers, with the words that it vouches for.

    Those are its sentence or, where a sentence has several runs, the part that leads up to it.
    """
    blanked = _blanked(text, markers)
    spans = list(sentence_spans(blanked)) or [(0, 0)]
    starts = [start for start, _ in spans]

    def sentence_of(run: list[Marker]) -> int:
        at = bisect_right(starts, run[0].start) - 1
        leads = at + 1 < len(starts) and starts[at + 1] <= run[-1].end + 1
        opens_line = leads and text[run[0].start - 1 : run[0].start] == "\n"
        return max(at + opens_line, 0)

    for at, grouped in groupby(_runs(text, markers), sentence_of):
        runs = list(grouped)
        start, end = spans[at]
        edges = [start, *(run[-1].end for run in runs[:-1]), end]
        parts = [_claim(blanked, edges[n], edges[n + 1]) for n in range(len(runs))]
        # "According to [1] and [2], …" and a closing "Sources: [1]" say nothing themselves.
        fallback = _claim(blanked, start, end) or _claim(blanked, *spans[max(at - 1, 0)])
        yield from ((part or fallback, run) for part, run in zip(parts, runs, strict=True))


def _claim(text: str, start: int, end: int) -> str:
    claim = _NOT_CLAIMED.sub("", text[max(start, end - _LONGEST_CLAIM) : end]).strip()
    return claim if Statement(claim) else ""


def _blanked(text: str, markers: list[Marker]) -> str:
    pieces = []
    position = 0
    for marker in markers:
        pieces += [text[position : marker.start], " " * (marker.end - marker.start)]
        position = marker.end
    return "".join(pieces) + text[position:]


def _runs(text: str, markers: list[Marker]) -> list[list[Marker]]:
    runs = [[markers[0]]]
    for marker in markers[1:]:
        if text[runs[-1][-1].end : marker.start].strip(" ,;，、") in ("", "and"):
            runs[-1].append(marker)
        else:
            runs.append([marker])
    return runs
