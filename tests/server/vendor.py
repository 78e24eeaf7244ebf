"""A strict Chat Completions provider whose every token a test can hold back."""

import json
import select
import threading
import uuid
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support import upstream

SILENCE = threading.Event()  # Never set.
NO_HEADERS = object()
WIRE = upstream.OpenAI()


class Script:
    """Answers `message`, one list per call, of texts, (tool, arguments) and events to wait for."""

    def __init__(self, answers):
        self.message = f"Question {uuid.uuid4().hex}"
        self.answers, self.requests = answers, []
        self.hung_up = threading.Event()


def unpaired(messages):
    calls = [call["id"] for message in messages for call in message.get("tool_calls") or []]
    return calls != [message["tool_call_id"] for message in messages if message["role"] == "tool"]


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *args):
        pass

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if unpaired(body["messages"]):
            return self.send_error(400, "A tool call has no result")
        asked = [each["content"] for each in body["messages"] if each["role"] == "user"][-1]
        script = self.server.scripts[asked]
        answer = script.answers[min(len(script.requests), len(script.answers) - 1)]
        script.requests.append(body)
        try:
            self.play(answer, body.get("stream"))
        except OSError:
            script.hung_up.set()
        return None

    def play(self, answer, streamed):
        if NO_HEADERS in answer:
            self.wait_for(SILENCE)
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream" if streamed else "application/json")
        self.end_headers()
        words = [step for step in answer if isinstance(step, str)]
        calls = [
            {
                "index": i,
                "id": "call_0",
                "function": {"name": name, "arguments": json.dumps(values)},
            }
            for i, (name, values) in enumerate(step for step in answer if isinstance(step, tuple))
        ]
        for step in answer:
            if isinstance(step, threading.Event):
                self.wait_for(step)
            elif isinstance(step, str) and streamed:
                self.wfile.write(WIRE.token(step))
        if not streamed:
            self.wfile.write(json.dumps(WIRE.whole("".join(words), len(words), calls)).encode())
        else:
            self.wfile.write(WIRE.streamed_calls(calls) if calls else WIRE.end("", len(words)))

    def wait_for(self, gate):
        while not gate.is_set():
            if select.select([self.connection], [], [], 0.005)[0]:
                raise ConnectionResetError


class Vendor(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.scripts = {}
        self.url = f"http://127.0.0.1:{self.server_port}/v1"

    def script(self, *answers):
        script = Script(answers)
        self.scripts[script.message] = script
        return script


@contextmanager
def vendor_running():
    with Vendor() as vendor:
        threading.Thread(target=vendor.serve_forever, args=[0.05], daemon=True).start()
        yield vendor
        vendor.shutdown()
