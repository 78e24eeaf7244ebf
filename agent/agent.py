"""The agent: starts, resumes and stops turns."""

import hashlib
import json
import math
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import pydantic

from ..providers import Message, OnToken, Params, TokenDelta
from .errors import BadInput, Conflict, NotFound, TooLarge, error_of
from .events import GraphTopology, OnEvent, catch_up
from .reply import Reply
from .run import Approve, Run
from .settings import Settings
from .store import Conversation, Repeated
from .turn import Turn, new_id

MESSAGE_LENGTH = 100_000
STOP_WAIT_SECONDS = 5


class Agent(Settings):
    """A model with instructions, documents and tools. One agent serves many threads at once.

    `ask`, `resume` and `retry` call `on_token` and `on_event` in order, on the caller's thread.
    Without `on_token`, each model call is one buffered request. An exception from a callback stops
    the turn and reaches the caller unchanged. A turn that fails is stored, and its error is raised
    with the stored outcome as `error.reply`.
    """

    def ask(
        self,
        message: str,
        *,
        conversation_id: str | None = None,
        on_token: OnToken | None = None,
        on_event: OnEvent | None = None,
        request_id: str | None = None,
        user: str | None = None,
        approve: Approve | None = None,
    ) -> Reply:
        """Answer a message. `approve` decides gated calls on the spot, in place of a pause."""
        try:
            run = self.start(
                message,
                conversation_id=conversation_id,
                request_id=request_id,
                user=user,
                approve=approve,
            )
        except Repeated as repeated:
            first = self.wait(repeated.turn_id)
            if not (approve and first.pending):
                return self._replay(first, on_token, on_event)
            decisions = {call.id: approve(call) is True for call in first.pending}
            run = self.start_resume(first.turn_id, decisions)
            run.approve = approve
        return run.execute(on_token, on_event)

    def resume(
        self,
        turn_id: str,
        decisions: Mapping[str, bool],
        *,
        on_token: OnToken | None = None,
        on_event: OnEvent | None = None,
    ) -> Reply:
        """Go on with a paused turn. Calls left undecided pause it again."""
        return self.start_resume(turn_id, decisions).execute(on_token, on_event)

    def retry(
        self, turn_id: str, *, on_token: OnToken | None = None, on_event: OnEvent | None = None
    ) -> Reply:
        """Answer a conversation's latest message again, in a new turn that keeps tool results."""
        return self.start_retry(turn_id).execute(on_token, on_event)

    def stop(self, turn_id: str) -> Reply:
        """Stop a turn, in whichever process it runs. A turn that has ended is left as it is."""
        if run := self.records.keeper.runs.get(turn_id):
            run.cancel.cancel()
            if run.thread == threading.get_ident():  # From a callback, waiting would never end.
                return self.reply(turn_id)
        self.records.turns.request_stop(turn_id, self.scrub)
        if self.wait(turn_id, STOP_WAIT_SECONDS).status == "paused":
            self.records.turns.request_stop(turn_id, self.scrub)
        return self.reply(turn_id)

    def reply(self, turn_id: str) -> Reply:
        """A turn as it stands now."""
        return self.present(self.turn(turn_id))

    def wait(self, turn_id: str, seconds: float = math.inf) -> Reply:
        """A turn once it has ended or paused, or as it stands after `seconds`."""
        deadline, pause = time.monotonic() + seconds, 0.002
        while (reply := self.reply(turn_id)).status == "running" and time.monotonic() < deadline:
            time.sleep(pause := min(pause * 2, 0.1))
        return reply

    def conversation(self, conversation_id: str) -> Conversation:
        conversation = self.records.conversations.get(conversation_id)
        turns = reversed(list(self.records.turns.newest_first(conversation_id)))
        conversation.turns = [
            self.reply(turn.reply.turn_id) if turn.reply.status == "running" else self.present(turn)
            for turn in turns
        ]
        return conversation

    def delete(self, conversation_id: str) -> None:
        """Delete a conversation, first stopping its turn if one is running."""
        latest = next(self.records.turns.newest_first(conversation_id), None)
        if latest is None:
            raise NotFound("There is no such conversation.")
        if latest.reply.status == "running":
            self.stop(latest.reply.turn_id)
        self.records.conversations.delete(conversation_id)

    # A server acknowledges a turn before it runs, so each call above is also offered in two halves.

    def start(
        self,
        message: str,
        *,
        conversation_id: str | None = None,
        request_id: str | None = None,
        user: str | None = None,
        owner: str | None = None,
        approve: Approve | None = None,
        history: Sequence[Message] = (),
        instructions: str = "",
        params: Params | None = None,
    ) -> Run:
        """Store a message, or raise `Repeated`. `history` opens a new conversation, unstored."""
        _check_message(message)
        if approve is not None and not callable(approve):
            raise TypeError("approve is a function of the call, such as lambda call: True.")
        owner = owner or (user and f"user:{user}")
        reply = Reply(new_id("turn"), conversation_id or new_id("conv"), message=message)
        turn = Turn(reply, owner, user, instructions)
        # Callers with no name share one space of ids, so theirs count only for the same message.
        scope = [owner] if owner else [message, conversation_id]
        key = request_id and hashlib.sha256(json.dumps([request_id, *scope]).encode()).hexdigest()
        known = None if conversation_id else history
        with self._holding() as hold:
            run = hold(Run(self, turn, history=known, params=params, approve=approve))
            self.records.make_room()
            self.records.turns.begin(
                turn, key or None, is_first=not conversation_id, scrub=self.scrub
            )
        return run

    def start_resume(self, turn_id: str, decisions: Mapping[str, bool]) -> Run:
        if not isinstance(decisions, Mapping) or {*map(type, decisions.values())} != {bool}:
            raise BadInput("Give a decision, true or false, for at least one pending call's id.")

        def adopt(turn: Turn) -> Run:
            statuses = {use.call.id: use.call.status for use in turn.uses}
            if decisions.keys() - statuses.keys():
                raise BadInput("A decision names a call that is not in this turn.")
            if any(statuses[id] != "pending" for id in decisions):
                raise Conflict("A decision names a call that was already decided.")
            return hold(Run(self, turn, decisions=decisions))

        with self._holding() as hold:
            return self.records.turns.reopen(turn_id, adopt)

    def start_retry(self, turn_id: str) -> Run:
        with self._holding() as hold:
            return self.records.turns.begin_again(
                turn_id, lambda turn: hold(Run(self, turn)), self.scrub
            )

    def turn(self, turn_id: str) -> Turn:
        run = self.records.keeper.runs.get(turn_id)
        if run and run.thread and (turn := run.shown()).reply.status == "running":
            return turn
        return self.records.turns.get(turn_id)

    def present(self, turn: Turn) -> Reply:
        reply = turn.view()
        if self.reply_model and reply.data is not None:
            with suppress(pydantic.ValidationError):  # Stored under an earlier model: left as JSON.
                reply.data = self.reply_model.model_validate_json(json.dumps(reply.data))
        return reply

    def topology(self, reply: Reply) -> GraphTopology:
        graph = self.graph
        return GraphTopology(reply.turn_id, reply.conversation_id, graph.nodes, graph.edges)

    @contextmanager
    def _holding(self) -> Iterator[Callable[[Run], Run]]:
        """The keeper must know a run before the store does, or it would take the turn for lost."""
        held: list[Run] = []

        def hold(run: Run) -> Run:
            held.append(run)
            self.records.keeper.runs[run.reply.turn_id] = run
            return run

        try:
            yield hold
        except BaseException:
            for run in held:
                self.records.keeper.release(run)
            raise
        finally:
            self.records.keeper.watch()

    def _replay(self, reply: Reply, on_token: OnToken | None, on_event: OnEvent | None) -> Reply:
        for _, event in catch_up(reply, self.topology(reply), 0):
            callback: Any = on_token if isinstance(event, TokenDelta) else on_event
            if callback:
                callback(event)
        if reply.error:
            raise error_of(reply.error, reply)
        return reply


def _check_message(message: str) -> None:
    if not isinstance(message, str):
        raise BadInput("The message must be text.")
    if not message.strip():
        raise BadInput("The message is empty.")
    if len(message) > MESSAGE_LENGTH:
        raise TooLarge(f"The message is over the limit of {MESSAGE_LENGTH:,} characters.")
    try:
        message.encode()
    except UnicodeEncodeError:
        raise BadInput("The message is not valid Unicode.") from None
