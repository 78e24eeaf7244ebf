"""Addresses of services, which hold passwords and so are never quoted."""

import re

from ..errors import BadInput


def malformed(service: str) -> BadInput:
    return BadInput(
        f"The {service} URL is malformed. In a password, write @ / ? # & % and spaces "
        "percent-encoded, such as %40 for @."
    )


def check_url(url: str, service: str) -> None:
    """Refuse one in which part of a password could pass for the host, which errors do name."""
    credentials, _, _ = url.partition("://")[2].rpartition("@")
    if re.search("[@/?#]", credentials):
        raise malformed(service)
