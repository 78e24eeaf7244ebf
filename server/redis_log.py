"""The event log of several workers, on Redis Streams.

A worker serves its own turns from memory, and sends what is new in all of them to Redis in one
call. Redis keeps it, and pushes it to the workers that follow those turns. So the number of
connections and calls does not grow with the number of streams.

Redis may lose anything at any time: each entry names the event that it comes after, so a gap is
seen, and the reader is sent to the store.
"""

import logging
import secrets
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import closing
from typing import Any

import msgspec
import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from ..agent import BadInput
from ..agent.events import Event
from ..agent.store.urls import check_url, malformed
from ..providers import TokenDelta
from .log import KEEP_SECONDS, Batch, MemoryLog, RunLog, Writer
from .mirror import Entry, Mirror, State
from .threads import new_signal

CONNECTIONS = 16
ANSWER_SECONDS = 3
GATHER_SECONDS = 0.03
RETRY_SECONDS = 0.25
SILENCE_SECONDS = 1.5
UNREAD_SECONDS = 10
STOPS = "ontoken:stops"

# ARGV is a turn, an entry's id and the entry, over and over. Each follower gets one msgpack array.
APPEND = f"""
local mail = {{}}
for i = 1, #ARGV, 3 do
  local stream = 'ontoken:events:' .. ARGV[i]
  redis.pcall('XADD', stream, ARGV[i + 1], 'entry', ARGV[i + 2])
  redis.call('EXPIRE', stream, {KEEP_SECONDS})
  for _, inbox in ipairs(redis.call('SMEMBERS', 'ontoken:followers:' .. ARGV[i])) do
    mail[inbox] = mail[inbox] or {{}}
    table.insert(mail[inbox], ARGV[i + 2])
  end
end
for inbox, entries in pairs(mail) do
  redis.call('PUBLISH', inbox, struct.pack('>BI4', 0xdd, #entries) .. table.concat(entries))
end
"""
# ARGV is a turn, the follower's inbox, and the first event that it lacks.
FOLLOW = f"""
local followers, entries = 'ontoken:followers:' .. ARGV[1], {{}}
redis.call('SADD', followers, ARGV[2])
redis.call('EXPIRE', followers, {KEEP_SECONDS})
for i, item in ipairs(redis.call('XRANGE', 'ontoken:events:' .. ARGV[1], ARGV[3], '+')) do
  entries[i] = item[2][2]
end
return struct.pack('>BI4', 0xdd, #entries) .. table.concat(entries)
"""

logger = logging.getLogger("ontoken")
_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(list[Entry]).decode


def _connect(url: str) -> redis.Redis:
    """Fails unless Redis answers and takes our scripts. No connection is left open."""
    check_url(url, "Redis")
    if not url.startswith(("redis://", "rediss://", "unix://")):
        raise BadInput("Name Redis as redis://HOST:PORT, rediss://HOST:PORT or unix://PATH.")
    try:
        pool = redis.BlockingConnectionPool.from_url(
            url,
            max_connections=CONNECTIONS,
            timeout=ANSWER_SECONDS,
            socket_timeout=ANSWER_SECONDS,
            socket_connect_timeout=ANSWER_SECONDS,
            retry=Retry(NoBackoff(), 1),
            protocol=2,
        )
        client = redis.Redis(connection_pool=pool)
        try:
            client.eval(APPEND, 0)
            client.publish(STOPS, "")
        finally:
            pool.disconnect()
    except redis.RedisError as error:
        raise BadInput(f"Cannot use Redis: {str(error).rstrip('.')}.") from None
    except TypeError, ValueError:
        raise malformed("Redis") from None
    return client


class _SharedRun:
    """A `Writer` that fills the local log and says when there is more to send."""

    def __init__(self, turn_id: str, local: RunLog, outbox: _Outbox) -> None:
        self.turn_id, self._local, self._outbox = turn_id, local, outbox
        self.state: State = State.RUNNING
        self.is_queued = self._is_speaking = False
        self.sent = 0

    def append(self, event: TokenDelta | Event) -> None:
        self._local.append(event)
        if not self.is_queued:
            self._outbox.put(self)
        if not isinstance(event, TokenDelta):
            self._is_speaking = False
        elif not self._is_speaking and not event.finish_reason:
            self._is_speaking = bool(event.delta)
            self._outbox.hurry()

    def close(self, final: bool) -> None:
        self._local.close(final)
        self.state = State.ENDED if final else State.PAUSED
        self._outbox.put(self)
        self._outbox.hurry()

    def unsent(self) -> Entry:
        self.is_queued = False
        state = self.state  # Read first: once it is closed, the records are all there.
        return Entry(
            self.turn_id, self._local.after + self.sent, self._local.records[self.sent :], state
        )


