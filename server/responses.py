"""JSON in and out, and errors in their one shape."""

import logging
from typing import Any

import pydantic
from flask import Response, request
from werkzeug.exceptions import HTTPException, RequestEntityTooLarge

from ..agent import AgentError, BadInput, TooLarge
from ..agent.errors import failure_of, where
from ..agent.reply import Failure
from ..agent.tools import describe_problems
from ..providers import ProviderError
from .wire import to_json

BODY_BYTES = 2**20
TOO_LARGE = "The request's body is over the limit of 1 MiB."

logger = logging.getLogger("ontoken")


def json_response(value: Any, status: int = 200) -> Response:
    return Response(to_json(value), status, {"Cache-Control": "no-store"}, "application/json")


def read_body[Body: pydantic.BaseModel](shape: type[Body]) -> Body:
    request.max_content_length = BODY_BYTES + 1  # A body of no stated length is cut, not refused.
    if len(body := request.get_data(cache=False)) > BODY_BYTES:
        raise TooLarge(TOO_LARGE)
    try:
        return shape.model_validate_json(body.removeprefix(b"\xef\xbb\xbf"))
    except pydantic.ValidationError as error:
        raise BadInput(f"Bad request body: {describe_problems(error)}.") from None


def _explain(error: Exception) -> tuple[Failure, int]:
    """What to tell the caller of any exception, and with which status."""
    if isinstance(error, RequestEntityTooLarge):
        error = TooLarge(TOO_LARGE)
    if isinstance(error, HTTPException):
        code = error.name.lower().replace(" ", "_")
        return Failure(code, error.description or error.name, False), error.code or 500
    if isinstance(error, AgentError):
        return failure_of(error), error.status
    if isinstance(error, ProviderError):
        return failure_of(error), 502
    logger.error("%s %s failed:\n%s", request.method, request.endpoint, where(error))
    return Failure("internal_error", "The server failed. Its log says where.", True), 500


def error_response(error: Exception) -> Response:
    failure, status = _explain(error)
    body: dict[str, Any] = {"error": failure}
    if reply := getattr(error, "reply", None):
        body |= {"turn_id": reply.turn_id, "conversation_id": reply.conversation_id}
    response = json_response(body, status)
    if status in (429, 503):
        response.headers["Retry-After"] = "1"
    if status == 401:
        response.headers["WWW-Authenticate"] = "Bearer"
    if methods := getattr(error, "valid_methods", None):
        response.allow.update(methods)
    return response
