"""The Flask app and its client. They load on first use, so that gevent can be patched in first."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .app import create_app, create_blueprint
    from .client import Client

__all__ = ["Client", "create_app", "create_blueprint"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(".client" if name == "Client" else ".app", __name__), name)
