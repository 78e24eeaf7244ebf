"""What an agent refuses or fails with, apart from a provider's errors."""

import traceback

from ..providers import ProviderError
from .reply import Failure, Reply


class AgentError(Exception):
    """`code` names the kind over HTTP, where `status` is the response's."""

    code = "agent_error"
    status = 500
    retryable = False
    reply: Reply | None = None


class BadInput(AgentError, ValueError):
    code, status = "bad_input", 400


class Unauthorized(AgentError):
    code, status = "unauthorized", 401


class Forbidden(AgentError):
    code, status = "forbidden", 403


class NotFound(AgentError, LookupError):
    code, status = "not_found", 404


class Conflict(AgentError):
    code, status = "conflict", 409


class TooLarge(BadInput):
    code, status = "too_large", 413


class TooManyTurns(AgentError):
    code, status, retryable = "too_many_turns", 429, True


class Unavailable(AgentError):
    """The store or the server cannot take the request now."""

    code, status, retryable = "unavailable", 503, True


class TurnFailed(AgentError):
    """A turn began and could not be finished."""

    code, retryable = "turn_failed", True


class Interrupted(TurnFailed):
    code = "interrupted"

    def __init__(self, message: str = "The server stopped before the answer was finished.") -> None:
        super().__init__(message)


def failure_of(error: BaseException) -> Failure:
    """What readers are told. An unforeseen error's own words may hold anything, so they are not."""
    if isinstance(error, AgentError | ProviderError):
        return Failure(error.code, str(error), error.retryable)
    message = f"The answer failed with {type(error).__name__}. The server's log says where."
    return Failure(TurnFailed.code, message, retryable=True)


def error_of(failure: Failure, reply: Reply | None = None) -> AgentError | ProviderError:
    """The exception that a stored or remote failure stands for."""
    kinds: list[type[AgentError | ProviderError]] = [AgentError, ProviderError]
    for kind in kinds:
        if kind.code == failure.code:
            break
        kinds += kind.__subclasses__()
    else:
        kind = TurnFailed
    error = kind(failure.message)
    vars(error).update(code=failure.code, retryable=failure.retryable, reply=reply)
    return error


def where(error: BaseException) -> str:
    """A traceback for the log, without the exception's message, which may quote a conversation."""
    return "".join([*traceback.format_tb(error.__traceback__), type(error).__name__])


def needs_extra(service: str, extra: str = "") -> BadInput:
    extra = extra or service.lower()
    return BadInput(f'{service} needs the `{extra}` extra: pip install ".[{extra}]" in a clone.')
