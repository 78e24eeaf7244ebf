"""The chat as a Flask app, or as a blueprint in someone else's."""

import inspect
from pathlib import Path
from typing import Any

from flask import Blueprint, Flask, Response, request

from ..agent import Agent, Unavailable
from .api import api_routes
from .chat import Chat
from .guards import refuse_cross_site_write, refuse_foreign_host
from .identity import Identify
from .options import Options
from .responses import BODY_BYTES, error_response, json_response

OPEN_TO_ALL = {"healthz", "static", "sign_in"}


def create_app(agent: Agent, *, identify: Identify | None = None, **options: Any) -> Flask:
    """Serve `agent`. `identify` returns the name of the current request's user, or None."""
    return app_for(Chat(agent, Options.of(**options), identify, _calling_file()))


def create_blueprint(
    agent: Agent, *, identify: Identify | None = None, name: str = "ontoken", **options: Any
) -> Blueprint:
    """The same routes, to register under a URL prefix. Checking `Host` is left to the app."""
    return _blueprint(Chat(agent, Options.of(**options), identify, _calling_file()), name, False)


def app_for(chat: Chat) -> Flask:
    app = Flask(__name__, static_folder=None)
    local_only = not (chat.options.public or chat.identities.has_users)
    app.register_blueprint(_blueprint(chat, "ontoken", local_only))
    app.register_error_handler(Exception, error_response)
    return app


def _calling_file() -> str:
    frame: Any = inspect.currentframe()
    path = frame.f_back.f_back.f_globals.get("__file__")
    return str(Path(path).resolve() if path else Path.cwd())


def _blueprint(chat: Chat, name: str, local_only: bool) -> Blueprint:
    blueprint = Blueprint(name, __name__)
    blueprint.record_once(lambda state: state.app.extensions.update({name: chat}))

    @blueprint.before_request
    def admit() -> None:
        request.max_content_length = BODY_BYTES
        view = (request.endpoint or "").rpartition(".")[2]
        if local_only:
            refuse_foreign_host()
        refuse_cross_site_write()
        chat.start_expiring()
        if view not in OPEN_TO_ALL:
            chat.caller = chat.identities.of_request()

    @blueprint.get("/healthz")
    def healthz() -> Response:
        if chat.runner.draining:
            return error_response(Unavailable("The server is shutting down."))
        return json_response({"status": "ok"})

    blueprint.register_blueprint(api_routes(chat))
    return blueprint
