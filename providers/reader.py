"""Reading a response, whatever its dialect: events, deadlines, limits and tool calls."""

import re
import secrets
from collections.abc import Iterator
from time import monotonic
from typing import Any, ClassVar

import msgspec
from msgspec import Struct
from sseclient import SSEClient

from .answer import Answer
from .errors import BadResponse, BadToolCall, Blame, ResponseTooLarge, Stalled, StreamCut
from .prices import Usage
from .transport import MAX_EVENT_BYTES, MAX_STREAM_BYTES, Body
from .types import FinishReason, ToolCall

# Keep-alives that are always ready when a rest ends must not stop the clock.
_LONGEST_CHARGED_REST = 0.05
_ESCAPE = re.compile(
    r"\\\\|\\ud[89ab]\w\w\\ud[c-f]\w\w|(?P<high>\\ud[89ab]\w\w)|(?P<low>\\ud[c-f]\w\w)", re.I
)


class Deadlines(Struct, frozen=True, kw_only=True):
    """Seconds to wait for a provider. Keep-alives and empty events do not extend them.

    `thinking` replaces `first_token` and `silence` while the vendor says that the model is at work
    out of sight. `buffered` is for a whole call with no callback, `total` for a whole stream.
    """

    connect: float = 10.0
    first_token: float = 45.0
    silence: float = 30.0
    thinking: float = 300.0
    buffered: float = 300.0
    total: float = 3600.0


class PartialCall(Struct):
    id: str = ""
    name: str = ""
    pieces: list[str] = []

    def arguments(self) -> dict[str, Any] | None:
        """None unless they are a whole JSON object: a cut-off call is never repaired."""
        try:
            text = "".join(self.pieces).strip() or "null"
            return msgspec.json.decode(text, type=dict[str, Any] | None) or {}
        except msgspec.DecodeError, RecursionError:
            return None


class Reader:
    """Reads one response into an `Answer`. A dialect supplies `decoder`, `event` and `whole`.

    It sets `reason` when the vendor gives one, and `ended` at the vendor's end marker.
    """

    decoder: ClassVar[msgspec.json.Decoder[Any]]

    def __init__(self, answer: Answer, blame: Blame) -> None:
        self.answer = answer
        self.blame = blame
        self.usage = Usage()
        self.calls: list[PartialCall] = []
        self.reason: FinishReason | None = None
        self.ended = False
        self.thinking = False
        self.served_by = ""
        self._unparsed_bytes = 0
        self._out_of_bytes = False
        self._high_surrogate = ""

    def event(self, event: Any) -> None:
        raise NotImplementedError

    def whole(self, data: str) -> None:
        raise NotImplementedError

    def echo(self) -> dict[str, Any]:
        """What the vendor wants back with the results of this answer's tool calls."""
        raise NotImplementedError

    def done_marker(self) -> None:
        """`[DONE]` arrived. Gateways add it even to dialects in which it proves nothing."""

    def read_stream(self, body: Body, deadlines: Deadlines) -> None:
        decode, handle, cancel = self.decoder.decode, self.event, body.watch.cancel
        for record in SSEClient(self._bytes(body, deadlines)).events():
            self._unparsed_bytes = 0
            try:
                event = decode(record.data)
            except msgspec.DecodeError, RecursionError:
                if record.data.strip() == "[DONE]":
                    self.done_marker()
                    break
                event = self._odd_event(record.event, record.data)
            if record.event == "error":
                raise self.blame.reported(self.decode(record.data, Any))
            if event is not None:
                handle(event)
            if cancel.cancelled:
                cancel.check()
            if self.ended:
                break
        if self.reason is None and not self.ended:
            raise self.blame(StreamCut, "ended its stream before the answer was finished")

    def decode(self, data: str, shape: Any) -> Any:
        try:
            try:
                return msgspec.json.decode(data, type=shape)
            except msgspec.DecodeError:  # Forgive a split character, and 12.0 or "12" for 12.
                return msgspec.json.decode(
                    _ESCAPE.sub(self._rejoin, data), type=shape, strict=False
                )
        except (msgspec.DecodeError, RecursionError) as error:
            if self._out_of_bytes:
                raise self.blame(StreamCut, "ended its stream inside an event") from None
            raise self.blame(BadResponse, f"sent something unreadable: {error}") from None

    def tool_calls(self) -> list[ToolCall]:
        """The calls to run, each with an id of its own. An answer that was cut short has none."""
        if self.reason in ("length", "content_filter"):
            return []
        calls: dict[str, ToolCall] = {}
        for call in self.calls:
            arguments = call.arguments()
            if arguments is None or not call.name:
                raise self.blame(BadToolCall, f"sent a cut-off or malformed call to {call.name!r}")
            name = call.id if call.id and call.id not in calls else f"call_{secrets.token_hex(12)}"
            calls[name] = ToolCall(name, call.name, arguments)
        return list(calls.values())

    def _odd_event(self, name: str, data: str) -> Any:
        if name == "error" and not data.startswith("{"):
            raise self.blame.reported(data)
        if not data.strip() or name in ("ping", "keepalive"):
            return None
        return self.decode(data, self.decoder.type)

    def _rejoin(self, escape: re.Match[str]) -> str:
        """Some servers split a character's two JSON escapes between events."""
        if escape["high"]:
            self._high_surrogate = escape["high"]
            return ""
        if escape["low"]:
            return self._high_surrogate + escape["low"] if self._high_surrogate else "\ufffd"
        return escape[0]

    def _bytes(self, body: Body, deadlines: Deadlines) -> Iterator[bytes]:
        """The limits are kept here, since sseclient hides comments and unfinished lines."""
        answer, watch = self.answer, body.watch
        progress, thinking, received, overdue = 0, False, 0, monotonic() + deadlines.total
        while data := body.read():
            received += len(data)
            self._unparsed_bytes += len(data)
            if self._unparsed_bytes > MAX_EVENT_BYTES or received > MAX_STREAM_BYTES:
                limits = f"{MAX_EVENT_BYTES >> 20} MiB an event or {MAX_STREAM_BYTES >> 20} MiB"
                raise self.blame(ResponseTooLarge, f"passed the limit of {limits} a stream")
            yield data
            if monotonic() > overdue:
                raise self.blame(Stalled, f"was still streaming after {deadlines.total:g} s")
            if answer.progress != progress or self.thinking != thinking:
                progress, thinking = answer.progress, self.thinking
                speaking = deadlines.silence if progress else deadlines.first_token
                watch.patience = deadlines.thinking if thinking else speaking
            else:  # The provider had nothing to say all through that rest.
                watch.patience -= min(watch.rested, _LONGEST_CHARGED_REST)
        self._out_of_bytes = True
