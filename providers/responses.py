"""OpenAI's Responses dialect."""

from typing import Any

import msgspec
from msgspec import Struct

from .adapter import Adapter, request_of
from .answer import Answer
from .errors import BadResponse, Blame
from .prices import Usage
from .prompt import json_instruction, json_text, schema_format
from .reader import PartialCall, Reader
from .types import Message, Params
from .vendors import OPENAI

MIN_OUTPUT_TOKENS = 16
_ENDINGS = ("completed", "incomplete", "failed")


class _InputDetails(Struct, gc=False):
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None


class _Usage(Struct, gc=False):
    input_tokens: int | None = None
    output_tokens: int | None = None
    input_tokens_details: _InputDetails | None = None


class _Response(Struct, gc=False):
    status: str | None = None
    model: str | None = None
    output: list[dict[str, Any]] | None = None
    usage: _Usage | None = None
    incomplete_details: dict[str, Any] | None = None
    error: Any = None


class _Event(Struct, gc=False):
    type: str = ""
    delta: Any = None
    output_index: int = 0
    item: dict[str, Any] | None = None
    response: _Response | None = None
    error: Any = None
    code: Any = None
    message: Any = None


class _Part(Struct):
    type: str = ""
    text: str | None = None
    refusal: str | None = None


class _Item(Struct):
    type: str = ""
    status: str | None = None
    content: list[_Part] | None = None
    summary: list[_Part] | None = None
    call_id: str | None = None
    name: str | None = None
    arguments: str | None = None


class ResponsesReader(Reader):
    decoder = msgspec.json.Decoder(_Event)

    def __init__(self, answer: Answer, blame: Blame) -> None:
        super().__init__(answer, blame)
        self._items: dict[int, dict[str, Any]] = {}
        self._calls: dict[int, PartialCall] = {}
        self._spoke = self._thought = self._refused = self._cut_call = False
        self._paragraph = ""

    def event(self, event: _Event) -> None:
        kind, delta = event.type, event.delta
        if delta and isinstance(delta, str):
            if kind == "response.output_text.delta":
                self._spoke = True
                self.answer.say(delta)
            else:
                self._other_delta(kind, event.output_index, delta)
        elif kind == "response.output_item.added" and event.item:
            self.thinking = event.item.get("type") not in ("message", "function_call")
            if event.item.get("type") == "function_call":
                self._call(event.output_index, self._typed(event.item))
        elif kind == "response.output_item.done" and event.item:
            self._done(event.output_index, event.item)
        elif kind == "response.reasoning_summary_part.added":
            self._paragraph = "\n\n" if self._thought else ""
        elif (status := kind.removeprefix("response.")) in _ENDINGS:
            self._end(event.response or _Response(), status)
        elif kind == "error" or event.error:
            raise self.blame.reported(event.error or {"code": event.code, "message": event.message})

    def whole(self, data: str) -> None:
        response: _Response = self.decode(data, _Response)
        if response.output is None and not response.error:
            raise self.blame(BadResponse, "sent no answer")
        self._end(response, "completed")

    def echo(self) -> dict[str, Any]:
        items = list(self._items.values())
        reasoning = [item for item in items if item.get("type") == "reasoning"]
        if not all(item.get("encrypted_content") for item in reasoning):
            return {}  # With nothing stored, the vendor could not look such an item up.
        while items and items[-1].get("type") == "reasoning":
            items.pop()
        return {"items": items}

    def _other_delta(self, kind: str, index: int, delta: str) -> None:
        self.answer.progress += 1
        if kind == "response.refusal.delta":
            self._spoke = self._refused = True
            self.answer.say(delta)
        elif kind.startswith("response.reasoning"):
            self._thought = True
            self.answer.think(self._paragraph + delta)
            self._paragraph = ""
        elif kind == "response.function_call_arguments.delta" and index in self._calls:
            self._calls[index].pieces.append(delta)

    def _typed(self, item: dict[str, Any]) -> _Item:
        known = item.get("type") in ("message", "reasoning", "function_call")
        return self.decode(json_text(item), _Item) if known else _Item()

    def _call(self, index: int, item: _Item) -> None:
        if index not in self._calls:
            self._calls[index] = PartialCall()
            self.calls.append(self._calls[index])
        call = self._calls[index]
        call.id, call.name = item.call_id or call.id, item.name or call.name
        if item.arguments:
            call.pieces = [item.arguments]
        self.answer.progress += 1

    def _done(self, index: int, raw: dict[str, Any]) -> None:
        """Take from a finished item whatever did not come as deltas."""
        self._items[index], item = raw, self._typed(raw)
        if item.type == "function_call":
            self._call(index, item)
            self._cut_call |= item.status == "incomplete"
        elif item.type == "reasoning" and not self._thought:
            parts = item.summary or item.content or ()
            self.answer.think("\n\n".join(part.text or "" for part in parts))
        elif item.type == "message" and not self._spoke:
            for part in item.content or ():
                self._refused |= part.type == "refusal"
                self.answer.say(part.text or part.refusal or "")

    def _end(self, response: _Response, status: str) -> None:
        self.served_by, self.ended = response.model or "", True
        if usage := response.usage:
            details = usage.input_tokens_details or _InputDetails()
            cached, written = details.cached_tokens, details.cache_write_tokens or 0
            self.usage = Usage(usage.input_tokens, usage.output_tokens, cached, written)
        if status == "completed":
            status = response.status or status
        if response.error or status not in ("completed", "incomplete"):
            raise self.blame.reported(response.error or f"the response is {status}")
        places = {call.id: index for index, call in self._calls.items() if call.id}
        for index, item in enumerate(response.output or ()):
            # The final list may leave items out, so a call is known by its id.
            place = places.get(str(item.get("call_id")), index)
            if place not in self._items:
                self._done(place, item)
        if status == "incomplete" or self._cut_call:
            why = (response.incomplete_details or {}).get("reason")
            self.reason = "content_filter" if why == "content_filter" else "length"
        elif self._refused:
            self.reason = "content_filter"


