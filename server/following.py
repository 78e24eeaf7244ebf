"""Follows a remote turn through broken connections, with no event lost or doubled."""

from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from typing import Any, get_args

from ..agent import AgentError, Event, Reply
from ..agent.errors import error_of
from ..agent.events import Error, GraphTopology, OnEvent, Paused, TurnCompleted
from ..providers import OnToken, TokenDelta
from .connection import EVENT_STREAM, Connection, Dropped, Patience

Item = TokenDelta | Event
KINDS: dict[str, Any] = {"token_delta": TokenDelta} | {kind.type: kind for kind in get_args(Event)}


class Following:
    """One call's view of a turn. It needs a `turn_id`, or else the `question` that starts it."""

    def __init__(
        self, server: Connection, on_token: OnToken | None, on_event: OnEvent | None
    ) -> None:
        self.turn_id: str | None = None
        self.question: dict[str, Any] | None = None
        self.after = 0
        self.hides_pauses = False
        self.pausing = False
        self.in_callback = False
        self._server, self._on_token, self._on_event = server, on_token, on_event

    def to_end(self) -> Reply:
        """Deliver the events up to the turn's end or pause, and return or raise its outcome."""
        patience, last = self._server.patience(), None
        if not (self.turn_id or self._on_token or self._on_event):
            try:
                return self._server.call_once("POST", "/api/chat", Reply, self.question)
            except Dropped as error:
                patience.wait(error)  # The stream has heartbeats, so it outlasts a proxy's limit.
        with closing(self._events(patience)) as events:
            for last in self._without_past_pauses(events):
                self._deliver(last)
        if isinstance(last, Paused | TurnCompleted):
            return last.reply
        reply = self._server.call("GET", f"/api/turns/{self.turn_id}", Reply)
        if failure := reply.error or (last if isinstance(last, Error) else None):
            raise error_of(failure, reply)
        return reply

    def call_back[T](self, callback: Callable[[Any], T], value: Any) -> T:
        """`in_callback` stays set if it raises, which tells its errors from the server's."""
        self.in_callback = True
        result = callback(value)
        self.in_callback = False
        return result

    def _without_past_pauses(self, events: Iterator[Item]) -> Iterator[Item]:
        """A pause is this call's ending only if nothing follows it."""
        pause: list[Item] = []
        for event in events:
            if isinstance(event, TokenDelta):
                self.pausing, pause = event.finish_reason == "tool_calls", []
            if self.pausing:
                pause.append(event)
            else:
                yield event
        yield from pause

    def _deliver(self, event: Item) -> None:
        callback: Any = self._on_token if isinstance(event, TokenDelta) else self._on_event
        if callback is not None and not (self.pausing and self.hides_pauses):
            self.call_back(callback, event)

    def _events(self, patience: Patience) -> Generator[Item]:
        event = None
        while True:
            try:
                for event in self._connected(patience):
                    yield event
                return
            except AgentError as error:
                if isinstance(event, Paused | TurnCompleted | Error):
                    return
                patience.wait(error)

    def _connected(self, patience: Patience) -> Iterator[Item]:
        """One connection's events. Its end is `Dropped`, unless the server says nothing is left."""
        server, headers = self._server, {"Accept": EVENT_STREAM, "Last-Event-ID": str(self.after)}
        request = ("POST", "/api/chat", self.question)
        if self.turn_id:
            request = ("GET", f"/api/turns/{self.turn_id}/events", None)
        with server.open(*request, headers) as response:
            if response.status_code == 204:
                return
            for record in server.events(response, patience.restore):
                self.after = int(record.id or self.after)
                if kind := KINDS.get(record.event):
                    yield self._decode(kind, record.data)
        raise Dropped(f"The stream from {server.host} ended before the answer did.")

    def _decode(self, kind: Any, data: str) -> Item:
        if kind is Paused or kind is TurnCompleted:
            return kind(self._server.decode(data, Reply))
        event = self._server.decode(data, kind)
        if isinstance(event, GraphTopology):
            self.turn_id = event.turn_id
        return event
