"""The SSE generator. It only follows the log, so no reader can hold up the model."""

import time
from collections.abc import Iterable, Iterator

from flask import Response, g

from ..agent import Agent, AgentError
from ..agent.errors import failure_of
from ..agent.events import catch_up
from .log import Batch, EventLog
from .metrics import OPEN_STREAMS, Metrics
from .wire import HEARTBEAT, record, to_json

POLL_SECONDS = 0.25


class _Counted:
    """An open stream, until the WSGI server closes it. It adds nothing to a write."""

    def __init__(self, records: Iterable[bytes], metrics: Metrics) -> None:
        self._records, self._metrics, self._is_open = records, metrics, False

    def __iter__(self) -> Iterator[bytes]:
        self._count(True)
        return iter(self._records)

    def close(self) -> None:
        self._count(False)
        if close := getattr(self._records, "close", None):
            close()

    def _count(self, is_open: bool) -> None:
        self._metrics.add(OPEN_STREAMS, is_open - self._is_open)
        self._is_open = is_open


def event_stream(records: Iterable[bytes]) -> Response:
    """A response that proxies and compressors are told to leave alone."""
    headers = {"Cache-Control": "no-store, no-transform", "X-Accel-Buffering": "no"}
    if metrics := g.get("ontoken_metrics"):
        records = _Counted(records, metrics)
    response = Response(records, headers=headers, mimetype="text/event-stream")
    response.direct_passthrough = True
    return response


def follow(
    agent: Agent, log: EventLog, turn_id: str, after: int, heartbeat: float
) -> Iterator[bytes]:
    """Each event after number `after`, once, with all that is ready in one write."""
    last_write, was_empty = time.monotonic(), False
    wait = 0.0  # The log is waited on only while the turn is known to be running.
    while True:
        asked = time.monotonic()
        try:
            batch = log.read(turn_id, after, wait) or _from_store(agent, log, turn_id, after)
        except AgentError as error:
            if not error.retryable:
                yield b"event: error\ndata: %b\n\n" % to_json(failure_of(error))
                return
            batch = Batch(b"", after)
        records, after, final, closed = batch
        if records or time.monotonic() - last_write > max(heartbeat - POLL_SECONDS, heartbeat / 2):
            last_write = time.monotonic()
            yield records or HEARTBEAT
        if final:
            return
        if was_empty and not records:
            time.sleep(max(asked + POLL_SECONDS - time.monotonic(), 0))
        was_empty = not records
        wait = 0 if closed else heartbeat if records else _left_of(heartbeat, last_write)


def _left_of(seconds: float, since: float) -> float:
    return max(since + seconds - time.monotonic(), 0)


def _from_store(agent: Agent, log: EventLog, turn_id: str, after: int) -> Batch:
    reply = agent.reply(turn_id)
    batch = log.read(turn_id, after, 0)  # The real events are better, if they came meanwhile.
    if batch and batch.records:
        return batch
    events = list(catch_up(reply, agent.topology(reply), after))
    records = b"".join(record(id, event) for id, event in events)
    return Batch(records, events[-1][0] if events else after, final=reply.status != "running")
