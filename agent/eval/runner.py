"""Asking and grading, a bounded number of cases at a time."""

import gc
import queue
import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

import msgspec

from ...providers import Provider, ProviderError, TokenDelta
from ...providers.errors import BadKey, ModelNotFound, QuotaExhausted, Unreachable
from ..agent import Agent
from ..errors import AgentError
from ..reply import Reply
from .cases import Case
from .checks import CheckBroke, grade
from .results import Result, Verdict

GIVE_UP_AFTER = 25
_HOPELESS = (BadKey, ModelNotFound, QuotaExhausted, Unreachable)
_UNFINISHED = {
    "length": "Is cut off at the token limit",
    "content_filter": "Is refused or filtered",
}


@dataclass
class Candidate:
    """The agent on one model, under the name that reports show."""

    name: str
    agent: Agent
    judge: Provider | None
    allowed_tools: Collection[str]
    stream: bool
    _hopeless: list[str] = field(default_factory=list)

    def attempt(self, case: Case, fingerprint: str) -> Result:
        question = self.agent.scrub(case.question)
        result = Result(id=case.id, model=self.name, question=question, fingerprint=fingerprint)
        if len(errors := self._hopeless[:]) >= GIVE_UP_AFTER:
            result.error = f"Not run, after {GIVE_UP_AFTER} errors in a row. {errors[-1]}"
            return result
        try:
            reply = self.agent.ask(
                case.question,
                user=case.user,
                on_token=_discard if self.stream else None,
                approve=lambda call: call.name in self.allowed_tools,
            )
            self._note(result, reply)
            result.checks = [*_flaws(reply), *(grade(c, reply, self.judge) for c in case.checks)]
            result.passed = all(verdict.passed for verdict in result.checks)
            self._hopeless.clear()
        except Exception as error:
            if isinstance(partial := getattr(error, "reply", None), Reply):
                self._note(result, partial)
            result.error = self.agent.scrub(_describe(error))
            if isinstance(error, _HOPELESS):
                self._hopeless.append(result.error)
        return _storable(result)

    def stop(self) -> None:
        for run in list(self.agent.records.keeper.runs.values()):
            run.cancel.cancel()

    def _note(self, result: Result, reply: Reply) -> None:
        result.text, result.answered_by = reply.text, reply.model
        result.citations, result.tool_calls = reply.citations, reply.tool_calls
        result.tokens_in, result.tokens_out = reply.tokens_in, reply.tokens_out
        result.cost_usd, result.latency_ms = reply.cost_usd, reply.latency_ms
        result.first_token_ms = reply.first_token_ms if self.stream else None


def _discard(_: TokenDelta) -> None:
    """Any callback makes the turn stream, and the reply has the time of its first token."""


def _flaws(reply: Reply) -> list[Verdict]:
    flaw = _UNFINISHED.get(reply.finish_reason or "", "" if reply.text.strip() else "Is empty")
    return [Verdict("finished", "", False, flaw)] if flaw else []


def _describe(error: Exception) -> str:
    foreseen = isinstance(error, AgentError | ProviderError | CheckBroke) and str(error)
    return foreseen or f"{type(error).__name__}: {error}"


def _storable(result: Result) -> Result:
    """A row that could not be read back would drop out of the counts unseen."""
    try:
        return msgspec.json.decode(msgspec.json.encode(result), type=Result)
    except (ValueError, TypeError, msgspec.MsgspecError) as error:
        return Result(
            id=result.id,
            model=result.model,
            question=result.question,
            error=f"The result cannot be written as JSON: {error}",
            fingerprint=result.fingerprint,
        )


Job = tuple[Candidate, Case, str]


@contextmanager
def short_collections() -> Iterator[None]:
    """A collection that went through all that is loaded would add to every running case's time."""
    gc.freeze()
    try:
        yield
    finally:
        gc.unfreeze()


def run_jobs(
    jobs: Iterator[Job],
    candidates: Sequence[Candidate],
    concurrency: int,
    keep: Callable[[Result], None],
    report: Callable[[], object],
) -> None:
    """Call `keep` for each result as it ends, one at a time, and `report` on the caller's thread.

    Any exception, Ctrl-C included, stops the turns in flight, and nothing is kept after it.
    """
    news: queue.SimpleQueue[BaseException | bool] = queue.SimpleQueue()
    lock, stopping = threading.Lock(), threading.Event()

    def take() -> Job | None:
        with lock:
            return None if stopping.is_set() else next(jobs, None)

    def work() -> None:
        try:
            for candidate, case, fingerprint in iter(take, None):
                result = candidate.attempt(case, fingerprint)
                with lock:
                    if not stopping.is_set():
                        keep(result)
            news.put(True)
        except BaseException as error:
            news.put(error)

    try:
        # Daemons, because a user's check or a judge cannot be interrupted, only left behind.
        for _ in range(concurrency):
            threading.Thread(target=work, name="ontoken-eval", daemon=True).start()
        while concurrency:
            with suppress(queue.Empty):
                if isinstance(ended := news.get(timeout=0.1), BaseException):
                    raise ended
                concurrency -= 1
            report()
    finally:
        with lock:
            stopping.set()
        for candidate in candidates:
            candidate.stop()
