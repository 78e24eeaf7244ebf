"""The agent as a model for any OpenAI client."""

import queue
import re
import time
from collections.abc import Iterator
from functools import partial
from typing import Any

from flask import Blueprint, Response, request

from ..agent import Interrupted, NotFound, Reply
from ..agent.errors import error_of, failure_of
from ..agent.events import Error, Event, NodeStarted, TurnCompleted
from ..agent.reply import Failure
from ..agent.run import Run
from ..providers import TokenDelta
from .chat import Chat
from .disconnect import stop_on_disconnect
from .openai_request import ChatRequest
from .responses import error_response, json_response, read_body
from .sse import event_stream
from .wire import HEARTBEAT, to_json

HEADERS_WAIT_HEARTBEATS = 5
STOPPED = Failure("stopped", "The turn was stopped before the answer was finished.", False)
RESTARTED = Failure(
    "answer_restarted",
    "The answer had to start again, and a stream cannot take text back. "
    "Discard what came and send the request again.",
    True,
)
ERROR_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}


def openai_routes(chat: Chat) -> Blueprint:
    routes = Blueprint("openai", __name__, url_prefix="/v1")
    routes.register_error_handler(Exception, _refusal)
    name = "-".join(re.findall(r"\w+", chat.agent.name.lower())) or "assistant"
    model = {"id": name, "object": "model", "created": int(time.time()), "owned_by": "ontoken"}

    @routes.post("/chat/completions")
    def completions() -> Response:
        return _complete(chat, read_body(ChatRequest), name)

    @routes.get("/models")
    def models() -> Response:
        return json_response({"object": "list", "data": [model]})

    @routes.route("/<path:path>", methods=["GET", "POST", "DELETE"])
    def other(path: str) -> Response:
        if (request.method, path) == ("GET", f"models/{name}"):
            return json_response(model)
        raise NotFound(f"Only POST /v1/chat/completions is served, and one model, {name}.")

    return routes


def _complete(chat: Chat, body: ChatRequest, model: str) -> Response:
    read = partial(body.details, chat.agent.params)
    # Earlier answers are parsed as Markdown, which would hold up every stream on gevent's loop.
    has_answers = any(message.role == "assistant" for message in body.messages)
    begin = chat.starter(**(chat.offload(read) if has_answers else read()), approve=lambda _: False)

    def start() -> Run:
        stop_on_disconnect(run := begin(), request.environ)
        return run

    if body.stream:
        chunks = _Chunks(model, bool(body.stream_options and body.stream_options.include_usage))
        chat.runner.stream(lambda: chunks.of(start()), chat.account, chunks)
        return event_stream(chunks.opened(chat.options.heartbeat_seconds))
    reply = chat.runner.answer(start, chat.account)
    if reply.status != "completed":
        raise error_of(reply.error or STOPPED, reply)
    message = {"role": "assistant", "content": reply.text, "refusal": None}
    answer = _head(reply, "chat.completion", model) | _choices(reply.finish_reason, message=message)
    return json_response(answer | _usage(reply) | _extras(reply))


