"""The SSE generator. It only follows the log, so no reader can hold up the model."""

import time
from collections.abc import Iterable, Iterator

from flask import Response

from ..agent import Agent, AgentError
from ..agent.errors import failure_of
from ..agent.events import catch_up
from .log import Batch, EventLog
from .wire import HEARTBEAT, record, to_json

POLL_SECONDS = 0.25


def event_stream(records: Iterable[bytes]) -> Response:
    """A response that proxies and compressors are told to leave alone."""
    headers = {"Cache-Control": "no-store, no-transform", "X-Accel-Buffering": "no"}
    response = Response(records, headers=headers, mimetype="text/event-stream")
    response.direct_passthrough = True
    return response


def follow(
    agent: Agent, log: EventLog, turn_id: str, after: int, heartbeat: float
) -> Iterator[bytes]:
    """Each event after number `after`, once, with all that is ready in one write."""
    last_write = time.monotonic()
    while True:
        asked = time.monotonic()
        try:
            batch = log.read(turn_id, after, heartbeat) or _from_store(agent, log, turn_id, after)
        except AgentError as error:
            if not error.retryable:
                yield b"event: error\ndata: %b\n\n" % to_json(failure_of(error))
                return
            batch = Batch(b"", after)
        records, after, final = batch
        if not records and not final:
            time.sleep(max(asked + POLL_SECONDS - time.monotonic(), 0))
        if records or time.monotonic() - last_write > heartbeat - POLL_SECONDS:
            last_write = time.monotonic()
            yield records or HEARTBEAT
        if final:
            return


def _from_store(agent: Agent, log: EventLog, turn_id: str, after: int) -> Batch:
    reply = agent.reply(turn_id)
    batch = log.read(turn_id, after, 0)  # The real events are better, if they came meanwhile.
    if batch and batch.records:
        return batch
    events = list(catch_up(reply, agent.topology(reply), after))
    records = b"".join(record(id, event) for id, event in events)
    return Batch(records, events[-1][0] if events else after, final=reply.status != "running")
