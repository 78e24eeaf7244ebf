"""Serves the chat from several processes, which gunicorn starts and replaces."""

import os
import signal
import socket
import sys
from collections.abc import Callable
from typing import Any

import gevent
from gunicorn.app.base import BaseApplication
from gunicorn.workers.ggevent import GeventWorker

from . import listener
from .chat import Chat
from .hosted import SHUTDOWN_MARGIN_SECONDS, heed_early_stop, metrics_folder
from .options import Options

LOAD_SECONDS = 120


class Worker(GeventWorker):
    """Serves and drains exactly as a single process does."""

    def patch(self) -> None:
        """The command has patched all that should be."""

    def run(self) -> None:
        heed_early_stop(self)
        if not self.alive:  # Told to go while it was loading.
            return
        chat: Any = self.wsgi
        chat.metrics.share(metrics_folder(self, "ontoken"))
        gevent.spawn(self._report_in)
        bound: Any = self.sockets[0]
        listener.serve(chat, bound.sock, is_shared=True)

    def _report_in(self) -> None:
        while True:
            self.notify()
            if not self.alive:  # gunicorn's handler got it, just before the listener set its own.
                signal.raise_signal(signal.SIGTERM)
            gevent.sleep(1)


class _Master(BaseApplication):
    def __init__(self, make_chat: Callable[[], Chat], settings: dict[str, Any]) -> None:
        self._make_chat, self._settings = make_chat, settings
        super().__init__()

    def load_config(self) -> None:
        config: Any = self.cfg
        for name, value in self._settings.items():
            if name in config.settings:
                config.set(name, value)

    def load(self) -> Any:
        return self._make_chat()


def rehearse(make_chat: Callable[[], Chat]) -> str:
    """Load the agent in a process that then ends, and return the agent's name.

    So a mistake is reported once and documents are indexed once, yet the workers inherit no thread
    or connection that the agent's code may open.
    """
    reading, writing = os.pipe()
    if not (pid := os.fork()):
        os.write(writing, make_chat().agent.name.encode()[:200])
        sys.stdout.flush()
        os._exit(0)
    os.close(writing)
    if code := os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]):
        sys.exit(code)
    with open(reading, errors="replace") as name:
        return name.read()


def serve_workers(
    make_chat: Callable[[], Chat], on: socket.socket, count: int, options: Options
) -> None:
    settings = {
        "bind": f"fd://{on.detach()}",
        "backlog": listener.BACKLOG,
        "workers": count,
        "worker_class": Worker,
        "timeout": LOAD_SECONDS,
        "graceful_timeout": int(options.drain_seconds) + SHUTDOWN_MARGIN_SECONDS,
        "loglevel": "warning",
        "control_socket_disable": True,
    }
    _Master(make_chat, settings).run()
