"""HTTP to an ontoken server, failing only with typed errors."""

import json
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlsplit

import msgspec
import requests
import sseclient
from requests.adapters import HTTPAdapter
from requests.auth import AuthBase
from urllib3.exceptions import HTTPError, MaxRetryError

from ..agent import AgentError, BadInput, Conflict, NotFound, Reply, Unavailable
from ..agent.errors import error_of
from ..agent.reply import Failure
from ..providers.transport import first_cause

EVENT_STREAM = "text/event-stream"
CONNECT_SECONDS = 10
IDLE_CONNECTIONS = 256


class Dropped(Unavailable):
    """No whole answer came from the server, which may or may not have had the request."""


class Unsent(Dropped):
    """The server certainly has not had the request."""


class _Refusal(msgspec.Struct):
    """An error's body. It names a turn if the error is how that turn ended."""

    error: Failure
    turn_id: str | None = None


class Patience:
    """Paces the attempts to get through. One outage may last `seconds`."""

    def __init__(self, seconds: float) -> None:
        self.retrying = False
        self._seconds = seconds
        self._outage_began: float | None = None

    def restore(self) -> None:
        self.retrying, self._outage_began = True, None

    def wait(self, error: AgentError) -> None:
        """Rest before the next attempt, or raise `error` if none is in order.

        A first request that was refused or never sent has started nothing, so it fails at once.
        """
        is_lost = isinstance(error, Dropped) and not isinstance(error, Unsent)
        if not (is_lost or (self.retrying and error.retryable and not error.reply)):
            raise error
        self.retrying, self._outage_began = True, self._outage_began or time.monotonic()
        if (lasted := time.monotonic() - self._outage_began) >= self._seconds:
            raise error
        time.sleep(min(0.02 + lasted / 2, 1))


class Connection:
    """`silence` is how many seconds without a byte count as a lost connection."""

    def __init__(
        self, url: str, api_key: str | None, silence: float, reconnect_seconds: float = 0
    ) -> None:
        self.url = url.strip().rstrip("/")
        self._silence, self._reconnect_seconds = silence, reconnect_seconds
        try:
            requests.Request("GET", self.url).prepare()
            parts = urlsplit(self.url)
        except ValueError:
            parts = urlsplit("")
        if parts.scheme not in ("http", "https") or parts.query or parts.fragment:
            raise BadInput("Give the server's address in the form http://127.0.0.1:8000.")
        self.host = parts.netloc.rpartition("@")[2]
        self._session = requests.Session()
        self._session.mount(f"{parts.scheme}://", HTTPAdapter(pool_maxsize=IDLE_CONNECTIONS))
        if key := (api_key or "").strip():
            if not (key.isascii() and key.isprintable()):
                raise BadInput("The API key has a character that cannot be sent in a header.")
            self._session.auth = _Bearer(key)  # As a plain header, ~/.netrc would replace it.

    def close(self) -> None:
        self._session.close()

    def patience(self) -> Patience:
        return Patience(self._reconnect_seconds)

    def call[T](
        self,
        method: str,
        path: str,
        shape: type[T],
        body: Any = None,
        already_done: Callable[[], T | None] = lambda: None,
    ) -> T:
        """Send a request until it is answered.

        One that got through but lost its answer may be refused when it is sent again.
        `already_done` is then asked for the lost answer.
        """
        patience = self.patience()
        while True:
            try:
                return self.call_once(method, path, shape, body)
            except AgentError as error:
                may_be_done = patience.retrying and isinstance(error, Conflict | NotFound)
                if may_be_done and (answer := already_done()):
                    return answer
                patience.wait(error)

    def call_once[T](self, method: str, path: str, shape: type[T], body: Any = None) -> T:
        with self.open(method, path, body) as response:
            return self.decode(response.content or b"null", shape)

    @contextmanager
    def open(
        self, method: str, path: str, body: Any = None, headers: dict[str, str] | None = None
    ) -> Iterator[requests.Response]:
        """Yield a successful response, or raise the server's error or `Dropped`."""
        with self._dropping():
            response = self._session.request(
                method,
                self.url + path,
                data=None if body is None else _encode(body),
                headers={"Content-Type": "application/json", **(headers or {})},
                timeout=(CONNECT_SECONDS, self._silence),
                allow_redirects=False,
                stream=True,
            )
        with response, self._dropping():
            if response.status_code >= 300:
                raise self._refusal(response)
            yield response

    def events(
        self, response: requests.Response, on_life: Callable[[], object] = lambda: None
    ) -> Iterator[Any]:
        """The stream's whole events, each as it arrives. `on_life` hears heartbeats too."""
        if EVENT_STREAM not in response.headers.get("Content-Type", ""):
            raise self._stranger("something other than an event stream")
        return sseclient.SSEClient(_whole_records(response, on_life)).events()

    def decode[T](self, data: bytes | str, shape: type[T]) -> T:
        try:
            return msgspec.json.decode(data, type=shape)
        except msgspec.DecodeError:
            raise self._stranger("data that is not ontoken's") from None

    @contextmanager
    def _dropping(self) -> Iterator[None]:
        try:
            yield
        except (requests.RequestException, HTTPError) as error:
            cause = first_cause(error)
            if any(isinstance(each, MaxRetryError) for each in error.args):
                raise Unsent(f"Cannot reach the server at {self.host}: {cause}.") from None
            raise Dropped(f"Lost the connection to {self.host}: {cause}.") from None

    def _refusal(self, response: requests.Response) -> Exception:
        status = response.status_code
        try:
            refusal = msgspec.json.decode(response.content, type=_Refusal)
        except msgspec.DecodeError:
            if status in (502, 503, 504, 524):
                return Dropped(f"The proxy at {self.host} got no answer (status {status}).")
            place = response.headers.get("Location")
            return self._stranger(f"a redirect to {place}" if place else f"status {status}")
        reply = refusal.turn_id and self.call("GET", f"/api/turns/{refusal.turn_id}", Reply)
        return error_of(refusal.error, reply or None)

    def _stranger(self, what: str) -> Unavailable:
        return Unavailable(f"{self.host} answered with {what}: check the address and any proxy.")


class _Bearer(AuthBase):
    def __init__(self, key: str) -> None:
        self._key = key

    def __call__(self, r: requests.PreparedRequest) -> requests.PreparedRequest:
        r.headers["Authorization"] = f"Bearer {self._key}"
        return r


def _encode(body: Any) -> bytes:
    try:
        return json.dumps(body, ensure_ascii=False).encode()
    except TypeError, UnicodeEncodeError:
        raise BadInput("The request holds something that is not valid Unicode text.") from None


def _whole_records(response: requests.Response, on_life: Callable[[], object]) -> Iterator[bytes]:
    """sseclient would pass a record that was cut off as a whole one."""
    held = bytearray()
    while data := response.raw.read1(65536, decode_content=True):
        held += data
        if (end := held.rfind(b"\n\n", -len(data) - 1)) >= 0:
            on_life()
            yield bytes(held[: end + 2])
            del held[: end + 2]
