"""What the page costs a browser: its first load, and long answers at 250 tokens a second.

    python -m tests.bench.page [SHAPE ...]

Times are the tab's main thread's, from a Chromium trace.
"""

import gzip
import json
import sys
import tempfile
from itertools import count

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


def stream(browser, url, folder, shape, size):
    """The main thread's tasks."""
    with visitor(browser, url) as visit:
        chat = visit()
        browser.start_tracing(
            categories=["disabled-by-default-devtools.timeline", "blink.user_timing"]
        )
        chat.page.evaluate("name => void performance.mark(name)", shape)
        chat.ask(f"{shape} {size}")
        Script(folder, f"{shape} {size}").say(answer(shape, size), size=TOKEN, rate=RATE).end()
        chat.page.wait_for_timeout(size / TOKEN / RATE * 1000 + 500)
        # Playwright's `expect` would run a long script of its own in the traced page.
        chat.page.wait_for_function("() => document.querySelector('[data-status=completed]')")
        events = json.loads(browser.stop_tracing())["traceEvents"]
    thread = next((e["pid"], e["tid"]) for e in events if e["name"] == shape)
    tasks = [e for e in events if e["name"] == "RunTask" and "tdur" in e]
    return [e for e in tasks if (e["pid"], e["tid"]) == thread]


def main(shapes):
    with (
        tempfile.TemporaryDirectory() as folder,
        serving_puppet(folder) as api,
        chromium() as browser,
    ):
        print(json.dumps(first_load(browser, api.url)), flush=True)
        runs = {
            shape: [stream(browser, api.url, folder, shape, size) for size in (20_000, 40_000)]
            for shape in shapes
        }
    for shape, (short, long) in runs.items():
        costs = [sum(task["tdur"] for task in run) / 1000 for run in (short, long)]
        figures = {
            "cpu_ms_20kb": round(costs[0]),
            "cpu_ms_40kb": round(costs[1]),
            "ratio": round(costs[1] / costs[0], 2),
            "longest_task_cpu_ms": round(max(task["tdur"] for task in long) / 1000, 1),
            "longest_task_wall_ms": round(max(task["dur"] for task in long) / 1000, 1),
        }
        print(json.dumps({"shape": shape, **figures}))


if __name__ == "__main__":
    main(sys.argv[1:] or ["prose", "code", "table"])
