"""Notices that a request's client has gone. WSGI itself tells only when a write fails."""

import select
import socket
import threading
import time
from collections.abc import Mapping
from typing import Any

from gevent.monkey import get_original

from ..agent.run import Run

CHECK_SECONDS = 0.25

_PlainSocket: Any = get_original("socket", "socket")


def stop_on_disconnect(run: Run, environ: Mapping[str, Any]) -> None:
    """Works under gunicorn, Werkzeug and gevent, each of which shows its socket in its own way."""
    connection = (
        environ.get("gunicorn.socket")
        or environ.get("werkzeug.socket")
        or getattr(environ.get("wsgi.input"), "rfile", None)
    )
    if connection and hasattr(socket, "MSG_DONTWAIT"):
        threading.Thread(target=_watch, args=(run, connection), daemon=True).start()


def _watch(run: Run, connection: Any) -> None:
    while run.reply.status == "running" and not run.cancel.cancelled:
        if _has_closed(connection):
            run.cancel.cancel()
        time.sleep(CHECK_SECONDS)


def _has_closed(connection: Any) -> bool:
    try:
        poll = get_original("select", "poll")()
        poll.register(connection.fileno(), select.POLLIN)
        if not poll.poll(0):  # Under `setdefaulttimeout`, `recv` waits whatever its flags say.
            return False
        borrowed = _PlainSocket(fileno=connection.fileno())
        try:
            return not borrowed.recv(1, socket.MSG_PEEK | socket.MSG_DONTWAIT)
        finally:
            borrowed.detach()
    except BlockingIOError:
        return False
    except OSError, ValueError:
        return True
