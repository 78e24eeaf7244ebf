"""A loopback server whose every byte a test decides, and the three dialects to speak through it."""

import json
import socket
import threading
from contextlib import suppress
from dataclasses import dataclass

from ontoken.providers import Anthropic, Message, OpenAI, OpenAICompatible, Params
from tests.support import upstream
from tests.support.upstream import STREAM_HEAD, chunk, record

HI = [Message("user", "Hi")]
KEY = "sk-secret-0123456789"
DONE = b"data: [DONE]\n\n"


@dataclass
class Dialect:
    adapter: type
    suffix: str
    wire: object

    def at(self, url, model="m", **options):
        return self.adapter(model, base_url=url + self.suffix, api_key=KEY, **options)

    def events(self, *pieces):
        ending = self.wire.end("".join(pieces), len(pieces))
        return [self.wire.start(), *map(self.wire.token, pieces), ending]


CHAT = Dialect(OpenAICompatible, "/v1", upstream.OpenAI())
RESPONSES = Dialect(OpenAI, "/v1", upstream.Responses())
MESSAGES = Dialect(Anthropic, "", upstream.Anthropic())
DIALECTS = {"chat": CHAT, "responses": RESPONSES, "messages": MESSAGES}


def streamed(provider, messages=HI, **params):
    deltas = []
    return provider.complete(messages, Params(**params), deltas.append), deltas


def sse(*events):
    """A whole response, with a chunk for each event, given as bytes or as JSON."""
    events = [event if isinstance(event, bytes) else record(event) for event in events]
    return STREAM_HEAD + b"".join(map(chunk, events)) + chunk(b"")


def reply(body, status=200, **headers):
    body = body if isinstance(body, bytes) else json.dumps(body).encode()
    headers = {"content_type": "application/json", "content_length": len(body), **headers}
    lines = "".join(f"{name.replace('_', '-')}: {value}\r\n" for name, value in headers.items())
    return f"HTTP/1.1 {status} X\r\n{lines}\r\n".encode() + body


def choice(finish=None, **delta):
    return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}


def silent_after(data=b""):
    def respond(sock):
        sock.sendall(data)
        sock.recv(1)

    return respond


@dataclass
class Request:
    target: str
    headers: dict
    body: dict


class Mock:
    """Answers each request with the next response, and then the last again.

    A response is bytes, or a function of the socket, which is closed once it returns.
    """

    def __init__(self, *responses, tls=None):
        self.responses, self.requests, self.connections, self.closed = list(responses), [], 0, 0
        self._tls, self._sockets = tls, []
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}"
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self):
        for sock in [self._listener, *self._sockets]:
            with suppress(OSError):
                sock.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                sock = self._listener.accept()[0]
                sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                self.connections += 1
                threading.Thread(target=self._serve, args=(sock,), daemon=True).start()

    def _serve(self, sock):
        with suppress(OSError), sock:
            sock = self._tls.wrap_socket(sock, server_side=True) if self._tls else sock
            self._sockets.append(sock)
            with sock, sock.makefile("rb") as file:
                while (line := file.readline()) and self._answer(line, file, sock):
                    pass
        self.closed += 1

    def _answer(self, line, file, sock):
        fields = (text.decode().strip().partition(": ") for text in iter(file.readline, b"\r\n"))
        headers = {name.lower(): value for name, _, value in fields}
        body = json.loads(file.read(int(headers.get("content-length", 0))) or "{}")
        self.requests.append(Request(line.split()[1].decode(), headers, body))
        response = self.responses.pop(0) if self.responses[1:] else self.responses[0]
        if callable(response):
            response(sock)
            return False
        sock.sendall(response)
        return True
