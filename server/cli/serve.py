"""`ontoken serve`."""

from typing import Any

import click

from .agents import agent_option, docs_option, load_agent, model_option, option, origin_of


@click.command()
@model_option
@docs_option
@agent_option
@option("--host", default="127.0.0.1", show_default=True)
@option("--port", type=click.IntRange(0, 65535), default=8000, show_default=True)
@option("--store", metavar="URL", help="sqlite:///PATH or postgresql://…")
@option("--public", is_flag=True, default=None, help="Let anyone who can reach it in, with no key.")
@option("--expire-days", type=float, help="Delete conversations that have been idle this long.")
def serve(
    model: str | None, docs: str | None, source: str | None, host: str, port: int, **given: Any
) -> None:
    """Serve the chat page and the API. With no agent named, serve the demo."""
    from gevent import monkey

    # gevent's subprocess works only on the main thread, and tools run on others.
    monkey.patch_all(subprocess=False, os=False, signal=False)

    from ...agent import BadInput
    from .. import listener
    from ..chat import Chat
    from ..guards import is_loopback
    from ..options import Options

    options = Options.of(**given)
    if not (is_loopback(host) or options.api_keys or options.public):
        raise BadInput(
            f"On {host or 'every address'}, others could use this server: "
            "set ONTOKEN_API_KEYS, or pass --public if that is what you want."
        )
    chat = Chat(load_agent(model, docs, source), options, None, origin_of(model, docs, source))
    with listener.listen(host, port) as socket:
        address = f"[{host}]" if ":" in host else host
        click.echo(f"Serving {chat.agent.name} at http://{address}:{socket.getsockname()[1]}")
        listener.serve(chat, socket)
