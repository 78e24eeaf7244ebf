"""What the page costs a browser: its first load, and long answers at 250 tokens a second.

    python -m tests.bench.page [SHAPE ...]

Times are the tab's main thread's, from a Chromium trace. The shapes stream side by side, each in
a process of its own, so on a small machine the wall time of a task includes waiting for a core.
"""

import gzip
import json
import sys
import tempfile
from contextlib import ExitStack
from itertools import count

from playwright.sync_api import expect

from tests.support.browser import chromium, visitor
from tests.templates.puppet import Script, serving_puppet

RATE, TOKEN = 250, 4
SENTENCE = "Order {n} was **packed** on time, and the `carrier` took it the next day [1]. "
SHAPES = {
    "prose": ("", f"## Part {{n}}\n\n{SENTENCE * 3}\n\n- {SENTENCE}\n- {SENTENCE}\n\n"),
    "code": ("```python\n", "total_{n} = price({n}) * quantity + 1\n"),
    "table": (
        "| Order | Item | Count | Total |\n|---|---|--:|--:|\n",
        "| A{n} | Kettle | 2 | $84 |\n",
    ),
    "list": ("", "- Order {n} was **packed** on time\n"),
    "paragraph": ("", SENTENCE),
}


def answer(shape, size):
    text, repeated = SHAPES[shape]
    numbers = count()
    while len(text) < size:
        text += repeated.format(n=next(numbers))
    return text


def first_load(browser, url):
    with visitor(browser, url) as visit:
        page = visit().page
        files = page.evaluate(
            "performance.getEntriesByType('resource').map(f => f.encodedBodySize)"
        )
        html = len(gzip.compress(page.request.get(url).body()))
    return {"first_load_gzipped_kb": round((html + sum(files)) / 1000, 1), "files": len(files) + 1}


def stream(browser, url, folder, shapes, size):
    """Each shape's main-thread tasks."""
    with ExitStack() as stack:
        chats = {shape: stack.enter_context(visitor(browser, url))() for shape in shapes}
        browser.start_tracing(
            categories=["disabled-by-default-devtools.timeline", "blink.user_timing"]
        )
        for shape, chat in chats.items():
            chat.page.evaluate("name => void performance.mark(name)", shape)
            chat.ask(f"{shape} {size}")
            Script(folder, f"{shape} {size}").say(answer(shape, size), size=TOKEN, rate=RATE).end()
        chat.page.wait_for_timeout(size / TOKEN / RATE * 1000 + 500)
        for chat in chats.values():
            expect(chat.turn).to_have_attribute("data-status", "completed")
        events = json.loads(browser.stop_tracing())["traceEvents"]
    threads = {e["name"]: (e["pid"], e["tid"]) for e in events if e["name"] in shapes}
    tasks = [e for e in events if e["name"] == "RunTask" and "tdur" in e]
    return {s: [e for e in tasks if (e["pid"], e["tid"]) == threads[s]] for s in shapes}


def main(shapes):
    with (
        tempfile.TemporaryDirectory() as folder,
        serving_puppet(folder) as api,
        chromium() as browser,
    ):
        print(json.dumps(first_load(browser, api.url)), flush=True)
        short, long = (stream(browser, api.url, folder, shapes, n) for n in (20_000, 40_000))
    for shape in shapes:
        costs = [sum(task["tdur"] for task in run[shape]) / 1000 for run in (short, long)]
        figures = {
            "cpu_ms_20kb": round(costs[0]),
            "cpu_ms_40kb": round(costs[1]),
            "ratio": round(costs[1] / costs[0], 2),
            "longest_task_cpu_ms": round(max(task["tdur"] for task in long[shape]) / 1000, 1),
            "longest_task_wall_ms": round(max(task["dur"] for task in long[shape]) / 1000, 1),
        }
        print(json.dumps({"shape": shape, **figures}))


if __name__ == "__main__":
    main(sys.argv[1:] or ["prose", "code", "table"])