class OpenAI(Adapter):
    """The Responses API, with the key in `OPENAI_API_KEY`. OpenAI is asked to store nothing."""

    vendor = OPENAI
    path = "/responses"
    reader = ResponsesReader

    def request_body(self, messages: list[Message], params: Params, stream: bool) -> dict[str, Any]:
        instructions = None
        if len(messages) > 1 and messages[0].role == "system":
            instructions, messages = messages[0].content, messages[1:]
        wanted, text = params.response_format, None
        if wanted is not None:
            # JSON mode looks for the word "JSON" in the input, and not in the instructions.
            messages = [Message("system", json_instruction(params)), *messages]
            text = {"format": {"type": "json_object"}}
            if wanted != "json":
                text = {"format": {"type": "json_schema", **schema_format(wanted)}}
        return request_of(
            params,
            model=self.model,
            instructions=instructions,
            input=[item for message in messages for item in _items(message)],
            store=False,
            stream=stream or None,
            temperature=params.temperature,
            max_output_tokens=params.max_tokens and max(params.max_tokens, MIN_OUTPUT_TOKENS),
            tools=[
                {"type": "function", **msgspec.structs.asdict(tool), "strict": False}
                for tool in params.tools
            ]
            or None,
            text=text,
        )


def _items(message: Message) -> list[dict[str, Any]]:
    if message.role == "tool":
        result = {"call_id": message.tool_call_id, "output": message.content}
        return [{"type": "function_call_output", **result}]
    calls = [
        {
            "type": "function_call",
            "call_id": call.id,
            "name": call.name,
            "arguments": json_text(call.arguments),
        }
        for call in message.tool_calls
    ]
    echoed = (message.echo or {}).get("items", [])
    if echoed and sum(item.get("type") == "function_call" for item in echoed) == len(calls):
        ours = iter(calls)
        return [i | next(ours) if i.get("type") == "function_call" else i for i in echoed]
    if calls and not message.content:
        return calls
    return [{"role": message.role, "content": message.content}, *calls]
