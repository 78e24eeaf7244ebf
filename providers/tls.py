"""TLS settings for connections to vendors."""

import os
import ssl
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any


@cache
def tls_context(trusted: str) -> ssl.SSLContext:
    """Shared, because loading the certificates costs far more than a handshake."""
    where: Any = {"capath" if os.path.isdir(trusted) else "cafile": trusted}
    context = ssl.create_default_context(**where)
    base = context.sslsocket_class
    methods = {name: _contained(getattr(base, name)) for name in ("do_handshake", "read", "send")}
    context.sslsocket_class = type(base.__name__, (base,), methods)
    return context


def _contained(method: Callable[..., Any]) -> Callable[..., Any]:
    """Keep one connection's failure from the others on its thread.

    Newer Pythons leave a system error, such as Stop causes, in OpenSSL's queue for the thread.
    """

    def call(*args: Any, **options: Any) -> Any:
        try:
            return method(*args, **options)
        except OSError as error:
            if not isinstance(error, ssl.SSLError):
                with suppress(ssl.SSLError):  # Raising an SSLError is what empties the queue.
                    ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).set_ciphers("")
            raise

    return call
