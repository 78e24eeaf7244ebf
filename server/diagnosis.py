"""Reads a server's probe stream, and works out what happened to it on the way."""

import time
from collections.abc import Mapping, Sequence
from itertools import islice
from typing import NamedTuple

import msgspec

from .connection import EVENT_STREAM, Connection, Dropped

MOST_TICKS = 100
HELD_SECONDS = 0.5
"""A tick this much later than the promptest was held back. Networks jitter by far less."""

UNCOMPRESS = (
    "Exclude text/event-stream from compression. In nginx, take it out of gzip_types or set "
    "`gzip off;`. In Flask-Compress, set COMPRESS_STREAMS = False."
)
UNBUFFER = {
    "nginx": "Set `proxy_buffering off;` for this location, or take X-Accel-Buffering out of "
    "proxy_ignore_headers. With one nginx behind another, set it in both.",
    "caddy": "Set `flush_interval -1` in reverse_proxy, and remove response_buffers.",
    "cloudflare": "Turn off response body buffering for this path, and check the origin's proxy.",
}
UNBUFFER_ANY = (
    "Turn off response buffering for text/event-stream in each proxy, gateway, CDN and middleware. "
    "To find which it is, probe each hop, starting at the server's own port."
)
KEEP_OPEN = (
    "Raise the proxy's limits on a response's length and idle time, and check the server's log."
)


class Tick(msgspec.Struct):
    number: int
    of: int
    sent_at: float
    arrived_at: float = 0.0


class Diagnosis(NamedTuple):
    """There is a `cause` and a `fix` only if something is wrong."""

    finding: str
    cause: str = ""
    fix: str = ""


def examine(server: Connection) -> Diagnosis:
    ticks: list[Tick] = []
    headers: Mapping[str, str] = {}
    began = time.monotonic()
    try:
        with server.open("GET", "/api/probe", headers={"Accept": EVENT_STREAM}) as response:
            headers = response.headers
            for event in islice(server.events(response), MOST_TICKS):
                ticks.append(server.decode(event.data, Tick))
                ticks[-1].arrived_at = time.monotonic() - began
    except Dropped:
        if not headers:
            raise
    return diagnose(ticks, headers)


def diagnose(ticks: Sequence[Tick], headers: Mapping[str, str]) -> Diagnosis:
    if not ticks or len(ticks) < ticks[0].of:
        cause = "Something on the way cuts long responses off."
        return Diagnosis(f"It does not stream: only {len(ticks)} events came.", cause, KEEP_OPEN)
    delays = [tick.arrived_at - tick.sent_at for tick in ticks]
    held = max(delays) - min(delays)
    late = f"It does not stream: events were held back for up to {held:.1f} s."
    if (encoding := headers.get("Content-Encoding", "identity")) != "identity":
        risky = "It is not safe for streaming: events came on time, but through a compressor."
        cause = f"Something compresses the stream ({encoding}) despite Cache-Control: no-transform."
        return Diagnosis(late if held > HELD_SECONDS else risky, cause, UNCOMPRESS)
    if held > HELD_SECONDS:
        front = headers.get("Server", "").lower()
        name = next((name for name in UNBUFFER if name in front), "")
        cause = f"A proxy buffers the response{name and f': {name}, or one behind it'}."
        return Diagnosis(late, cause, UNBUFFER.get(name, UNBUFFER_ANY))
    return Diagnosis(
        f"It streams: the first of {len(ticks)} events came after {delays[0] * 1000:.0f} ms, "
        f"and the rest kept pace to within {held * 1000:.0f} ms."
    )
