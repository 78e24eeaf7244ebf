"""A remote agent, with the calls of a local one."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Self

from ..agent import AgentError, Conflict, Conversation, NotFound, Reply
from ..agent.events import OnEvent
from ..agent.run import Approve
from ..agent.turn import new_id
from ..providers import OnToken, ProviderError
from .connection import Connection
from .following import Following


class Client:
    """The agent served at `url`. One client serves many threads at once.

    A connection that breaks, or is silent for `timeout` seconds, is made again unseen, for up to
    `reconnect_seconds`. Ctrl-C or an exception from a callback stops the turn on the server.
    """

    def __init__(
        self,
        url: str,
        *,
        api_key: str | None = None,
        timeout: float = 30,
        reconnect_seconds: float = 30,
    ) -> None:
        self._server = Connection(url, api_key, timeout, reconnect_seconds)

    def ask(
        self,
        message: str,
        *,
        conversation_id: str | None = None,
        on_token: OnToken | None = None,
        on_event: OnEvent | None = None,
        request_id: str | None = None,
        approve: Approve | None = None,
    ) -> Reply:
        """Answer a message. `approve` decides gated calls on the spot, in place of a pause."""
        turn = Following(self._server, on_token, on_event)
        turn.hides_pauses = approve is not None
        turn.question = {
            "message": message,
            "conversation_id": conversation_id,
            "request_id": request_id or new_id("req"),  # With one, it is safe to send again.
        }

        def find() -> Reply:
            return self._server.call_once("POST", "/api/turns", Reply, turn.question)

        with self._stopping(turn, find):
            reply = turn.to_end()
            while approve and reply.status == "paused":
                turn.turn_id = reply.turn_id
                decisions = {
                    call.id: turn.call_back(approve, call) is True for call in reply.pending
                }
                reply = self._resume(turn, reply, decisions)
            return reply

    def resume(
        self,
        turn_id: str,
        decisions: Mapping[str, bool],
        *,
        on_token: OnToken | None = None,
        on_event: OnEvent | None = None,
    ) -> Reply:
        """Go on with a paused turn. Calls left undecided pause it again."""
        paused, turn = self.reply(turn_id), Following(self._server, on_token, on_event)
        decisions = dict(decisions or {})  # A mistake here must not stop the turn.
        with self._stopping(turn, lambda: paused):
            return self._resume(turn, paused, decisions)

    def retry(
        self, turn_id: str, *, on_token: OnToken | None = None, on_event: OnEvent | None = None
    ) -> Reply:
        """Answer a conversation's latest message again, in a new turn that keeps tool results."""
        old, turn = self.reply(turn_id), Following(self._server, on_token, on_event)

        def successor() -> Reply | None:
            turns = self.conversation(old.conversation_id).turns
            is_replaced = all(each.turn_id != turn_id for each in turns)
            return turns[-1] if is_replaced and turns[-1].message == old.message else None

        with self._stopping(turn, successor):
            path = _path("turn", turn_id, "/retry")
            turn.turn_id = self._server.call("POST", path, Reply, None, successor).turn_id
            return turn.to_end()

    def stop(self, turn_id: str) -> Reply:
        """Stop a turn. One that has ended is left as it is."""
        return self._server.call("POST", _path("turn", turn_id, "/stop"), Reply)

    def reply(self, turn_id: str) -> Reply:
        """A turn as it stands now."""
        return self._server.call("GET", _path("turn", turn_id), Reply)

    def conversation(self, conversation_id: str) -> Conversation:
        return self._server.call("GET", _path("conversation", conversation_id), Conversation)

    def delete(self, conversation_id: str) -> None:
        """Delete a conversation, first stopping its turn if one is running."""
        path = _path("conversation", conversation_id)
        self._server.call("DELETE", path, object, None, already_done=lambda: True)

    def close(self) -> None:
        self._server.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _resume(self, turn: Following, paused: Reply, decisions: Mapping[str, bool]) -> Reply:
        def moved_on() -> Reply | None:
            now = self.reply(paused.turn_id)
            has_moved = now.status == "running" or now.last_event_id > paused.last_event_id
            return now if has_moved else None

        turn.turn_id, turn.after = paused.turn_id, paused.last_event_id
        path = _path("turn", paused.turn_id, "/resume")
        try:
            self._server.call("POST", path, Reply, {"decisions": decisions}, moved_on)
        except Conflict:
            if not turn.hides_pauses:  # Else it was stopped or decided while `approve` ran.
                raise
        return turn.to_end()

    @contextmanager
    def _stopping(self, turn: Following, find: Callable[[], Reply | None]) -> Iterator[None]:
        """Stop the turn if the caller breaks off. `find` names it if the server has not yet."""
        try:
            yield
        except BaseException as error:
            is_callers = turn.in_callback or not isinstance(error, AgentError | ProviderError)
            if is_callers and (turn.hides_pauses or not turn.pausing):
                with suppress(AgentError):
                    if turn_id := turn.turn_id or getattr(find(), "turn_id", None):
                        self._server.call_once("POST", _path("turn", turn_id, "/stop"), Reply)
            raise


def _path(what: str, id: str, action: str = "") -> str:
    if not (isinstance(id, str) and re.fullmatch(r"[\w-]{1,200}", id, re.ASCII)):
        raise NotFound(f"There is no such {what}.")
    return f"/api/{what}s/{id}{action}"
