"""Indexing and search at 10,000 and 100,000 passages: `python -m tests.bench.index [KIND ...]`.

KIND is `prose` (Markdown files of made-up words, as frequent as a language's) or `rows` (one CSV
file of orders). Each measurement runs in a fresh process, and searches by keyword.
"""

import json
import os
import random
import resource
import subprocess
import sys
import tempfile
import time
from itertools import accumulate
from pathlib import Path

SIZES = (10_000, 100_000)
QUESTIONS = 200


def write_prose(folder, size, chance):
    syllables = [a + b for a in "bdfgklmnprtvz" for b in "aiou"]
    words = ["".join(chance.choices(syllables, k=chance.randint(2, 4))) for _ in range(50_000)]
    zipf = list(accumulate(1 / rank for rank in range(10, len(words) + 10)))
    questions = []
    for file in range(size // 10):
        sections = []
        for _ in range(10):
            said = [chance.choices(words, cum_weights=zipf, k=16) for _ in range(4)]
            text = " ".join(f"The {' '.join(sentence)}." for sentence in said)
            sections.append(f"## {said[0][0]}\n\n{text}\n")
        (folder / f"{file}.md").write_text("\n".join(sections))
        questions.append(f"What is the {' '.join(chance.sample(said[1], chance.randint(2, 8)))}?")
    return chance.sample(questions, QUESTIONS)


def write_rows(folder, size, chance):
    items, states = ["tent", "jacket", "stove", "lamp"], ["delivered", "shipped", "cancelled"]
    rows = (
        f"A{n},Customer {n % 5000},{chance.choice(items)},{chance.choice(states)}\n"
        for n in range(size)
    )
    (folder / "orders.csv").write_text("order_id,customer,item,status\n" + "".join(rows))
    forms = ["What is the status of order A{}?", "Which {1} orders were {2}?", "order status"]
    return [
        chance.choice(forms).format(chance.randrange(size), *map(chance.choice, (items, states)))
        for _ in range(QUESTIONS)
    ]


def measure(folder, questions):
    began, cpu = time.perf_counter(), time.process_time()
    from ontoken.agent.documents import Documents

    documents = Documents(folder, embeddings=None)
    documents.refresh()
    figures = {
        "s": time.perf_counter() - began,
        "cpu_s": time.process_time() - cpu,
        "peak_mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,
    }
    times = []
    for question in questions:
        began = time.perf_counter()
        assert documents.search(question)
        times.append((time.perf_counter() - began) * 1000)
    if times:
        times.sort()
        figures |= {"p50_ms": times[len(times) // 2], "p95_ms": times[len(times) * 95 // 100]}
    print(json.dumps({name: round(value, 2) for name, value in figures.items()}))


def in_fresh_process(folder, questions):
    code = f"from tests.bench.index import measure; measure({str(folder)!r}, {questions!r})"
    environment = os.environ | {"ONTOKEN_HOME": f"{folder}/.home"}
    return json.loads(subprocess.check_output([sys.executable, "-c", code], env=environment))


def main():
    writers = {"prose": write_prose, "rows": write_rows}
    for kind in sys.argv[1:] or writers:
        for size in SIZES:
            with tempfile.TemporaryDirectory() as folder:
                questions = writers[kind](Path(folder), size, random.Random(1))
                built, opened = (in_fresh_process(folder, asked) for asked in ([], questions))
            figures = {f"index_{name}": value for name, value in built.items()}
            figures |= {"open_s": opened["s"]}
            figures |= {f"search_{name}": opened[name] for name in ("p50_ms", "p95_ms")}
            print(json.dumps({"kind": kind, "passages": size, **figures}), flush=True)


if __name__ == "__main__":
    main()
