"""Checking each `[n]` of an answer against the source that it names."""

from collections.abc import Sequence

from ..providers import Source
from ..providers.words import keywords, sentences
from .markers import find_markers
from .reply import Citation


def check_citations(text: str, sources: Sequence[Source]) -> list[Citation]:
    """One citation for each number in each marker, in order."""
    by_number = {source.number: source for source in sources}
    citations = []
    position, claim = 0, set[str]()
    for marker in find_markers(text):
        if said := sentences(text[position : marker.start]):
            claim = set(keywords(said[-1]))
        position = marker.end
        for number in marker.numbers:
            citation = Citation(number, "", "", "unknown_source", "", marker.start, marker.end)
            if source := by_number.get(number):
                candidates = sentences(source.text) or [""]
                quote = max(candidates, key=lambda s: len(claim.intersection(keywords(s))))
                shared = claim.intersection(keywords(quote))
                citation.status = "supported" if len(shared) * 2 > len(claim) else "unsupported"
                citation.source, citation.location = source.source, source.location
                citation.quote = quote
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
