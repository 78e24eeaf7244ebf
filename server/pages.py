"""The HTML pages, and the form posts that stand in for the API when JavaScript is off."""

import hashlib
import io
import re
from typing import Any

from flask import Blueprint, Response, after_this_request, redirect, request, send_file, url_for
from werkzeug.wrappers import Response as AnyResponse

from ..agent import AgentError, NotFound, Reply, Unauthorized
from ..providers import Quote
from . import assets
from .api import whole_number
from .chat import Chat
from .rendering import as_markdown, templates
from .responses import BODY_BYTES, error_response

LISTED = 50
FORM_WAIT_SECONDS = 3
HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'self'"
    ),
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-DNS-Prefetch-Control": "off",
}


def page_routes(chat: Chat) -> Blueprint:
    pages = Blueprint("pages", __name__)
    pages.add_url_rule(f"/static/{assets.version()}/<path:name>", view_func=assets.static)

    @pages.before_request
    def allow_long_forms() -> None:
        request.max_form_memory_size = BODY_BYTES

    @pages.after_request
    def protect(response: Response) -> Response:
        response.headers.update(HEADERS)
        response.headers.setdefault("Cache-Control", "no-store")
        return response

    @pages.errorhandler(Exception)
    def problem(error: Exception) -> Response:
        if isinstance(error, Unauthorized) and chat.identities.needs_key:
            return _refusal(error, _sign_in_page(chat, request.view_args or {}))
        response = error_response(error)
        message = response.get_json()["error"]["message"]
        return _with_page(response, _render(chat, "problem.html", problem=message))

    for add in (_add_reading, _add_turn_forms, _add_conversation_forms, _add_signing_in):
        add(pages, chat)
    return pages


def _render(chat: Chat, template: str, **values: Any) -> str:
    # A long history is a lot of Markdown, which would hold up every stream on gevent's loop.
    page = templates.get_template(template)
    return chat.offload(lambda: page.render(agent=chat.agent, **values))


def _refusal(error: Exception, page: str) -> Response:
    return _with_page(error_response(error), page)


def _with_page(response: Response, page: str) -> Response:
    """The API's status and headers, with a page for a body."""
    response.set_data(page)
    response.mimetype = "text/html"
    return response


def _listing(chat: Chat, conversation_id: str | None) -> dict[str, Any]:
    query, offset = request.args.get("q", ""), whole_number("offset", request.args.get("offset"))
    found = chat.conversations(query, LISTED + 1, offset)
    return {
        "conversations": found[:LISTED],
        "older": offset + LISTED if len(found) > LISTED else None,
        "query": query,
        "current": conversation_id,
    }


def _chat_page(chat: Chat, conversation_id: str | None, draft: str = "", problem: str = "") -> str:
    return _render(
        chat,
        "chat.html",
        conversation=chat.conversation(conversation_id) if conversation_id else None,
        notice=Quote.NOTICE if isinstance(chat.agent.provider_for(), Quote) else "",
        user=chat.caller.user,
        can_sign_out=chat.identities.needs_key,
        draft=draft,
        problem=problem,
        **_listing(chat, conversation_id),
    )


def _sign_in_page(chat: Chat, wanted: Any, problem: str = "") -> str:
    return _render(chat, "sign_in.html", current=wanted.get("conversation_id"), problem=problem)


def _go_to(conversation_id: str | None) -> AnyResponse:
    return redirect(url_for(".page", conversation_id=conversation_id or None), 303)


def _add_reading(pages: Blueprint, chat: Chat) -> None:
    @pages.get("/")
    @pages.get("/c/<conversation_id>")
    def page(conversation_id: str | None = None) -> str:
        if chat.caller.owner is None:
            chat.caller, set_cookie = chat.identities.new_browser()
            after_this_request(set_cookie)
        return _chat_page(chat, conversation_id)

    @pages.get("/parts/conversations")
    def conversation_list() -> str:
        listing = _listing(chat, request.args.get("conversation_id") or None)
        return _render(chat, "conversations.html", **listing)

    @pages.get("/parts/turns/<turn_id>")
    def turn(turn_id: str) -> str:
        return _render(chat, "turn.html", reply=chat.reply(turn_id))

    @pages.get("/c/<conversation_id>/export")
    def export(conversation_id: str) -> Response:
        conversation = chat.conversation(conversation_id)
        name = "-".join(re.findall(r"\w+", conversation.title)) or "conversation"
        text = io.BytesIO(as_markdown(conversation, chat.agent.name).encode())
        response = send_file(text, "text/markdown", as_attachment=True, download_name=f"{name}.md")
        response.headers["Cache-Control"] = "no-store"
        return response


def _add_turn_forms(pages: Blueprint, chat: Chat) -> None:
    def show(reply: Reply) -> AnyResponse:
        """Give a short answer time to finish. The page of a longer one refreshes itself."""
        chat.agent.wait(reply.turn_id, FORM_WAIT_SECONDS)
        return _go_to(reply.conversation_id)

    @pages.post("/")
    @pages.post("/c/<conversation_id>")
    def send(conversation_id: str | None = None) -> AnyResponse:
        message = request.form.get("message", "").replace("\r\n", "\n")
        # A form sent twice is one turn, but after Back the same form can hold a new message.
        nonce = request.form.get("nonce")
        request_id = nonce and hashlib.sha256(f"{nonce} {message}".encode()).hexdigest()
        try:
            return show(chat.submit(message, conversation_id, request_id))
        except AgentError as error:
            still_there = None if isinstance(error, NotFound) else conversation_id
            return _refusal(error, _chat_page(chat, still_there, message, str(error)))

    @pages.post("/turns/<turn_id>/stop")
    def stop(turn_id: str) -> AnyResponse:
        return show(chat.stop(turn_id))

    @pages.post("/turns/<turn_id>/retry")
    def retry(turn_id: str) -> AnyResponse:
        return show(chat.retry(turn_id))

    @pages.post("/turns/<turn_id>/resume")
    def resume(turn_id: str) -> AnyResponse:
        decisions = {call_id: word == "approve" for call_id, word in request.form.items()}
        return show(chat.resume(turn_id, decisions))


def _add_conversation_forms(pages: Blueprint, chat: Chat) -> None:
    @pages.post("/c/<conversation_id>/rename")
    def rename(conversation_id: str) -> AnyResponse:
        chat.rename(conversation_id, request.form.get("title", ""))
        return _go_to(request.form.get("current"))

    @pages.post("/c/<conversation_id>/delete")
    def delete(conversation_id: str) -> AnyResponse:
        chat.delete(conversation_id)
        current = request.form.get("current")
        return _go_to(None if current == conversation_id else current)


def _add_signing_in(pages: Blueprint, chat: Chat) -> None:
    @pages.route("/sign-in", methods=["GET", "POST"])
    def sign_in() -> AnyResponse | str:
        if not chat.identities.needs_key:
            return _go_to(None)
        if request.method != "POST":
            return _sign_in_page(chat, {})
        try:
            onward = _go_to(request.form.get("conversation_id"))
            return chat.identities.sign_in(request.form.get("key", ""), onward)
        except Unauthorized as error:
            return _refusal(error, _sign_in_page(chat, request.form, str(error)))

    @pages.post("/sign-out")
    def sign_out() -> AnyResponse:
        return chat.identities.sign_out(redirect(url_for(".sign_in"), 303))
