"""The tools node: runs a round's calls side by side, each at most once."""

import contextvars
import inspect
import logging
import queue
import threading
import time
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any

import pydantic
import pydantic_core

from .coroutines import wait_for
from .errors import where
from .prompt import cut
from .reply import CallStatus
from .tools import Caller, describe_problems
from .turn import DECLINED, OUTCOME_UNKNOWN, ToolUse

if TYPE_CHECKING:
    from .run import Run

CALLS_PER_ROUND = 32

logger = logging.getLogger("ontoken")
Outcomes = queue.SimpleQueue[tuple[str, CallStatus, str] | None]


def run_tools(run: Run) -> None:
    """Run what may run. A gated call with no decision stays pending, which pauses the turn."""
    ready = {}
    for index, use in enumerate(run.turn.rounds[-1].uses):
        if use.call.status == "pending" and (work := _prepare(run, use, index)):
            ready[use.call.id] = (use, work)
    if not ready:
        return
    run.cancel.check()
    for use, _ in ready.values():
        use.call.status = "running"
    run.save()  # The claim: from here on, a crash leaves the outcome unknown.
    outcomes: Outcomes = queue.SimpleQueue()
    flying = {id: _Flight(run, use, work, outcomes) for id, (use, work) in ready.items()}
    with run.cancel.interrupting(lambda: outcomes.put(None)):
        while flying:
            _land_next(run, flying, outcomes)
    for use, _ in ready.values():
        if use.call.status == "done":
            use.number = len(run.turn.sources) + 1


def _prepare(run: Run, use: ToolUse, index: int) -> Callable[[], Any] | None:
    call, reply = use.call, run.reply
    tool = run.agent.toolbox.get(call.name)
    if tool is None:
        known = ", ".join(run.agent.toolbox) or "none"
        return use.settle("failed", f"Error: there is no such tool. The tools are: {known}.")
    if index >= CALLS_PER_ROUND:
        return use.settle("failed", f"Not run: at most {CALLS_PER_ROUND} calls run at a time.")
    caller = Caller(run.turn.user, reply.conversation_id, reply.turn_id, call.id)
    try:
        work = tool.bind(call.arguments, caller)
    except pydantic.ValidationError as error:
        return use.settle("failed", f"Error: bad arguments. {describe_problems(error)}")
    approved = run.decisions.get(call.id, None if tool.approval else True)
    if approved is None and run.approve:
        try:
            approved = run.approve(call) is True
        except BaseException as error:
            raise run.transcript.interrupted(error) from None
    if approved is False:
        use.settle("declined", DECLINED)
    return work if approved else None


class _Flight:
    """A call on its own thread. It cannot be interrupted, only left behind."""

    def __init__(self, run: Run, use: ToolUse, work: Callable[[], Any], outcomes: Outcomes) -> None:
        self.use, self._run, self._work = use, run, work
        self.completed = run.narrate("tools", use.call.label, use.call.id)
        self.deadline = time.monotonic() + run.agent.toolbox[use.call.name].timeout
        threading.Thread(
            target=contextvars.copy_context().run,
            args=[lambda: outcomes.put((use.call.id, *self._outcome()))],
            name=f"ontoken-{use.call.name}",
            daemon=True,
        ).start()

    def _call(self) -> str | Awaitable[Any]:
        """Reading the result is part of the call: a generator does all its work then."""
        # A call that was given up while it waited for a thread must not start late.
        value = self._work() if self.use.call.status == "running" else None
        return value if inspect.isawaitable(value) else _as_text(value)

    def _outcome(self) -> tuple[CallStatus, str]:
        offload = self._run.agent.offload_tools
        try:
            if inspect.isawaitable(result := offload(self._call)):
                value = wait_for(result, offload)
                result = offload(lambda: _as_text(value))
            return "done", result
        except BaseException as error:
            name, turn_id = self.use.call.name, self._run.reply.turn_id
            logger.warning("Turn %s: the tool %s raised:\n%s", turn_id, name, where(error))
            return "failed", _as_text(f"Error: {type(error).__name__}: {error}")


def _land_next(run: Run, flying: dict[str, _Flight], outcomes: Outcomes) -> None:
    first_due = min(flying.values(), key=lambda flight: flight.deadline)
    try:
        outcome = outcomes.get(timeout=max(first_due.deadline - time.monotonic(), 0))
    except queue.Empty:
        outcome = (first_due.use.call.id, "unknown", OUTCOME_UNKNOWN)
    if outcome is None:
        return run.cancel.check()
    call_id, status, result = outcome
    if flight := flying.pop(call_id, None):
        flight.use.settle(status, cut(result, run.agent.max_result_bytes))
        run.save()
        flight.completed()
    return None


def _as_text(value: Any) -> str:
    if not isinstance(value, str):
        value = pydantic_core.to_json(value, fallback=str, bytes_mode="base64").decode()
    return value.encode(errors="replace").decode()
