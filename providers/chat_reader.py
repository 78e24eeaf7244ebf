"""Reads Chat Completions, in all the variations that vendors send."""

import re
from typing import Any

import msgspec
from msgspec import Struct

from .answer import Answer
from .errors import BadResponse, Blame, Unavailable
from .prices import Usage
from .prompt import json_text
from .reader import PartialCall, Reader

_FAILED = re.compile("error|fail|abort|cancel|time.?out|insufficient|malformed|interrupt")
_CUT_SHORT = re.compile("length|max_|context")
_FILTERED = re.compile("filter|safety|sensitive|refusal|recitation|prohibited|block")


class _Function(Struct, gc=False):
    name: str | None = None
    arguments: str | dict[str, Any] | None = None


class _Fragment(Struct, gc=False):
    index: int | None = None
    id: str | int | None = None
    type: str | None = None
    function: _Function | None = None
    extra_content: Any = None


class _Part(Struct, gc=False):
    type: str = "text"
    text: str | None = None
    thinking: str | list[_Part] | None = None


class _Delta(Struct, gc=False):
    content: str | list[_Part] | None = None
    refusal: str | None = None
    reasoning: Any = None
    reasoning_content: str | None = None
    reasoning_details: list[dict[str, Any]] | None = None
    tool_calls: list[_Fragment] | _Fragment | None = None


class _Choice(Struct, gc=False):
    delta: _Delta | None = None
    message: _Delta | None = None
    finish_reason: str | None = None
    error: Any = None


class _PromptDetails(Struct, gc=False):
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None


class _Usage(Struct, gc=False):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    total_tokens: int | None = None
    prompt_tokens_details: _PromptDetails | None = None
    prompt_cache_hit_tokens: int | None = None
    cost: Any = None
    is_byok: bool | None = None


class _GroqExtras(Struct, gc=False):
    usage: _Usage | None = None
    error: Any = None


class _Chunk(Struct, gc=False):
    choices: list[_Choice] | None = None
    usage: _Usage | None = None
    x_groq: _GroqExtras | None = None
    model: str | None = None
    error: Any = None
    message: Any = None


