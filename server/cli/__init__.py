"""The `ontoken` command. Each command imports what it needs only when it runs."""

import logging
import sys
from typing import Any

import click

from .ask import ask
from .eval import evaluate
from .probe import probe
from .serve import serve


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        """Show a foreseen error as one sentence."""
        try:
            return super().invoke(ctx)
        except click.ClickException, click.exceptions.Exit, click.Abort:
            raise
        except Exception as error:
            from ...agent import AgentError, BadInput
            from ...agent.printing import printable
            from ...providers import ProviderError

            if not isinstance(error, AgentError | ProviderError):
                raise
            click.echo(f"Error: {printable(str(error))}", err=True)
            sys.exit(2 if isinstance(error, BadInput) else 1)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="ontoken")
def main() -> None:
    """A streaming chat agent over your own documents and tools."""
    logging.basicConfig(format="%(message)s")


for command in (serve, ask, evaluate, probe):
    main.add_command(command)
