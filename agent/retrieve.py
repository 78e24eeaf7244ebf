"""The retrieve and verify nodes: what an answer rests on, and whether it does."""

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

from ..providers import Source
from . import prompt
from .citations import check_citations
from .documents import Documents
from .errors import TurnFailed
from .generate import room_for_prompt
from .markers import needs_parsing
from .offload import in_place
from .signatures import signature
from .turn import Turn

if TYPE_CHECKING:
    from .run import Run

Retriever = Callable[..., Iterable[Any]]
EARLIER_QUESTIONS = 3


def recall(run: Run) -> list[prompt.Exchange]:
    """The conversation's earlier exchanges, newest first, as far as the window reaches."""
    if run.history is None:
        turn_id = run.reply.turn_id
        turns = run.agent.records.turns.newest_first(run.reply.conversation_id)
        earlier = (_exchange(run, each) for each in turns if each.reply.turn_id != turn_id)
        run.history = prompt.latest(earlier, room_for_prompt(run))
    return run.history


def retrieve(run: Run) -> None:
    history, documents = recall(run), run.agent.documents
    if documents is None or run.turn.rounds:  # Kept tool results are numbered after the passages.
        return
    earlier = [exchange[0].content for exchange in reversed(history[:EARLIER_QUESTIONS])]
    found = run.agent.offload(lambda: _search(documents, run, earlier))
    run.turn.passages = [_as_source(number, each) for number, each in enumerate(found, 1)]


def verify(run: Run) -> None:
    shown = run.shown()
    # Reading long sources can take seconds. With none, a thread would cost more than the check.
    offload = run.agent.offload if shown.sources or needs_parsing(shown.reply.text) else in_place
    run.reply.citations = offload(lambda: check_citations(shown.reply.text, shown.sources))


def _exchange(run: Run, turn: Turn) -> prompt.Exchange:
    offload = run.agent.offload if needs_parsing(turn.reply.text) else in_place
    return offload(lambda: prompt.exchange_of(turn))


def _search(documents: Documents | Retriever, run: Run, earlier: Sequence[str]) -> list[Any]:
    user = run.turn.user
    if isinstance(documents, Documents):
        return documents.search(run.query, run.agent.passages, user=user, earlier=earlier)
    wants_user = "user" in signature(documents).parameters
    return list(documents(run.query, user=user) if wants_user else documents(run.query))


def _as_source(number: int, found: Any) -> Source:
    match found:
        case (source, str(text)):
            location = None
        case {"source": source, "text": str(text)}:
            location = found.get("location")
        case object(source=source, text=str(text)):  # pyright: ignore[reportGeneralTypeIssues]
            location = getattr(found, "location", None)
        case _:
            raise TurnFailed(
                "The retriever must return passages that each have a source and a text."
            )
    return Source(number, str(source), text, "" if location is None else str(location))
