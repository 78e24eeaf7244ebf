"""Builds each model request from the record, within the model's window."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from ..providers import Message, ToolCall
from .citations import without_markers
from .turn import ToolUse, Turn

# Sizes are in UTF-8 bytes. Three to a token errs on the safe side in most scripts.
BYTES_PER_TOKEN = 3
MESSAGE_OVERHEAD = 16
SMALLEST_CUT = 300
EARLIER_RESULT_BYTES = 2000

CITING = (
    "Sources and tool results are numbered. End each sentence that rests on one with its number, "
    "like [1]. Cite only numbers given since the user's latest message. If the sources do not "
    "hold the answer, say so."
)
NO_ANSWER = "(No answer was given.)"

Exchange = list[Message]
"""A user's message and all that answered it. It is kept or dropped whole, so calls stay paired."""


def size_of(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode())


def weigh(messages: Iterable[Message]) -> int:
    total = 0
    for message in messages:
        total += MESSAGE_OVERHEAD + size_of(message.content)
        for source in message.sources:
            total += 4 * MESSAGE_OVERHEAD + size_of(source.text)
        for call in message.tool_calls:
            total += 4 * MESSAGE_OVERHEAD + size_of(repr(call.arguments))
    return total


def cut(text: str, limit: int) -> str:
    if size_of(text) <= limit:
        return text
    kept = text.encode()[:limit].decode(errors="ignore")
    return f"{kept}\n[Cut: the rest was left out because it is too long.]"


def _tool_rounds(turn: Turn, limit: int, fit: tuple[int, int] | None) -> list[Message]:
    """Without `fit`, the turn is an earlier one: its numbers and echoes no longer apply."""

    def result(use: ToolUse) -> Message:
        text = cut(use.result, limit)
        if fit and use.number:
            sources = [replace(use.as_source(), text=text)]
            return Message("tool", tool_call_id=use.call.id, sources=sources)
        return Message("tool", text, tool_call_id=use.call.id)

    messages, start = [], 0
    for round in turn.rounds:
        words, start = turn.reply.text[start : round.text_end].strip(), round.text_end
        calls = [ToolCall(use.call.id, use.call.name, use.call.arguments) for use in round.uses]
        echo = round.echo if round.fit == fit else None
        words = words if fit else without_markers(words)
        messages += [Message("assistant", words, calls, echo=echo), *map(result, round.uses)]
    return messages


def exchange_of(turn: Turn) -> Exchange:
    question = Message("user", turn.reply.message)
    answer = turn.reply.text
    if turn.rounds:
        answer = answer[turn.rounds[-1].text_end :].lstrip()
    words = without_markers(answer) if answer.strip() else NO_ANSWER
    return [question, *_tool_rounds(turn, EARLIER_RESULT_BYTES, None), Message("assistant", words)]


def exchanges_in(messages: Sequence[Message]) -> list[Exchange]:
    exchanges: list[Exchange] = []
    for message in messages:
        if message.role == "user" or not exchanges:
            exchanges.append([])
        exchanges[-1].append(message)
    return exchanges


def latest(newest_first: Iterable[Exchange], room: int) -> list[Exchange]:
    """As many exchanges as fit, newest first. No one message may crowd out all the others."""
    kept, limit = [], max(room // 3, SMALLEST_CUT)
    for exchange in newest_first:
        if (weight := weigh(exchange)) > room:
            exchange = [replace(each, content=cut(each.content, limit)) for each in exchange]
            weight = weigh(exchange)
        if (room := room - weight) < 0:
            break
        kept.append(exchange)
    return kept


def build(
    system: str, history: Sequence[Exchange], turn: Turn, room: int
) -> tuple[list[Message], tuple[int, int]]:
    """The request, and its `fit`, which differs if anything earlier in it was cut or dropped.

    Old exchanges go first, then sources are cut. The instructions and the question always stay.
    """

    def current(limit: int, fit: tuple[int, int]) -> list[Message]:
        passages = [replace(each, text=cut(each.text, limit)) for each in turn.passages]
        question = Message("user", turn.reply.message, sources=passages)
        return [question, *_tool_rounds(turn, limit, fit)]

    limit, room = max(room, SMALLEST_CUT), room - size_of(system)
    while (weight := weigh(current(limit, (0, 0)))) > room and limit > SMALLEST_CUT:
        limit = limit * 3 // 4
    kept = latest(history, room - weight)
    fit = (len(kept), limit)
    earlier = [message for exchange in reversed(kept) for message in exchange]
    return [*([Message("system", system)] if system else []), *earlier, *current(limit, fit)], fit
