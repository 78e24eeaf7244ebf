"""Every feature through every interface, at its usual size and at ten times that.

Figures are the median milliseconds of one turn or page load. The terminal's include start-up.
"""

import json
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from ontoken.agent.eval import evaluate
from ontoken.server import Client
from tests.support import ONTOKEN, upstream
from tests.support.server import serving

from . import sized
from .sized import QUESTION

FEATURES = "answer history conversations documents tools envelope transforms failover".split()  # noqa: SIM905
KEY = {"Authorization": "Bearer bench"}


def timed(action, repeats=7):
    times = []
    for _ in range(repeats):
        began = time.perf_counter()
        action()
        times.append(time.perf_counter() - began)
    return round(median(times) * 1000, 1)


def write_documents(folder, count):
    chance = random.Random(0)
    words = [f"{a}{b}{c}" for a in "bdgkmpst" for b in ("al", "en", "or", "iv") for c in "aeoy"]
    for depot in range(count):
        lines = [
            f"Parcel {n} of depot {depot} leaves by {' '.join(chance.choices(words, k=60))}."
            for n in range(15, 20)
        ]
        (folder / f"depot-{depot}.md").write_text("\n\n".join(lines))


def prepare(asker, feature, scale):
    """Fill the store, and return the conversation to go on with, if any."""
    conversation_id = None
    for _ in range({"history": 20 * scale, "conversations": 200 * scale}.get(feature, 1)):
        reply = asker.ask(QUESTION, conversation_id=conversation_id)
        conversation_id = reply.conversation_id if feature == "history" else None
    return reply.conversation_id, conversation_id


def served(feature, scale, env):
    began = time.perf_counter()
    with (
        serving("--agent", sized.__file__, env=env) as api,
        Client(api.url, api_key="bench") as client,
    ):
        figures = {"start": round((time.perf_counter() - began) * 1000)}
        api.headers = KEY
        shown, continued = prepare(client, feature, scale)
        body = {"message": QUESTION, "conversation_id": continued}
        stream = {"Accept": "text/event-stream"}
        pair = [
            {"role": "user", "content": QUESTION},
            {"role": "assistant", "content": "Noon. " * 40},
        ]
        messages = [*pair * (20 * scale if continued else 0), pair[0]]
        completion = {"model": "ontoken", "messages": messages, "stream": True}
        actions = {
            "page": lambda: api.get(f"/c/{shown}").raise_for_status(),
            "sse": lambda: api.request("POST", "/api/chat", stream, json=body).raise_for_status(),
            "json": lambda: api.post("/api/chat", **body).raise_for_status(),
            "client": lambda: client.ask(QUESTION, conversation_id=continued, on_token=id),
            "openai": lambda: api.post("/v1/chat/completions", **completion).raise_for_status(),
            "search": lambda: api.get("/api/conversations?q=absent").raise_for_status(),
        }
        return figures | {name: timed(action) for name, action in actions.items()}


def measure(feature, scale, address, folder):
    os.environ["ONTOKEN_HOME"] = str(folder / "home")
    (documents := folder / "documents").mkdir()
    write_documents(documents, 100 * scale if feature == "documents" else 0)
    settings = [feature, scale, address, str(documents)]
    env = os.environ | {"SIZED": json.dumps(settings), "ONTOKEN_API_KEYS": "bench:bench"}
    agent = sized.build(*settings)
    _, continued = prepare(agent, feature, scale)
    ask = [ONTOKEN, "ask", "--agent", sized.__file__, QUESTION]
    return {
        "sdk": timed(lambda: agent.ask(QUESTION, conversation_id=continued, on_token=id)),
        "eval_case": round(
            timed(lambda: evaluate(agent, [{"question": QUESTION}] * 20), 3) / 20, 1
        ),
        "terminal": timed(lambda: subprocess.run(ask, env=env, check=True, capture_output=True), 3),
        **served(feature, scale, env),
    }


def main():
    with upstream.serving() as address:
        for feature in sys.argv[1:] or FEATURES:
            for scale in (1, 10):
                with tempfile.TemporaryDirectory() as folder:
                    figures = measure(feature, scale, address, Path(folder))
                print(json.dumps({"feature": feature, "scale": scale, **figures}), flush=True)


if __name__ == "__main__":
    main()
