"""`ontoken serve`."""

import logging
import os
from typing import Any

import click

from .agents import agent_option, docs_option, load_agent, model_option, option, origin_of


@click.command(context_settings={"allow_extra_args": True})
@model_option
@docs_option
@agent_option
@option("--host", default="127.0.0.1", show_default=True)
@option("--port", type=click.IntRange(0, 65535), default=8000, show_default=True)
@option("--store", metavar="URL", help="sqlite:///PATH or postgresql://…")
@option("--redis", metavar="URL", help="Share events and Stop with other workers and servers.")
@option(
    "--workers", type=click.IntRange(1, 256), default=1, help="Processes. Several need --redis."
)
@option("--public", is_flag=True, default=None, help="Let anyone who can reach it in, with no key.")
@option("--expire-days", type=float, help="Delete conversations that have been idle this long.")
@option(
    "--log-level",
    type=click.Choice(["info", "warning", "error"], case_sensitive=False),
    default="info",
    help="At info, the default, each turn gets a line.",
)
def serve(
    model: str | None,
    docs: str | None,
    source: str | None,
    host: str,
    port: int,
    workers: int,
    log_level: str,
    **given: Any,
) -> None:
    """Serve the chat page and the API. With no --agent, --docs or --model, serve the demo."""
    if strays := click.get_current_context().args:
        flag = "--agent" if strays[0].endswith(".py") else "--docs"
        raise click.ClickException(f"serve takes only options: did you mean {flag} {strays[0]}?")

    from gevent import monkey

    # gevent's subprocess works only on the main thread, and tools run on others.
    monkey.patch_all(subprocess=False, os=False, signal=False)

    from ...agent import BadInput
    from .. import listener
    from ..chat import Chat
    from ..guards import is_loopback
    from ..hosted import check_workers
    from ..options import Options

    options = Options.of(**given)
    if not (is_loopback(host) or options.api_keys or options.public):
        raise BadInput(
            f"On {host or 'every address'}, others could use this server: "
            "set ONTOKEN_API_KEYS, or pass --public if that is what you want."
        )
    check_workers(workers, options)
    logging.getLogger("ontoken").setLevel(log_level.upper())

    def make_chat(quiet: bool = False) -> Chat:
        agent = load_agent(model, docs, source, quiet=quiet)
        return Chat(agent, options, None, origin_of(model, docs, source))

    def listen_as(name: str) -> Any:
        socket = listener.listen(host, port)
        address = f"[{host}]" if ":" in host else host
        click.echo(f"Serving {name} at http://{address}:{socket.getsockname()[1]}")
        return socket

    if workers == 1:
        chat = make_chat()
        listener.serve(chat, listen_as(chat.agent.name))
    elif hasattr(os, "fork"):
        from ..workers import rehearse, serve_workers

        socket = listen_as(rehearse(make_chat))
        serve_workers(lambda: make_chat(quiet=True), socket, workers, options)
    else:
        raise BadInput("--workers needs Linux or macOS: here, start several servers instead.")
