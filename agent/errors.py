"""What an agent refuses or fails with, apart from a provider's errors."""


class AgentError(Exception):
    """`code` names the kind over HTTP, where `status` is the response's."""

    code = "agent_error"
    status = 500
    retryable = False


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
