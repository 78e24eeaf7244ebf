"""One HTTP exchange with a vendor: pooled, bounded, and failing only with typed errors."""

import os
import ssl
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from http.client import HTTPException
from typing import Any
from urllib.parse import urlsplit

import msgspec
import requests
from requests.adapters import HTTPAdapter
from urllib3 import HTTPResponse, Timeout
from urllib3.exceptions import HTTPError

from .cancel import Cancel, Cancelled
from .errors import (
    BadSetting,
    Blame,
    ProviderError,
    ResponseTooLarge,
    Stalled,
    StreamCut,
    Unreachable,
)
from .retry import retry_after
from .tls import tls_context
from .wire import READ_BYTES, Watch, Watched, current_watch

IDLE_CONNECTIONS = 2048
MAX_EVENT_BYTES = 16 * 2**20
MAX_STREAM_BYTES = 128 * 2**20
REFUSAL_SECONDS = 5.0
DRAIN_SECONDS = 0.1
CA_VARIABLES = ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE", "SSL_CERT_DIR")


class _OneAddress(HTTPAdapter):
    """Works out the route to its one address once, where requests does so for every request."""

    def __init__(self, request: requests.PreparedRequest, proxies: Any, tls: Any) -> None:
        super().__init__(pool_maxsize=IDLE_CONNECTIONS)
        self.pid = os.getpid()
        self._tls = tls
        self._target = super().request_url(request, proxies)
        self._pool: Any = super().get_connection_with_tls_context(request, True, proxies)
        base = self._pool.ConnectionCls
        bases = (Watched,) if issubclass(Watched, base) else (Watched, base)
        self._pool.ConnectionCls = type(base.__name__, bases, {})

    def build_connection_pool_key_attributes(self, *args: Any, **kwargs: Any) -> Any:
        host, pool = super().build_connection_pool_key_attributes(*args, **kwargs)
        return host, {**pool, "ssl_context": self._tls}

    def proxy_manager_for(self, proxy: str, **proxy_kwargs: Any) -> Any:
        if proxy.startswith("https:"):
            proxy_kwargs["proxy_ssl_context"] = self._tls
        return super().proxy_manager_for(proxy, **proxy_kwargs)

    def get_connection_with_tls_context(self, *args: Any, **kwargs: Any) -> Any:
        return self._pool

    def request_url(self, *args: Any, **kwargs: Any) -> str:
        return self._target

    def cert_verify(self, *args: Any, **kwargs: Any) -> None:
        """The shared TLS context verifies."""

    def build_response(self, req: Any, resp: Any) -> requests.Response:
        response = requests.Response()  # No cookies are kept, so none are parsed.
        response.raw = resp
        return response


class Body:
    """A response's body. Reading it raises `StreamCut`, `Stalled` or `Cancelled`."""

    def __init__(self, raw: HTTPResponse, watch: Watch, blame: Blame) -> None:
        self.watch = watch
        self.content_type = raw.headers.get("content-type", "").lower()
        self._raw = raw
        # urllib3's layer over the body only decompresses, and is a sixth of the cost of a read.
        self._read = watch.response.read1
        if "content-encoding" in raw.headers:
            self._read = partial(raw.read1, decode_content=True)
        self._blame = blame

    def read(self) -> bytes:
        """All that has arrived, or nothing at the end."""
        try:
            return self._read(READ_BYTES)
        except (OSError, HTTPError, HTTPException) as error:
            self.watch.cancel.check()
            if isinstance(first_cause(error), TimeoutError):
                raise self._blame(Stalled, "went silent past its deadline") from None
            raise self._blame(StreamCut, "dropped the connection in mid-answer") from None

    def whole(self) -> bytes:
        data = bytearray()
        while piece := self.read():
            data += piece
            if len(data) > MAX_EVENT_BYTES:
                raise self._blame(ResponseTooLarge, f"sent over {MAX_EVENT_BYTES >> 20} MiB")
        return bytes(data)

    def drain(self) -> None:
        """Read the end of the body, which frees the connection for the next request."""
        self.watch.patience, self.watch.before_read = DRAIN_SECONDS, None
        with suppress(ProviderError, Cancelled):
            self.whole()

    def close(self) -> None:
        """Return the connection to the pool, closed unless the body was read to its end."""
        response = self.watch.response
        finished = response.isclosed() or response.length == 0
        response.close()
        if not finished:
            self._raw.close()
        self._raw.release_conn()


