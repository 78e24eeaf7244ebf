"""`ontoken probe`."""

import sys
from contextlib import closing

import click

from .agents import option

SILENCE_SECONDS = 15


@click.command()
@click.argument("url")
@option("--api-key", metavar="KEY", help="One of the server's keys, if it has any.")
def probe(url: str, api_key: str | None) -> None:
    """Tell whether the server at URL streams, or what holds its tokens back."""
    from ...agent import Unauthorized
    from ...agent.printing import printable
    from ..connection import Connection
    from ..diagnosis import examine

    try:
        with closing(Connection(url, api_key, SILENCE_SECONDS)) as server:
            finding, cause, fix = examine(server)
    except Unauthorized:
        raise Unauthorized(
            "The server wants a valid key: give one with --api-key or ONTOKEN_API_KEY."
        ) from None
    click.echo(finding)
    if cause:
        click.echo(printable(f"Likely cause: {cause}\nFix: {fix}"))
        sys.exit(1)
