"""The socket beneath a request: read whole, within a deadline, and open to interruption."""

import contextvars
import http.client
import queue
import socket
import ssl
import threading
from collections.abc import Callable
from contextlib import suppress
from time import monotonic
from typing import Any

from urllib3.connection import HTTPConnection
from urllib3.exceptions import ConnectTimeoutError

from .cancel import Cancel, Cancelled

READ_BYTES = 65536
MAX_CHUNK_LINE = 4096
MAX_IDLE_SECONDS = 120


class Watch:
    """Governs the socket of one request.

    `patience` is how many more seconds reads may wait; only waiting uses it up. `rested` is how
    long the latest `before_read` took.
    """

    response: http.client.HTTPResponse

    def __init__(self, cancel: Cancel, patience: float) -> None:
        self.cancel = cancel
        self.patience = patience
        self.before_read: Callable[[], object] | None = None
        self.rested = 0.0
        self._socket: Any = None
        self._tls = False
        self._lock = threading.RLock()

    def hold(self, sock: Any) -> None:
        """Name the socket to interrupt, or None before it goes back to serve another request."""
        with self._lock:
            self._socket = getattr(sock, "socket", sock)  # TLS within a proxy's TLS is a wrapper.
            self._tls = isinstance(self._socket, ssl.SSLSocket)

    def interrupt(self) -> None:
        with self._lock, suppress(OSError):
            if self._socket is not None:
                self._socket.shutdown(socket.SHUT_RDWR)

    def receive(self, sock: Any, limit: int) -> bytes:
        if self.before_read is not None:
            began = monotonic()
            self.before_read()
            self.rested = monotonic() - began
        if self.patience <= 0:
            raise TimeoutError
        if sock.gettimeout() != self.patience:  # Setting it is a system call.
            sock.settimeout(self.patience)
        began = monotonic()
        try:
            data = sock.recv(limit)
        finally:
            self.patience -= monotonic() - began
            if self.cancel.cancelled:  # An interrupted read looks like an error or a clean end.
                raise Cancelled
        return _with_waiting_records(sock, data, limit) if self._tls and data else data


def _with_waiting_records(sock: Any, first: bytes, limit: int) -> bytes:
    """TLS gives one record per read, and vendors send a record per token."""
    data = bytearray(first)
    sock.settimeout(0)
    with suppress(OSError):  # Nothing more for now. A broken socket fails the next read too.
        while len(data) < limit and (record := sock.recv(limit - len(data))):
            data += record
    return bytes(data)


# Carries a request's watch through requests and urllib3 to the connection that they pick.
current_watch: contextvars.ContextVar[Watch] = contextvars.ContextVar("current_watch")


class _SocketFile:
    """Stands in for a socket and for the file that `http.client` makes of it."""

    def __init__(self, sock: Any) -> None:
        self._socket = sock
        self._watch = current_watch.get()
        self._keep_open = sock.makefile("rb", 0)  # A close-delimited body outlives its connection.
        self._unread = b""

    def makefile(self, mode: str) -> _SocketFile:
        return self

    def readline(self, limit: int) -> bytes:
        while not (end := self._unread.find(b"\n") + 1):
            more = len(self._unread) < limit and self._watch.receive(self._socket, READ_BYTES)
            if not more:
                return self.read1(limit) if self._unread else b""
            self._unread += more
        return self.read1(end)

    def read1(self, limit: int) -> bytes:
        if not self._unread:
            return self._watch.receive(self._socket, limit) if limit else b""
        data, self._unread = self._unread[:limit], self._unread[limit:]
        return data

    def flush(self) -> None:
        pass

    def close(self) -> None:
        self._watch.hold(None)
        self._keep_open.close()


class _Response(http.client.HTTPResponse):
    """Its `read1` returns every chunk that has arrived, where the standard one returns one."""

    def __init__(self, sock: Any, *args: Any, **kwargs: Any) -> None:
        file: Any = _SocketFile(sock)
        super().__init__(file, *args, **kwargs)
        current_watch.get().response = self
        self._partial_line = b""
        self._chunk_owes = 0
        self._in_trailer = False

    def read1(self, n: int = READ_BYTES) -> bytes:
        if not self.chunked:
            return super().read1(n)
        while self.fp is not None:
            data = self.fp.read1(n)
            if not data or len(self._partial_line) > MAX_CHUNK_LINE:
                raise http.client.IncompleteRead(b"")
            if body := self._unchunk(self._partial_line + data):
                return body
        return b""

    def _unchunk(self, data: bytes) -> bytes:
        # A chunk is a line with its size, that many bytes, and a line break, which `owes` counts.
        at, size, pieces = 0, len(data), []
        if owes := self._chunk_owes:
            pieces.append(data[: max(owes - 2, 0)])
            at = owes
        while (end := data.find(b"\n", at) + 1) > 0:
            if self._in_trailer:
                if not data[at:end].strip():
                    self.close()
                    break
                at = end
                continue
            try:
                length = int(data[at:end].partition(b";")[0], 16)
            except ValueError:
                length = -1
            if length > 0:
                pieces.append(data[end : end + length])
                at = end + length + 2
            elif length == 0:
                self._in_trailer, at = True, end
            else:
                raise http.client.HTTPException("the body's chunks are malformed")
        self._chunk_owes, self._partial_line = max(at - size, 0), data[at:]
        return b"".join(pieces)


class Watched(HTTPConnection):
    """Mixed into a pool's connection class, this puts it under the current `Watch`."""

    response_class = _Response
    _last_request = 0.0

    @property
    def is_connected(self) -> bool:
        """Gateways drop an idle connection without a word, and a request on it would stall."""
        return monotonic() - self._last_request < MAX_IDLE_SECONDS and super().is_connected

    def connect(self) -> None:
        """Connect on a thread, since nothing can interrupt a name look-up or a handshake."""
        cancel, connect = current_watch.get().cancel, super().connect
        outcomes: queue.SimpleQueue[Exception | None] = queue.SimpleQueue()
        claim = threading.Lock()

        def work() -> None:
            outcome = None
            try:
                connect()
            except Exception as error:
                outcome = error
            if claim.acquire(blocking=False):
                outcomes.put(outcome)
            else:
                self.close()

        with cancel.interrupting(lambda: outcomes.put(None)):
            context = contextvars.copy_context()
            threading.Thread(target=context.run, args=(work,), daemon=True).start()
            try:
                failure = outcomes.get(timeout=self.timeout)  # pyright: ignore[reportArgumentType]
            except queue.Empty:
                failure = ConnectTimeoutError(self, "connecting timed out")
            finally:
                claim.acquire(blocking=False)  # From here on, a late connection closes itself.
        cancel.check()
        if failure is not None:
            raise failure

    def request(self, *args: Any, **kwargs: Any) -> None:
        if self.sock is None:
            self.connect()
        watch, self._last_request = current_watch.get(), monotonic()
        watch.hold(self.sock)
        watch.cancel.check()
        self.timeout = watch.patience  # A long upload is not a slow connect.
        super().request(*args, **kwargs)
