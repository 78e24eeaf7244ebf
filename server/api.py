"""The JSON and SSE routes under /api."""

import pydantic
from flask import Blueprint, Response, request

from ..agent import BadInput, Reply
from ..agent.errors import error_of
from .chat import Chat
from .responses import json_response, read_body
from .sse import event_stream

LIST_LIMIT = 200


class _Strict(pydantic.BaseModel, extra="forbid", strict=True):
    pass


class Submission(_Strict):
    message: str
    conversation_id: str | None = None
    request_id: str | None = pydantic.Field(None, max_length=200)


class Decisions(_Strict):
    decisions: dict[str, bool]


class Renaming(_Strict):
    title: str


def whole_number(name: str, text: str | None, default: int = 0) -> int:
    if not text:
        return default
    if not (text.isascii() and text.isdigit() and len(text) < 16):
        raise BadInput(f"{name} must be a whole number.")
    return int(text)


def _accepted(reply: Reply) -> Response:
    return json_response({"turn_id": reply.turn_id, "conversation_id": reply.conversation_id}, 202)


def api_routes(chat: Chat) -> Blueprint:
    api = Blueprint("api", __name__, url_prefix="/api")
    _add_turns(api, chat)
    _add_conversations(api, chat)
    return api


def _add_turns(api: Blueprint, chat: Chat) -> None:
    @api.post("/chat")
    def ask() -> Response:
        body = read_body(Submission)
        question = (body.message, body.conversation_id, body.request_id)
        if "text/event-stream" in request.environ.get("HTTP_ACCEPT", ""):
            return event_stream(chat.events(chat.submit(*question).turn_id))
        reply = chat.answer(*question)
        if reply.error:
            raise error_of(reply.error, reply)
        return json_response(reply)

    @api.post("/turns")
    def submit() -> Response:
        body = read_body(Submission)
        return _accepted(chat.submit(body.message, body.conversation_id, body.request_id))

    @api.get("/turns/<turn_id>")
    def turn(turn_id: str) -> Response:
        return json_response(chat.reply(turn_id))

    @api.get("/turns/<turn_id>/events")
    def events(turn_id: str) -> Response:
        reply = chat.reply(turn_id)
        last_seen = request.headers.get("Last-Event-ID") or request.args.get("after")
        after = whole_number("Last-Event-ID", last_seen)
        if reply.status != "running" and after >= reply.last_event_id:
            return Response(status=204, headers={"Cache-Control": "no-store"})
        return event_stream(chat.events(turn_id, after))

    @api.post("/turns/<turn_id>/stop")
    def stop(turn_id: str) -> Response:
        return json_response(chat.stop(turn_id))

    @api.post("/turns/<turn_id>/resume")
    def resume(turn_id: str) -> Response:
        chat.reply(turn_id)  # A stranger gets 404, whatever the body.
        return _accepted(chat.resume(turn_id, read_body(Decisions).decisions))

    @api.post("/turns/<turn_id>/retry")
    def retry(turn_id: str) -> Response:
        return _accepted(chat.retry(turn_id))


def _add_conversations(api: Blueprint, chat: Chat) -> None:
    @api.get("/conversations")
    def conversations() -> Response:
        limit = min(whole_number("limit", request.args.get("limit"), 50), LIST_LIMIT)
        offset = whole_number("offset", request.args.get("offset"))
        found = chat.conversations(request.args.get("q", ""), limit, offset)
        return json_response({"conversations": found})

    @api.get("/conversations/<conversation_id>")
    def conversation(conversation_id: str) -> Response:
        return json_response(chat.conversation(conversation_id))

    @api.patch("/conversations/<conversation_id>")
    def rename(conversation_id: str) -> Response:
        chat.check_conversation(conversation_id)  # A stranger gets 404, whatever the body.
        chat.rename(conversation_id, read_body(Renaming).title)
        return Response(status=204)

    @api.delete("/conversations/<conversation_id>")
    def delete(conversation_id: str) -> Response:
        chat.delete(conversation_id)
        return Response(status=204)