class _Outbox:
    """Gathers for a moment, but not once a first token, an ending or a Stop is waiting."""

    def __init__(self, client: redis.Redis) -> None:
        self._client, self._append = client, client.register_script(APPEND)
        self._runs: deque[_SharedRun] = deque()
        self._stops: deque[str] = deque()
        self._filled, self._hurried = new_signal(), new_signal()

    def put(self, run: _SharedRun) -> None:
        run.is_queued = True
        self._runs.append(run)
        self._filled.set()

    def put_stop(self, turn_id: str) -> None:
        self._stops.append(turn_id)
        self._filled.set()
        self.hurry()

    def hurry(self) -> None:
        self._hurried.set()

    def keep_sending(self) -> None:
        failing = False
        while True:
            self._filled.wait()
            self._hurried.wait(GATHER_SECONDS)
            self._filled.clear()
            self._hurried.clear()
            runs = list(dict.fromkeys(_take_all(self._runs)))
            try:
                self._send(runs, _take_all(self._stops))
                failing = False
            except redis.RedisError as error:
                if not failing:
                    logger.warning("Events cannot be sent to Redis: %s", error)
                failing = True
                for run in runs:
                    if run.state is State.RUNNING:  # The store has the others.
                        self.put(run)
                time.sleep(RETRY_SECONDS)

    def _send(self, runs: list[_SharedRun], stops: list[str]) -> None:
        for turn_id in stops:
            self._client.publish(STOPS, turn_id)
        entries, arguments = [run.unsent() for run in runs], []
        for entry in entries:
            arguments += (entry.turn_id, b"%d-%d" % (entry.last_id, entry.state), _encode(entry))
        if arguments:
            self._append(args=arguments)
        for run, entry in zip(runs, entries, strict=True):
            run.sent += len(entry.records)


def _take_all(queue: deque[Any]) -> list[Any]:
    return [queue.popleft() for _ in range(len(queue))]


class RedisLog:
    """`on_stop` is called with the id of each turn that any worker is asked to stop."""

    def __init__(self, url: str, on_stop: Callable[[str], None]) -> None:
        self.is_away = False
        self._client, self._on_stop = _connect(url), on_stop
        self._follow = self._client.register_script(FOLLOW)
        self._local, self._outbox = MemoryLog(), _Outbox(self._client)
        self._mirrors: dict[str, Mirror] = {}
        self._inbox, self._is_listening = "", False

    def start(self) -> None:
        self._inbox = f"ontoken:inbox:{secrets.token_hex(8)}"
        for work in (self._outbox.keep_sending, self._keep_listening):
            threading.Thread(target=work, name="ontoken-redis", daemon=True).start()

    def open(self, turn_id: str, after: int) -> Writer:
        return _SharedRun(turn_id, self._local.open(turn_id, after), self._outbox)

    def read(self, turn_id: str, after: int, seconds: float) -> Batch | None:
        if batch := self._local.read(turn_id, after, seconds):
            return batch
        if not self._is_listening:
            return None
        mirror = self._mirrors.get(turn_id) or self._mirrors.setdefault(turn_id, Mirror())
        try:
            mirror.refresh(lambda first: _decode(self._follow(args=[turn_id, self._inbox, first])))
        except redis.RedisError:
            return None
        # Only the store can tell a silent worker from a dead one.
        return mirror.read(after, min(seconds, SILENCE_SECONDS))

    def announce_stop(self, turn_id: str) -> None:
        self._outbox.put_stop(turn_id)

    def _keep_listening(self) -> None:
        while True:
            try:
                with closing(self._client.pubsub()) as subscription:
                    subscription.subscribe(STOPS, self._inbox)
                    self._listen(subscription)
            except redis.RedisError as error:
                if not self.is_away:
                    logger.warning("Redis is away, so the store stands in for it: %s", error)
                self.is_away, self._is_listening = True, False
                self._drop_mirrors(unread_seconds=0)
                time.sleep(RETRY_SECONDS)

    def _listen(self, subscription: Any) -> None:
        heard = checked = time.monotonic()
        while True:
            message, now = subscription.get_message(timeout=1), time.monotonic()
            if message:
                heard = now
                self._take(message)
            elif now - heard > ANSWER_SECONDS + 1:
                raise redis.TimeoutError("It does not answer.")
            if now - checked >= 1:
                checked = now
                subscription.ping()
                self._drop_mirrors(UNREAD_SECONDS)

    def _take(self, message: dict[str, Any]) -> None:
        if message["type"] == "subscribe" and message["channel"] == self._inbox.encode():
            if self.is_away:
                logger.warning("Redis is back.")
            self._drop_mirrors(unread_seconds=0)  # Whatever was pushed meanwhile is lost.
            self.is_away, self._is_listening = False, True
        elif message["type"] == "message" and message["channel"] == STOPS.encode():
            self._on_stop(message["data"].decode(errors="replace"))
        elif message["type"] == "message":
            for entry in _decode(message["data"]):
                if mirror := self._mirrors.get(entry.turn_id):
                    mirror.push(entry)

    def _drop_mirrors(self, unread_seconds: float) -> None:
        before = time.monotonic() - unread_seconds
        for turn_id, mirror in list(self._mirrors.items()):
            if mirror.read_at <= before:
                del self._mirrors[turn_id]
                mirror.close()
