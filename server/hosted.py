"""Fits the chat into a gunicorn that someone else started, which tells an app nothing of itself."""

import importlib.util
import inspect
import logging
import os
import signal
import sys
import tempfile
import threading
import time
import warnings
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from ..agent import BadInput
from .chat import Chat
from .options import Options
from .threads import is_patched

SHUTDOWN_MARGIN_SECONDS = 4

logger = logging.getLogger("ontoken")


def check_workers(count: int, options: Options) -> None:
    if count > 1 and not options.redis:
        raise BadInput(
            f"{count} workers need Redis to share their turns' events: "
            "give --redis URL or ONTOKEN_REDIS, or run one worker."
        )


def metrics_folder(worker: Any, name: str) -> Path:
    """The same in all the workers of one master, which made `worker.app` before it forked."""
    return Path(tempfile.gettempdir(), f"{name}-metrics-{worker.ppid}-{id(worker.app):x}")


def loading_gunicorn() -> Any:
    """The settings of the gunicorn that is loading the app at this moment, or None."""
    master = _master()
    return master and master.cfg


def heed_early_stop(worker: Any) -> None:
    """Until it sets its own, a new worker has the master's handlers, which only queue signals."""
    queued = _master().SIG_QUEUE
    while not queued.empty():
        if queued.get() in (signal.SIGTERM, signal.SIGINT, signal.SIGQUIT):
            worker.alive = False


def _master() -> Any:
    frame = inspect.currentframe()
    while frame:
        if frame.f_globals.get("__name__") == "gunicorn.arbiter" and "self" in frame.f_locals:
            return frame.f_locals["self"]
        frame = frame.f_back
    return None


def patch_if_preloading() -> None:
    """With --preload, gunicorn would patch only after locks and TLS settings had been made."""
    settings = loading_gunicorn()
    gevent_workers = sys.modules.get("gunicorn.workers.ggevent")
    if not (settings and gevent_workers) or is_patched():
        return
    if not issubclass(settings.worker_class, gevent_workers.GeventWorker):
        return
    import ssl

    from gevent import monkey

    unpatched = ssl.SSLContext
    with warnings.catch_warnings(action="ignore", category=monkey.MonkeyPatchWarning):
        monkey.patch_all(subprocess=False, os=False, signal=False)
    warnings.filterwarnings("ignore", "Patching more than once")  # The worker patches the rest.
    # This mends what the warning is about: a module that kept the old class recurses for ever.
    for name, module in list(sys.modules.items()):
        names = getattr(module, "__dict__", {})
        if not name.startswith("gevent") and names.get("SSLContext") is unpatched:
            names["SSLContext"] = ssl.SSLContext


def attach(chat: Chat, settings: Any, name: str) -> None:
    """Start with each worker, and drain when it is told to go."""
    if settings.worker_class_str == "sync":
        logger.warning("A sync worker serves one stream at a time: run gunicorn with -k gevent.")
    seconds = min(chat.options.drain_seconds, settings.graceful_timeout - SHUTDOWN_MARGIN_SECONDS)
    watchers: list[threading.Thread] = []

    def watch(worker: Any) -> None:
        while worker.alive:
            time.sleep(0.1)
        chat.shut_down(seconds)

    def start(worker: Any) -> None:
        heed_early_stop(worker)
        _let_threads_run_subprocesses()
        chat.metrics.share(metrics_folder(worker, name))
        chat.start()
        watchers.append(threading.Thread(target=watch, args=[worker], daemon=True))
        watchers[0].start()

    def finish(worker: Any) -> None:
        worker.alive = False
        for watcher in watchers:
            watcher.join()

    # The user's own hooks go on working.
    started, interrupted = settings.post_worker_init, settings.worker_int
    exited = settings.worker_exit
    settings.set("post_worker_init", lambda worker: (started(worker), start(worker)))
    settings.set("worker_int", lambda worker: (interrupted(worker), chat.runner.interrupt()))
    settings.set("worker_exit", lambda master, worker: (finish(worker), exited(master, worker)))


def _let_threads_run_subprocesses() -> None:
    """gevent's `Popen` works only on the main thread, so tools' threads get the ordinary one."""
    from gevent import get_hub, monkey, subprocess

    if not monkey.is_module_patched("subprocess"):
        return
    spec: Any = importlib.util.find_spec("subprocess")
    ordinary: Any = importlib.util.module_from_spec(spec)  # Patching has broken the first copy.
    spec.loader.exec_module(ordinary)
    ordinary.os = SimpleNamespace(**{name: monkey.get_original("os", name) for name in dir(os)})
    ordinary.TimeoutExpired = subprocess.TimeoutExpired
    main_hub = get_hub()

    def new(cls: type, *args: Any, **options: Any) -> Any:
        return object.__new__(cls) if get_hub() is main_hub else ordinary.Popen(*args, **options)

    subprocess.Popen.__new__ = staticmethod(new)  # pyright: ignore[reportAttributeAccessIssue]
