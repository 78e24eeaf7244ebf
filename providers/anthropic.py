"""Anthropic's Messages dialect."""

from typing import Any, ClassVar

import msgspec
from msgspec import Struct

from .adapter import Adapter, request_of
from .answer import Answer
from .errors import BadResponse, Blame
from .prices import Usage
from .prompt import enforceable, joined, json_instruction, json_text
from .reader import PartialCall, Reader
from .types import FinishReason, Message, Params
from .vendors import ANTHROPIC

# The API demands a limit, and every current model takes this one.
DEFAULT_MAX_TOKENS = 16384
_REASONS: dict[str, FinishReason] = {
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "pause_turn": "length",
    "refusal": "content_filter",
}


class _Usage(Struct, gc=False):
    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_read_input_tokens: int | None = None
    cache_creation_input_tokens: int | None = None


class _Message(Struct, gc=False):
    content: list[dict[str, Any]] | None = None
    model: str | None = None
    stop_reason: str | None = None
    usage: _Usage | None = None
    error: Any = None


class _Delta(Struct, gc=False):
    text: str | None = None
    thinking: str | None = None
    signature: str | None = None
    partial_json: str | None = None
    stop_reason: str | None = None


class _Event(Struct, gc=False):
    type: str = ""
    index: int = 0
    delta: _Delta | None = None
    content_block: dict[str, Any] | None = None
    message: _Message | str | None = None
    usage: _Usage | None = None
    error: Any = None


class _Block(Struct):
    """A content block as it began, and the pieces of its text, thinking or input since."""

    start: dict[str, Any]
    body: PartialCall

    def whole(self) -> dict[str, Any]:
        kind = self.start.get("type")
        if kind in ("text", "thinking"):
            signed = {"signature": self.start.get("signature", "")} if kind == "thinking" else {}
            return {"type": kind, kind: "".join(self.body.pieces), **signed}
        return self.start | {"input": self.body.arguments()} if self.body.pieces else self.start


class MessagesReader(Reader):
    decoder = msgspec.json.Decoder(_Event)

    def __init__(self, answer: Answer, blame: Blame) -> None:
        super().__init__(answer, blame)
        self._blocks: dict[int, _Block] = {}
        self._counts = _Usage()

    def event(self, event: _Event) -> None:
        kind, delta = event.type, event.delta
        if kind == "content_block_delta" and delta is not None:
            block = self._blocks.get(event.index) or self._start(event.index, {"type": "text"})
            self._extend(block, delta)
        elif kind == "content_block_start":
            self._start(event.index, event.content_block or {})
        elif kind == "message_start" and isinstance(event.message, _Message):
            self._message(event.message)
        elif kind == "message_delta":
            self._count(event.usage)
            self._stop(delta and delta.stop_reason)
        elif kind == "message_stop":
            self.ended = True
        elif kind == "error" or event.error:
            raise self.blame.reported(event.error or event.message)

    def whole(self, data: str) -> None:
        message: _Message = self.decode(data, _Message)
        if message.error:
            raise self.blame.reported(message.error)
        if message.content is None:
            raise self.blame(BadResponse, "sent no answer")
        self._message(message)

    def echo(self) -> dict[str, Any]:
        return {"blocks": [block.whole() for block in self._blocks.values()]}

    def _message(self, message: _Message) -> None:
        self.served_by = message.model or ""
        self._count(message.usage)
        for index, block in enumerate(message.content or ()):
            self._start(index, block)
        self._stop(message.stop_reason)

    def _start(self, index: int, start: dict[str, Any]) -> _Block:
        body = PartialCall(str(start.get("id") or ""), str(start.get("name") or ""))
        block = self._blocks[index] = _Block(start, body)
        # Thinking may be withheld, and a tool's input arrives in bursts with long gaps.
        self.thinking = start.get("type") != "text"
        if start.get("type") == "tool_use":
            self.calls.append(body)
            if start.get("input"):
                body.pieces.append(json_text(start["input"]))
        self._extend(block, _Delta(str(start.get("text") or ""), str(start.get("thinking") or "")))
        return block

    def _extend(self, block: _Block, delta: _Delta) -> None:
        if piece := delta.text:
            self.answer.say(piece)
        elif piece := delta.thinking:
            self.answer.think(piece)
        elif piece := delta.partial_json:
            self.answer.progress += 1
            if block.start.get("input"):  # A gateway sent the input whole, and now in pieces too.
                block.start["input"], block.body.pieces = {}, []
        if piece:
            block.body.pieces.append(piece)
        elif delta.signature:
            block.start["signature"] = f"{block.start.get('signature') or ''}{delta.signature}"

    def _stop(self, reason: str | None) -> None:
        if reason == "schema_enforcement_failed":
            raise self.blame(BadResponse, "could not keep its answer to the schema")
        if reason:
            self.reason, self.thinking = _REASONS.get(reason, "stop"), False

    def _count(self, update: _Usage | None) -> None:
        counts = self._counts
        for field in _Usage.__struct_fields__:
            if (value := getattr(update, field, None)) is not None:
                setattr(counts, field, value)
        cached, written = counts.cache_read_input_tokens, counts.cache_creation_input_tokens or 0
        fresh = counts.input_tokens
        tokens_in = None if fresh is None else fresh + (cached or 0) + written
        self.usage = Usage(tokens_in, counts.output_tokens, cached, written)


