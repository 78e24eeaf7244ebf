"""Several providers as one, which survives the failure of any of them at any point."""

import logging
from collections.abc import Sequence
from time import monotonic
from typing import Any

from msgspec.structs import replace

from .cancel import Cancel, Cancelled
from .errors import (
    AllFailed,
    BadRequest,
    BadResponse,
    BadSetting,
    BadToolCall,
    ContextOverflow,
    ProviderError,
    ResponseTooLarge,
    from_foreign,
)
from .hedge import Outpaced, Race
from .names import resolve
from .relay import Relay
from .retry import ATTEMPTS, backoff
from .types import Completion, Message, OnToken, Params, Provider

log = logging.getLogger(__name__)

# These say something about one request, and nothing about the provider's health.
_BLAMELESS = (BadRequest, BadToolCall, ResponseTooLarge, Outpaced)


class _Member:
    """A provider and its health. Threads may race over the counts; a rest is only advice."""

    def __init__(self, provider: Provider, rest_after: int, rest_for: float) -> None:
        self.model = str(getattr(provider, "model", "") or type(provider).__name__)
        self.failures = 0
        self._provider = provider
        self._rest_after = rest_after
        self._rest_for = rest_for
        self._rest_ends = 0.0

    def resting(self) -> bool:
        return self.failures >= self._rest_after and monotonic() < self._rest_ends

    def failed(self) -> None:
        self.failures += 1
        self._rest_ends = monotonic() + self._rest_for

    def complete(
        self, messages: Sequence[Message], params: Params, on_token: OnToken | None = None
    ) -> Completion:
        if self.failures >= self._rest_after:  # One call probes it while the others stay away.
            self._rest_ends = monotonic() + self._rest_for
        completion = self._provider.complete(messages, params, on_token)
        if not isinstance(completion, Completion):
            raise BadResponse(f"{self.model} returned something other than a Completion.")
        return completion


class Fallback:
    """Tries providers in order until one gives a whole answer.

    If one fails after it has spoken, the next starts afresh and its first delta is a `reset`. With
    `hedge_after`, the next also starts when a streamed call has had no token for that many seconds.
    A provider that fails `rest_after` times in a row goes last for `rest_for` seconds.
    """

    def __init__(
        self,
        *providers: str | Provider,
        hedge_after: float | None = None,
        rest_after: int = 3,
        rest_for: float = 30.0,
    ) -> None:
        if not providers:
            raise BadSetting("Fallback needs at least one provider.")
        if hedge_after is not None and not 0 <= hedge_after <= 3600:
            raise BadSetting("hedge_after is a number of seconds from 0 to 3600.")
        resolved = [resolve(provider) for provider in providers]
        if len(resolved) == 1 and isinstance(providers[0], str) and type(resolved[0]) is Fallback:
            resolved = resolved[0].providers
        self.providers: list[Provider] = resolved
        self.hedge_after = hedge_after
        self._members = [_Member(provider, rest_after, rest_for) for provider in resolved]
        self.model = ", ".join(member.model for member in self._members)

    def __repr__(self) -> str:
        return f"Fallback({self.model})"

    def complete(
        self, messages: Sequence[Message], params: Params, on_token: OnToken | None = None
    ) -> Completion:
        call = _Call(messages, params, on_token)
        waiting = sorted(self._members, key=_Member.resting)
        for rounds_made in range(params.attempts or ATTEMPTS):
            if rounds_made:
                waiting = call.after_backoff()
            if self.hedge_after is not None and on_token is not None:
                won = call.race(waiting, self.hedge_after)
            else:
                won = call.in_turn(waiting)
            if won is not None:
                return call.finish(*won)
        raise call.failure()


