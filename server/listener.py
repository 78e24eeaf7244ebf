"""Serves the chat from one process, on gevent."""

import gc
import logging
import os
import signal
import socket
from contextlib import suppress
from typing import Any

import gevent
from gevent.event import AsyncResult
from gevent.pywsgi import WSGIHandler, WSGIServer

from ..agent import BadInput
from .app import app_for
from .chat import Chat
from .threads import SharedLookups

BACKLOG = 8192
IDLE_SECONDS = 75


class _Handler(WSGIHandler):
    def handle(self) -> None:
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.socket.settimeout(IDLE_SECONDS)  # For a client that stops sending, or stops reading.
        super().handle()

    def log_request(self) -> None:
        pass

    def handle_error(self, t: Any, v: Any, tb: Any) -> None:
        if isinstance(v, OSError):  # The reader left, which is its right.
            self.close_connection = True
        else:
            super().handle_error(t, v, tb)


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, backlog=BACKLOG)
    except OSError as error:
        cause = (
            os.strerror(error.errno).lower() if error.errno and error.errno > 0 else "no such host"
        )
        raise BadInput(
            f"Cannot listen on {host} port {port} ({cause}): choose another with --host or --port."
        ) from None


def tune_process() -> None:
    """Prepare for thousands of streams. Call it once all is loaded."""
    with suppress(ImportError, ValueError, OSError):
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = 65536 if hard == resource.RLIM_INFINITY else min(hard, 65536)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
    gevent.get_hub().resolver = SharedLookups()  # pyright: ignore[reportAttributeAccessIssue]
    gc.freeze()
    gc.set_threshold(50_000, 20, 20)


def serve(chat: Chat, listener: socket.socket, is_shared: bool = False) -> None:
    """Until SIGTERM, which lets running turns finish, or Ctrl-C, which does not."""
    errors = logging.getLogger("ontoken")
    server = WSGIServer(listener, app_for(chat), handler_class=_Handler, log=None, error_log=errors)
    if is_shared:
        server.max_accept = 1  # Leave some of a burst to the other workers.
    patience: Any = AsyncResult()
    gevent.signal_handler(signal.SIGTERM, patience.set, chat.options.drain_seconds)

    def hurry() -> None:
        patience.set(0)
        chat.runner.interrupt()

    gevent.signal_handler(signal.SIGINT, hurry)
    if is_shared:
        gevent.signal_handler(signal.SIGQUIT, hurry)  # How gunicorn passes Ctrl-C on.
    tune_process()
    chat.start()
    server.start()
    chat.shut_down(patience.get())
    server.close()