class Transport:
    """Posts JSON to one address. Proxy and CA variables are read when it is made."""

    def __init__(self, url: str, headers: dict[str, str], blame: Blame) -> None:
        self._blame = blame
        self._request = requests.Request("POST", url, headers).prepare()
        "".join(headers.values()).encode("latin-1")  # Fail now, not with every request.
        self._host = urlsplit(url).netloc.rpartition("@")[2]
        self._proxies = requests.utils.get_environ_proxies(url)
        self._trusted = next(filter(None, map(os.environ.get, CA_VARIABLES)), None)
        self._adapter: _OneAddress | None = None

    @contextmanager
    def post(self, data: bytes, cancel: Cancel, connect: float, patience: float) -> Iterator[Body]:
        """Yield the body of a successful response, and close it however the block ends."""
        watch = Watch(cancel, patience)
        with cancel.interrupting(watch.interrupt):
            raw = self._send(data, watch, connect)
            with closing(Body(raw, watch, self._blame)) as body:
                if raw.status >= 300:
                    raise self._refusal(raw, body)
                yield body

    def _send(self, data: bytes, watch: Watch, connect: float) -> HTTPResponse:
        request = requests.PreparedRequest()
        request.method, request.url, request.body = "POST", self._request.url, data
        request.headers = self._request.headers.copy()
        request.headers["Content-Length"] = str(len(data))
        timeout: Any = Timeout(connect=connect, read=watch.patience)
        adapter, token = self._own_adapter(), current_watch.set(watch)
        try:
            return adapter.send(request, stream=True, timeout=timeout).raw
        except (OSError, HTTPError) as error:
            watch.cancel.check()
            if watch.patience <= 0.01:
                raise self._blame(Stalled, "did not answer before its deadline") from None
            cause = first_cause(error)
            failure = self._blame(Unreachable, f"could not be reached at {self._host}: {cause}")
            if not isinstance(cause, ssl.SSLCertVerificationError):
                failure.retry_after = 0.0
            raise failure from None
        finally:
            current_watch.reset(token)

    def _own_adapter(self) -> _OneAddress:
        """A forked worker must not share its parent's connections."""
        if self._adapter is None or self._adapter.pid != os.getpid():
            tls = None
            try:
                if str(self._request.url).startswith("https:"):
                    tls = tls_context(self._trusted or requests.utils.DEFAULT_CA_BUNDLE_PATH)
            except OSError as error:
                cause = f"cannot load the certificates in {self._trusted}: {error}"
                raise self._blame(BadSetting, cause) from None
            try:
                self._adapter = _OneAddress(self._request, self._proxies, tls)
            except (ValueError, HTTPError) as error:
                # The message would repeat the proxy's address, and with it any password.
                cause = f"cannot use the proxy that the environment names ({type(error).__name__})"
                raise self._blame(BadSetting, cause) from None
        return self._adapter

    def _refusal(self, raw: HTTPResponse, body: Body) -> ProviderError:
        body.watch.patience = min(body.watch.patience, REFUSAL_SECONDS)
        report: Any = ""
        with suppress(ProviderError, msgspec.DecodeError, RecursionError):
            report = body.whole().decode(errors="replace")
            report = msgspec.json.decode(report)
        error = self._blame.reported(report, raw.status)
        error.retry_after = retry_after(error, raw.headers)
        return error


def first_cause(error: BaseException) -> BaseException:
    """The system's own error, from under the layers that requests and urllib3 wrap it in."""
    inner = [*error.args, getattr(error, "reason", None), error.__cause__]
    cause = next((each for each in inner if isinstance(each, BaseException)), None)
    return error if cause is None else first_cause(cause)