class _Call:
    """One call's attempts. Each provider gets one try a round, so nobody waits on a backoff."""

    def __init__(
        self, messages: Sequence[Message], params: Params, on_token: OnToken | None
    ) -> None:
        self._messages = messages
        self._params = replace(params, attempts=1)
        self._cancel = params.cancel or Cancel()
        self._relay = Relay(on_token)
        self._streamed = on_token is not None
        self._abandoned: list[tuple[_Member, ProviderError]] = []
        self._ready_at: dict[_Member, float] = {}

    def in_turn(self, waiting: list[_Member]) -> tuple[_Member, Completion] | None:
        on_token = self._relay if self._streamed else None
        for member in waiting:
            self._cancel.check()
            try:
                return member, member.complete(self._messages, self._params, on_token)
            except Exception as error:
                failure = error
            self._abandon(member, failure)
        return None

    def race(self, waiting: list[_Member], after: float) -> tuple[_Member, Completion] | None:
        self._cancel.check()
        return Race(waiting, after, self._relay, self._abandon).run(self._messages, self._params)

    def after_backoff(self) -> list[_Member]:
        """Wait for the first provider that is worth asking again; return all that then are."""
        if not self._ready_at:
            return []
        first = min(self._ready_at.values())
        self._cancel.sleep(max(first - monotonic(), 0))
        now = max(monotonic(), first)
        latest = dict(self._abandoned)
        ready = [m for m, at in self._ready_at.items() if at <= now or not latest[m].retry_after]
        for member in ready:
            del self._ready_at[member]
        return ready

    def finish(self, winner: _Member, completion: Completion) -> Completion:
        self._check_caller()
        winner.failures = 0
        metadata = dict(completion.metadata)
        if self._abandoned:
            errors = [error for _, error in self._abandoned]
            listed = [_entry(member, error) for member, error in self._abandoned]
            metadata["abandoned"] = listed + metadata.get("abandoned", [])
            metadata["cost_usd"] = _plus(metadata.get("cost_usd"), errors, "cost_usd")
            completion = replace(
                completion,
                tokens_in=_plus(completion.tokens_in, errors, "tokens_in"),
                tokens_out=_plus(completion.tokens_out, errors, "tokens_out"),
            )
        metadata.setdefault("cost_usd", None)
        model = completion.model or winner.model
        return self._relay.finish(replace(completion, model=model, metadata=metadata))

    def failure(self) -> ProviderError:
        errors = [error for _, error in self._abandoned]
        causes = dict.fromkeys(
            str(error) if member.model in str(error) else f"{member.model}: {error}"
            for member, error in self._abandoned
            if not isinstance(error, Outpaced)
        )
        listed = " ".join(f"({number}) {cause}" for number, cause in enumerate(causes, 1))
        failure: ProviderError = AllFailed(f"Every provider failed. {listed}", errors)
        if overflows := [error for error in errors if isinstance(error, ContextOverflow)]:
            limits = [error.limit for error in overflows if error.limit]
            failure = ContextOverflow(str(failure), max(limits, default=None))
        for count in ("tokens_in", "tokens_out", "cost_usd"):
            setattr(failure, count, _plus(0, errors, count) or None)
        if self._ready_at:  # So that a `Fallback` around this one asks again.
            failure.retry_after = max(min(self._ready_at.values()) - monotonic(), 0)
        return failure

    def _check_caller(self) -> None:
        if self._relay.interruption is not None:
            raise self._relay.interruption
        self._cancel.check()

    def _abandon(self, member: _Member, error: BaseException) -> None:
        self._check_caller()
        if isinstance(error, Cancelled) or not isinstance(error, Exception):
            raise error
        if not isinstance(error, ProviderError):
            error = from_foreign(member.model, error)
        earlier = sum(other is member for other, _ in self._abandoned)
        self._abandoned.append((member, error))
        if isinstance(error, Outpaced):
            return
        self._relay.abandon()
        log.info("Gave up on %s: %s", member.model, error.code)
        if not isinstance(error, _BLAMELESS) and not earlier:
            member.failed()
        if (pause := backoff(error, earlier + 1)) is not None:
            self._ready_at[member] = monotonic() + pause


def _entry(member: _Member, error: ProviderError) -> dict[str, Any]:
    counts = {name: getattr(error, name) for name in ("tokens_in", "tokens_out", "cost_usd")}
    return {"model": member.model, "code": error.code, "message": str(error), **counts}


def _plus(total: Any, errors: list[ProviderError], count: str) -> Any:
    """Add what failed attempts reported. An unknown total stays unknown."""
    return None if total is None else total + sum(getattr(error, count) or 0 for error in errors)
