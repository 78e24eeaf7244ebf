"""One run of a turn: from a message or a decision to the next pause or the end."""

import logging
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from msgspec.structs import replace

from ..providers import Cancel, Cancelled, Message, OnToken, Params, ProviderError
from .errors import AgentError, Unavailable, failure_of, where
from .events import ENDING_LENGTH, NodeCompleted, NodeStarted, OnEvent, ending
from .prompt import Exchange, exchanges_in
from .reply import Call, Reply, Step
from .transcript import Transcript
from .turn import Turn, scrubbed_turn

if TYPE_CHECKING:
    from .agent import Agent

Approve = Callable[[Call], bool]
SAVE_PATIENCE_SECONDS = 20

logger = logging.getLogger("ontoken")


class Run:
    """A turn that is stored and claimed by this process. Call `execute` once."""

    def __init__(
        self,
        agent: Agent,
        turn: Turn,
        *,
        history: Sequence[Message] | None = None,
        params: Params | None = None,
        approve: Approve | None = None,
        decisions: Mapping[str, bool] | None = None,
    ) -> None:
        self.agent, self.turn, self.reply = agent, turn, turn.reply
        self.transcript = Transcript(turn.reply)
        self.cancel = Cancel()
        self.params = replace(params or agent.params, cancel=self.cancel, tools=agent.tool_specs)
        self.approve, self.decisions = approve, decisions or {}
        self.history: list[Exchange] | None = None
        """Newest first. None until it is read from the store."""
        if history is not None:
            self.history = exchanges_in(history)[::-1]
        self.query = turn.reply.message
        self.window = agent.context_tokens
        self.answered = False
        self.thread: int | None = None
        self._abort: AgentError | None = None

    def execute(
        self,
        on_token: OnToken | None = None,
        on_event: OnEvent | None = None,
        before_read: Callable[[], object] | None = None,
    ) -> Reply:
        """Run the graph, store the outcome however it ends, and only then announce it."""
        self.thread = threading.get_ident()
        self.transcript.connect(on_token, on_event)
        if before_read:
            self.params = replace(self.params, before_read=before_read)
        try:
            error = self._commit(self._walk())
        finally:
            self.agent.records.keeper.release(self)
        reply = self.agent.present(self.shown())
        if not self.transcript.interruption:
            with suppress(Cancelled):
                for event in ending(reply):
                    self.transcript.tell(event)
        if self.transcript.interruption:
            raise self.transcript.interruption
        if error:
            vars(error)["reply"] = reply
            raise error
        return reply

    def abort(self, error: AgentError) -> None:
        """End the turn as failed, where Stop would end it as stopped."""
        self._abort = error
        self.cancel.cancel()

    def shown(self) -> Turn:
        """The turn so far, as it may be shown and stored."""
        turn = self.turn
        if self.reply.status == "running":
            turn = replace(turn, reply=self._up_to_date(replace(self.reply)))
        return scrubbed_turn(turn, self.agent.scrub) if self.agent.redactions else turn

    def save(self) -> None:
        self.agent.records.turns.save(self.shown())

    def narrate(self, node: str, label: str, call_id: str | None = None) -> Callable[[], None]:
        """Announce a step, and return the function that announces its end."""
        self.transcript.tell(NodeStarted(node, label, call_id))
        began = time.perf_counter()

        def completed() -> None:
            elapsed_ms = round((time.perf_counter() - began) * 1000, 1)
            self.reply.steps.append(Step(node, label, elapsed_ms, call_id))
            self.transcript.tell(NodeCompleted(node, label, elapsed_ms, call_id))

        return completed

    def _walk(self) -> Exception | None:
        """Go through the graph and close the turn. Returns what it failed with."""
        reply, status, failed = self.reply, "stopped", None
        try:
            if not self.decisions:
                self.transcript.tell(self.agent.topology(reply))
            if self.decisions or reply.text:
                self.transcript.reset(reply.text, reply.reasoning, reply.model)
            self.agent.graph.walk(self)
            status = "paused" if self.turn.has_pending_calls else "completed"
            if status == "paused":
                self.cancel.check()
        except Cancelled:
            status, failed = "stopped", self._abort
        except Exception as error:
            failed = error
        except BaseException as error:
            self.transcript.interruption = error
        self._up_to_date(reply)
        reply.latency_ms = self.transcript.elapsed_ms()
        if failed:
            self._fail(failed)
        else:
            self.turn.end(status)
        return failed

    def _up_to_date(self, reply: Reply) -> Reply:
        reply.text, reply.last_event_id = self.transcript.snapshot()
        reply.reasoning = self.transcript.reasoning
        reply.first_token_ms = self.transcript.first_token_ms
        return reply

    def _fail(self, error: Exception) -> None:
        failure = failure_of(error)
        if not isinstance(error, AgentError | ProviderError):
            logger.error("Turn %s failed:\n%s", self.reply.turn_id, where(error))
        self.turn.end("failed", replace(failure, message=self.agent.scrub(failure.message)))

    def _commit(self, error: Exception | None) -> Exception | None:
        """Store the outcome, sitting out a short outage. An unstored answer is a failed one."""
        deadline = time.monotonic() + SAVE_PATIENCE_SECONDS
        while True:
            try:
                self.save()
                return error
            except AgentError as refusal:
                if not isinstance(refusal, Unavailable) or time.monotonic() > deadline:
                    self.reply.last_event_id -= ENDING_LENGTH
                    self._fail(refusal)
                    return refusal
            time.sleep(0.25)