class ChatReader(Reader):
    decoder = msgspec.json.Decoder(_Chunk)

    def __init__(self, answer: Answer, blame: Blame) -> None:
        super().__init__(answer, blame)
        self._refused = False
        self._places: dict[int | str | None, int] = {}
        self._signatures: dict[str, Any] = {}
        self._reasoning_content: list[str] = []
        self._details: list[tuple[dict[str, Any], list[str]]] = []

    def event(self, event: _Chunk) -> None:
        if event.usage or event.x_groq or event.error or not event.choices:
            self._beside_choices(event)
        for choice in event.choices or ():
            if (delta := choice.delta or self._message(choice)) is not None:
                if delta.reasoning or delta.reasoning_content or delta.reasoning_details:
                    self._reasoning(delta)
                if content := delta.content:
                    if isinstance(content, str):
                        self.answer.say(content)
                    else:
                        self._parts(content)
                if delta.refusal:
                    self._refused = True
                    self.answer.say(delta.refusal)
                if calls := delta.tool_calls:
                    for fragment in calls if isinstance(calls, list) else [calls]:
                        self._fragment(fragment)
            if choice.error:
                raise self.blame.reported(choice.error)
            if choice.finish_reason and choice.finish_reason != "null":
                self._finish(choice.finish_reason)

    def whole(self, data: str) -> None:
        body: _Chunk = self.decode(data, _Chunk)
        for choice in body.choices or ():
            choice.delta = None
        self.event(body)
        if not body.choices or body.choices[0].message is None:
            raise self.blame(BadResponse, "sent no answer")

    def done_marker(self) -> None:
        self.ended = True

    def echo(self) -> dict[str, Any]:
        fields: dict[str, Any] = {}
        if self._reasoning_content:
            fields["reasoning_content"] = "".join(self._reasoning_content)
        if self._details:
            fields["reasoning_details"] = [
                detail | {_prose_field(detail): "".join(prose)} if prose else detail
                for detail, prose in self._details
            ]
        if fields or self._signatures:
            return {"fields": fields, "signatures": self._signatures}
        return {}

    def _message(self, choice: _Choice) -> _Delta | None:
        """A whole message as one delta, unless it only repeats what was streamed."""
        if choice.message is None or self.answer.progress:
            return None
        if isinstance(choice.message.tool_calls, list):
            for place, call in enumerate(choice.message.tool_calls):
                call.index = place
        return choice.message

    def _beside_choices(self, chunk: _Chunk) -> None:
        groq = chunk.x_groq or _GroqExtras()
        if usage := chunk.usage or groq.usage:
            self._count(usage)
            self.served_by = chunk.model or ""
        if report := chunk.error or groq.error or (not chunk.choices and chunk.message):
            raise self.blame.reported(report)

    def _count(self, usage: _Usage) -> None:
        tokens_in, tokens_out = usage.prompt_tokens, usage.completion_tokens
        if tokens_in is None and tokens_out is None:
            return
        details = usage.prompt_tokens_details or _PromptDetails()
        cached = details.cached_tokens
        # OpenRouter, known by `is_byok`, states the bill, unless the user's own key pays part.
        billed = usage.is_byok is False and isinstance(usage.cost, int | float)
        self.usage = Usage(
            tokens_in,
            tokens_out,
            usage.prompt_cache_hit_tokens if cached is None else cached,
            details.cache_write_tokens or 0,
            max((usage.total_tokens or 0) - (tokens_in or 0) - (tokens_out or 0), 0),
            float(usage.cost) if billed else None,
        )

    def _finish(self, reason: str) -> None:
        reason = reason.lower()
        if _FAILED.search(reason):
            raise self.blame(Unavailable, f"gave up on the answer ({reason})")
        if _CUT_SHORT.search(reason):
            self.reason = "length"
        elif self._refused or _FILTERED.search(reason):
            self.reason = "content_filter"
        else:
            self.reason = self.reason or "stop"

    def _parts(self, parts: list[_Part]) -> None:
        for part in parts:
            if isinstance(part.thinking, list):
                self.answer.think("".join(inner.text or "" for inner in part.thinking))
            elif part.thinking:
                self.answer.think(part.thinking)
            elif part.text and part.type == "text":
                self.answer.say(part.text)

    def _reasoning(self, delta: _Delta) -> None:
        thought = delta.reasoning if isinstance(delta.reasoning, str) else ""
        if delta.reasoning_content:
            thought = delta.reasoning_content
            self._reasoning_content.append(thought)
        detailed = "".join(map(self._detail, delta.reasoning_details or ()))
        self.answer.think(thought or detailed)

    def _detail(self, detail: dict[str, Any]) -> str:
        """Join OpenRouter's pieces of one block, whose signature covers all its text."""
        self.answer.progress += 1
        last = self._details[-1][0] if self._details else {}
        same = all(last.get(name) == detail.get(name) for name in ("type", "index"))
        if not last or not same or "data" in detail:
            self._details.append((detail, []))
        block, pieces = self._details[-1]
        block.update({name: value for name, value in detail.items() if value})
        if isinstance(prose := detail.get(_prose_field(detail)), str):
            pieces.append(prose)
            return prose
        return ""

    def _fragment(self, fragment: _Fragment) -> None:
        if fragment.function is None and fragment.type not in (None, "function"):
            return  # A tool that the vendor runs itself.
        function = fragment.function or _Function()
        name, piece, call_id = function.name or "", function.arguments or "", str(fragment.id or "")
        piece = piece if isinstance(piece, str) else json_text(piece)
        if not (name or piece or call_id or fragment.extra_content):
            return
        indexed = fragment.index is not None and fragment.index >= 0
        key = fragment.index if indexed else call_id or None
        place = self._places.get(key)
        if place is None and not indexed and not name:
            place = self._places.get(None)
        if place is not None and _continues_name(self.calls[place], call_id, name):
            self.calls[place].name += name
        elif place is None or _starts_another(self.calls[place], call_id, name, piece):
            place = len(self.calls)
            self.calls.append(PartialCall())
        self._places[key] = self._places[None] = place
        call = self.calls[place]
        call.id, call.name = call.id or call_id, call.name or name
        if piece:
            if piece[0] == "{" and _is_whole(call):
                call.pieces.clear()  # A placeholder, or the same arguments sent again.
            call.pieces.append(piece)
        if fragment.extra_content:
            self._signatures[str(place)] = fragment.extra_content
        self.answer.progress += 1


def _continues_name(call: PartialCall, call_id: str, name: str) -> bool:
    return bool(call.id and name) and not (call_id or call.pieces) and name != call.name


def _starts_another(call: PartialCall, call_id: str, name: str, piece: str) -> bool:
    """Whether a fragment begins a new call although its index does not say so."""
    if not name or not call.name:
        return False
    if call_id and call.id and call_id != "null":
        return call_id != call.id or name != call.name
    return name != call.name or (piece.startswith("{") and _is_whole(call))


def _is_whole(call: PartialCall) -> bool:
    closed = bool(call.pieces) and call.pieces[-1].rstrip().endswith("}")
    return closed and call.arguments() is not None


def _prose_field(detail: dict[str, Any]) -> str:
    return "summary" if "summary" in detail else "text"