class Anthropic(Adapter):
    """Anthropic, with the key in `ANTHROPIC_API_KEY`. Its `base_url` has no `/v1`."""

    vendor = ANTHROPIC
    path = "/v1/messages"
    reader = MessagesReader
    dialect_headers: ClassVar = {"anthropic-version": "2023-06-01"}

    def request_body(self, messages: list[Message], params: Params, stream: bool) -> dict[str, Any]:
        system = [message.content for message in messages if message.role == "system"]
        schema = params.response_format
        native = isinstance(schema, dict) and enforceable(schema)
        body = request_of(
            params,
            model=self.model,
            system=joined(*system, json_instruction(params)) or None,
            messages=_turns(messages),
            max_tokens=params.max_tokens or DEFAULT_MAX_TOKENS,
            stream=stream or None,
            temperature=params.temperature,
            tools=[
                {"name": t.name, "description": t.description, "input_schema": t.parameters}
                for t in params.tools
            ]
            or None,
            output_config={"format": {"type": "json_schema", "schema": schema}} if native else None,
        )
        called = {call.name for message in messages for call in message.tool_calls}
        if called and "tools" not in body:  # Past calls are refused unless tools are declared.
            body["tools"] = [
                {"name": n, "input_schema": {"type": "object"}} for n in sorted(called)
            ]
            body["tool_choice"] = {"type": "none"}
        if _lacks_thinking(messages) and body.get("thinking", {}).get("type") == "enabled":
            del body["thinking"]
        return body


def _lacks_thinking(messages: list[Message]) -> bool:
    """Whether this turn has a tool round without its thinking, as after a failover."""
    for message in reversed(messages):
        if message.role == "user":
            break
        if message.tool_calls and not message.echo:
            return True
    return False


def _turns(messages: list[Message]) -> list[dict[str, Any]]:
    turns: list[dict[str, Any]] = []
    for message in messages:
        if message.role == "system":
            continue
        role = "assistant" if message.role == "assistant" else "user"
        if not turns or turns[-1]["role"] != role:
            turns.append({"role": role, "content": []})
        turns[-1]["content"] += _blocks(message)
    return turns


def _blocks(message: Message) -> list[dict[str, Any]]:
    if message.role == "tool":
        result = {"tool_use_id": message.tool_call_id, "content": message.content}
        return [{"type": "tool_result", **result}]
    calls = (
        {"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments}
        for call in message.tool_calls
    )
    said = (message.echo or {}).get("blocks") or [{"type": "text", "text": message.content}]
    blocks = [next(calls, None) if block.get("type") == "tool_use" else block for block in said]
    # A blank text block is refused.
    return [*(block for block in blocks if block and block.get("text", "-").strip()), *calls]
