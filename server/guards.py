"""Keeps other web sites from using a visitor's browser against the chat."""

import ipaddress
import re
from functools import lru_cache

from flask import request

from ..agent import Forbidden


@lru_cache(maxsize=64)
def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.removeprefix("::ffff:")).is_loopback
    except ValueError:
        return host.lower().rstrip(".").rpartition(".")[2] == "localhost"


def refuse_foreign_host() -> None:
    """A site that points its own name at 127.0.0.1 would otherwise count as the same origin."""
    if not is_loopback(re.sub(r":[0-9]*$", "", request.host).strip("[]")):
        raise Forbidden(
            "This server answers only to localhost: set ONTOKEN_API_KEYS, or make it --public."
        )


def refuse_cross_site_write() -> None:
    if request.method in ("GET", "HEAD", "OPTIONS"):
        return
    site, origin = request.environ.get("HTTP_SEC_FETCH_SITE"), request.environ.get("HTTP_ORIGIN")
    if site:
        allowed = site in ("same-origin", "none")
    else:
        # Browsers leave that header out over plain HTTP, where a proxy may have rewritten Host.
        ours = (request.host, request.environ.get("HTTP_X_FORWARDED_HOST"))
        allowed = origin is None or origin.partition("://")[2] in filter(None, ours)
    if not allowed:
        raise Forbidden("Requests from another site are refused.")
