"""What the API, the pages and the OpenAI endpoint all do, on behalf of the request's caller."""

import hashlib
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, suppress
from functools import partial
from importlib.util import find_spec
from typing import Any

from flask import g, request

from ..agent import Agent, AgentError, Conversation, Documents, NotFound, Reply
from ..agent.errors import needs_extra
from ..agent.folders import user_folder
from ..agent.store import Repeated, Store
from ..providers.prices import load_prices
from .guards import is_loopback
from .identity import Identify, Identities, Identity
from .log import EventLog, MemoryLog
from .metrics import Metrics
from .options import Options
from .runner import Runner, Start
from .sse import follow
from .threads import RealThreads

THREADS_FOR_TOOLS = 256
THREADS_FOR_STEPS = 256
THREADS_FOR_REQUESTS = 8


def default_store(agent: Agent, origin: str) -> str:
    """A file of the agent's own. `origin` is the file or module that serves or defines it."""
    folder = agent.documents.path if isinstance(agent.documents, Documents) else ""
    key = hashlib.sha256(f"{origin}\0{folder}\0{agent.name}".encode()).hexdigest()[:16]
    return f"sqlite:///{user_folder('stores') / key}.db"


class Chat:
    """Another's conversation or turn is `NotFound`, exactly as one that does not exist."""

    def __init__(
        self, agent: Agent, options: Options, identify: Identify | None, origin: str
    ) -> None:
        given = agent.store.url if isinstance(agent.store, Store) else agent.store
        url = options.store or given or default_store(agent, origin)
        # This may be before a fork, so no thread or connection may be left behind.
        with closing(Store(url)) as setting_up:
            secret = setting_up.secret()
        store = Store(url, RealThreads(1))
        self.options = options
        # Three pools, since tools that hang keep their threads, and must stop nothing else.
        steps, tools = RealThreads(THREADS_FOR_STEPS), RealThreads(THREADS_FOR_TOOLS)
        self.agent = agent.replace(store=store, offload=steps, offload_tools=tools)
        self.offload = RealThreads(THREADS_FOR_REQUESTS)
        self.log = self._open_log(options.redis)
        self.metrics = Metrics()
        self.runner = Runner(self.log, options, self.metrics)
        self.identities = Identities(secret, options.api_keys, identify)
        self._started = threading.Lock()
        load_prices()  # Else the first turn to end would hold up all the others.

    @property
    def caller(self) -> Identity:
        return g.ontoken_caller

    @caller.setter
    def caller(self, identity: Identity) -> None:
        g.ontoken_caller = identity

    @property
    def account(self) -> str | None:
        """Whom the request's turn counts against. Nameless callers on this machine go free."""
        address = request.remote_addr or "localhost"
        return self.caller.owner or (None if is_loopback(address) else address)

    def starter(self, message: str, **details: Any) -> Start:
        owner, user = self.caller
        return partial(self.agent.start, message, owner=owner, user=user, **details)

    def submit(self, message: str, conversation_id: str | None, request_id: str | None) -> Reply:
        """Set a streamed turn going. Only the reply's ids are meant to be read."""
        start = self.starter(message, conversation_id=conversation_id, request_id=request_id)
        try:
            return self.runner.stream(start, self.account).reply
        except Repeated as repeated:
            return self.agent.reply(repeated.turn_id)

    def answer(self, message: str, conversation_id: str | None, request_id: str | None) -> Reply:
        """Run a buffered turn to its end or its pause."""
        start = self.starter(message, conversation_id=conversation_id, request_id=request_id)
        try:
            return self.runner.answer(start, self.account)
        except Repeated as repeated:
            return self.agent.wait(repeated.turn_id)

    def resume(self, turn_id: str, decisions: Mapping[str, bool]) -> Reply:
        self.reply(turn_id)
        start = partial(self.agent.start_resume, turn_id, decisions)
        return self.runner.stream(start, self.account).reply

    def retry(self, turn_id: str) -> Reply:
        self.reply(turn_id)
        return self.runner.stream(partial(self.agent.start_retry, turn_id), self.account).reply

    def stop(self, turn_id: str) -> Reply:
        if self.reply(turn_id).status == "running":
            self.log.announce_stop(turn_id)
        return self.agent.stop(turn_id)

    def reply(self, turn_id: str) -> Reply:
        turn = self.agent.turn(turn_id)
        self._check(turn.owner, "turn")
        return self.agent.present(turn)

    def events(self, turn_id: str, after: int = 0) -> Iterator[bytes]:
        """For a turn that `submit` or `reply` has just shown to be the caller's."""
        return follow(self.agent, self.log, turn_id, after, self.options.heartbeat_seconds)

    def conversations(
        self, query: str = "", limit: int = 50, offset: int = 0
    ) -> list[Conversation]:
        owner = self.caller.owner
        return self.agent.records.conversations.of(owner, query, limit, offset) if owner else []

    def check_conversation(self, conversation_id: str) -> None:
        self._check(self.agent.records.conversations.get(conversation_id).owner, "conversation")

    def conversation(self, conversation_id: str) -> Conversation:
        self.check_conversation(conversation_id)
        return self.agent.conversation(conversation_id)

    def rename(self, conversation_id: str, title: str) -> None:
        self.check_conversation(conversation_id)
        self.agent.records.conversations.rename(conversation_id, title)

    def delete(self, conversation_id: str) -> None:
        self.check_conversation(conversation_id)
        self.agent.delete(conversation_id)

    def start(self) -> None:
        """Begin the background work, once any fork is behind. Later calls do nothing."""
        if not self._started.acquire(blocking=False):
            return
        self.agent.records.stay_alive()
        self.log.start()
        if self.options.expire_days:
            seconds = self.options.expire_days * 24 * 3600
            threading.Thread(target=self._expire, args=[seconds], daemon=True).start()

    def shut_down(self, seconds: float) -> None:
        """Refuse new turns, give running ones that long, and mark the rest as interrupted."""
        self.runner.drain(seconds)
        time.sleep(0.2)  # For readers and Redis to be sent the last events.
        self.metrics.leave()

    def _open_log(self, redis_url: str | None) -> EventLog:
        if not redis_url:
            return MemoryLog()
        if not find_spec("redis"):
            raise needs_extra("Redis")
        from .redis_log import RedisLog

        return RedisLog(redis_url, self.agent.records.keeper.stop)

    def _expire(self, seconds: float) -> None:
        while True:
            with suppress(AgentError):
                self.agent.records.conversations.expire(seconds)
            time.sleep(min(seconds / 2, 60))

    def _check(self, owner: str | None, what: str) -> None:
        if owner not in (None, self.caller.owner):
            raise NotFound(f"There is no such {what}.")