class _Chunks:
    """A `Writer` that turns a run's events into chunks, and the stream that sends them."""

    run: Run

    def __init__(self, model: str, with_usage: bool) -> None:
        self._model, self._with_usage = model, with_usage
        self._ready: queue.SimpleQueue[bytes | Failure | None] = queue.SimpleQueue()
        self._sent: list[str] = []
        self._broken = False

    def of(self, run: Run) -> Run:
        self.run, self._head = run, _head(run.reply, "chat.completion.chunk", self._model)
        return run

    def append(self, event: TokenDelta | Event) -> None:
        match event:
            case _ if self._broken:
                pass
            case TokenDelta(reset=True):
                self._catch_up(event.delta)
            case TokenDelta():
                self._say(event.delta)
            case NodeStarted(node="tools"):
                self._ready.put(HEARTBEAT)  # A tool may be slow, so the headers go out now.
            case TurnCompleted(reply=reply) if reply.status == "completed":
                self._finish(reply)
            case TurnCompleted():
                self._ready.put(STOPPED)
            case Error():
                self._ready.put(event)

    def close(self, final: bool) -> None:
        self._ready.put(failure_of(Interrupted()))  # Read only if the run had no other ending.

    def opened(self, heartbeat: float) -> Iterator[bytes]:
        """Waits for the first word, so that a failure before it can have an HTTP status."""
        first = self._next(heartbeat * HEADERS_WAIT_HEARTBEATS)
        if isinstance(first, Failure):
            raise error_of(first, self.run.turn.view())
        return self._stream(first, heartbeat)

    def _stream(self, item: bytes | Failure | None, heartbeat: float) -> Iterator[bytes]:
        try:
            batch = [self._chunk(_choices(None, delta={"role": "assistant", "content": ""}))]
            while isinstance(item, bytes):
                batch.append(item)
                if self._ready.empty():
                    yield b"".join(batch)
                    batch = []
                item = self._next(heartbeat)
            if item:
                batch.append(b"data: %b\n\n" % to_json(_error(item.code, item.message, 500)))
            yield b"".join(batch)
        finally:
            self.run.cancel.cancel()

    def _next(self, seconds: float) -> bytes | Failure | None:
        try:
            return self._ready.get(timeout=seconds)
        except queue.Empty:
            return HEARTBEAT

    def _say(self, text: str) -> None:
        if text:
            self._sent.append(text)
            self._ready.put(self._chunk(_choices(None, delta={"content": text})))

    def _catch_up(self, text: str) -> None:
        if text.startswith(sent := "".join(self._sent)):
            return self._say(text[len(sent) :])
        self._broken = True
        self._ready.put(RESTARTED)
        return self.run.cancel.cancel()

    def _finish(self, reply: Reply) -> None:
        last = self._chunk(_choices(reply.finish_reason, delta={}) | _extras(reply))
        if self._with_usage:
            last += self._chunk({"choices": []} | _usage(reply))
        self._ready.put(last + b"data: [DONE]\n\n")
        self._ready.put(None)

    def _chunk(self, fields: dict[str, Any]) -> bytes:
        return b"data: %b\n\n" % to_json(self._head | fields)


def _head(reply: Reply, kind: str, model: str) -> dict[str, Any]:
    id = f"chatcmpl-{reply.turn_id}"
    return {"id": id, "object": kind, "created": int(time.time()), "model": model}


def _choices(finish_reason: str | None, **content: Any) -> dict[str, Any]:
    return {"choices": [{"index": 0, **content, "finish_reason": finish_reason}]}


def _usage(reply: Reply) -> dict[str, Any]:
    if reply.tokens_in is None or reply.tokens_out is None:
        return {"usage": None}
    counts = {"prompt_tokens": reply.tokens_in, "completion_tokens": reply.tokens_out}
    return {"usage": counts | {"total_tokens": reply.tokens_in + reply.tokens_out}}


def _extras(reply: Reply) -> dict[str, Any]:
    names = ("turn_id", "citations", "follow_ups", "cost_usd")
    return {"ontoken": {name: getattr(reply, name) for name in names}}


def _error(code: str, message: str, status: int, param: str | None = None) -> dict[str, Any]:
    kind = "server_error" if status >= 500 else ERROR_TYPES.get(status, "invalid_request_error")
    return {"error": {"message": message, "type": kind, "param": param, "code": code}}


def _refusal(error: Exception) -> Response:
    response = error_response(error)
    ours: Any = response.get_json()
    code, message, retryable = (ours["error"][key] for key in ("code", "message", "retryable"))
    response.data = to_json(_error(code, message, response.status_code, vars(error).get("param")))
    reply = vars(error).get("reply")
    if not retryable or (reply and reply.tool_calls):
        # OpenAI's clients resend after any 5xx unless told not to, which would run tools again.
        response.headers["X-Should-Retry"] = "false"
    return response
