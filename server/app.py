"""The chat as a Flask app, or as a blueprint in someone else's."""

import inspect
from pathlib import Path
from typing import Any

from flask import Blueprint, Flask, Response, g, request

from ..agent import Agent, Unavailable
from . import hosted
from .api import api_routes
from .chat import Chat
from .guards import refuse_cross_site_write, refuse_foreign_host
from .identity import Identify
from .metrics import metrics_routes
from .openai import openai_routes
from .options import Options
from .pages import page_routes
from .probe import probe_routes
from .responses import BODY_BYTES, error_response, json_response

OPEN_TO_ALL = {"healthz", "static", "sign_in"}

hosted.patch_if_preloading()  # Now, before the importer goes on to build its agent.


def create_app(agent: Agent, *, identify: Identify | None = None, **options: Any) -> Flask:
    """Serve `agent`. `identify` returns the name of the current request's user, or None."""
    return app_for(_chat_for(agent, options, identify, _calling_file(), "ontoken"))


def create_blueprint(
    agent: Agent, *, identify: Identify | None = None, name: str = "ontoken", **options: Any
) -> Blueprint:
    """The same routes, to register under a URL prefix. Checking `Host` is left to the app."""
    return _blueprint(_chat_for(agent, options, identify, _calling_file(), name), name, False)


def app_for(chat: Chat) -> Flask:
    app = Flask(__name__, static_folder=None)
    local_only = not (chat.options.public or chat.identities.has_users)
    app.register_blueprint(_blueprint(chat, "ontoken", local_only))
    app.register_error_handler(Exception, error_response)
    return app


def _chat_for(
    agent: Agent, given: dict[str, Any], identify: Identify | None, origin: str, name: str
) -> Chat:
    options = Options.of(**given)
    if gunicorn := hosted.loading_gunicorn():
        hosted.check_workers(gunicorn.workers, options)
        hosted.patch_if_preloading()
    chat = Chat(agent, options, identify, origin)
    if gunicorn:
        hosted.attach(chat, gunicorn, name)
    return chat


def _calling_file() -> str:
    frame: Any = inspect.currentframe()
    path = frame.f_back.f_back.f_globals.get("__file__")
    return str(Path(path).resolve() if path else Path.cwd())


def _blueprint(chat: Chat, name: str, local_only: bool) -> Blueprint:
    blueprint = Blueprint(name, __name__)
    blueprint.record_once(lambda state: state.app.extensions.update({name: chat}))
    blueprint.register_error_handler(Exception, error_response)

    @blueprint.before_request
    def admit() -> None:
        request.max_content_length = BODY_BYTES
        view = (request.endpoint or "").rpartition(".")[2]
        if local_only:
            refuse_foreign_host()
        refuse_cross_site_write()
        chat.start()
        g.ontoken_metrics = chat.metrics
        if view not in OPEN_TO_ALL:
            chat.caller = chat.identities.of_request()

    @blueprint.get("/healthz")
    def healthz() -> Response:
        if chat.runner.draining:
            return error_response(Unavailable("The server is shutting down."))
        if chat.agent.records.is_away:
            return error_response(Unavailable("The store (Postgres) is out of reach."))
        return json_response({"status": "degraded" if chat.log.is_away else "ok"})

    for routes in (api_routes, page_routes, openai_routes, probe_routes):
        blueprint.register_blueprint(routes(chat))
    blueprint.register_blueprint(metrics_routes(chat.metrics))
    return blueprint
