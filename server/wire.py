"""Replies and events as JSON and SSE."""

from typing import Any

import msgspec
import pydantic_core

from ..agent.events import Event, Paused, TurnCompleted
from ..providers import TokenDelta

HEARTBEAT = b": heartbeat\n\n"

to_json = msgspec.json.Encoder(enc_hook=pydantic_core.to_jsonable_python).encode


def record(id: int, event: TokenDelta | Event) -> bytes:
    if isinstance(event, TokenDelta):
        return b"id: %d\nevent: token_delta\ndata: %b\n\n" % (id, to_json(event))
    data: Any = event.reply if isinstance(event, Paused | TurnCompleted) else event
    return b"id: %d\nevent: %b\ndata: %b\n\n" % (id, event.type.encode(), to_json(data))
