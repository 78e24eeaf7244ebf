"""Evaluation against a provider that takes 200 ms, 50 cases at a time: wall time and memory.

Each run has a process of its own. The time includes reading the cases and writing the reports.
"""

import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from ontoken.agent import Agent
from ontoken.agent.eval import evaluate
from ontoken.providers import OpenAICompatible
from tests.support import ROOT
from tests.support.upstream import serving

WAIT_MS, AT_ONCE = 200, 50


def peak_mb():
    unit = 2**20 if sys.platform == "darwin" else 2**10
    return round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / unit, 1)


def measure(root, count):
    agent = Agent(OpenAICompatible("m", base_url=f"{root}/wait={WAIT_MS},tokens=100/v1"))
    agent.ask("Start up.")
    with tempfile.TemporaryDirectory() as folder:
        cases = Path(folder, "cases.csv")
        rows = (f"c{n},What is the answer to question {n}?,w{n % 125}\n" for n in range(count))
        cases.write_text("id,question,expected\n" + "".join(rows))
        started_mb, cpu, began = peak_mb(), time.process_time(), time.perf_counter()
        (summary,) = evaluate(agent, cases, out=Path(folder, "out"), concurrency=AT_ONCE).summaries
        seconds, cpu = time.perf_counter() - began, time.process_time() - cpu
    assert (summary.passed, summary.errors) == (count * 4 // 5, 0), summary
    ideal = count / AT_ONCE * WAIT_MS / 1000
    figures = {"cases": count, "seconds": round(seconds, 2), "ratio": round(seconds / ideal, 3)}
    figures["cpu_ms_per_case"] = round(cpu / count * 1000, 2)
    print(json.dumps(figures | {"started_mb": started_mb, "peak_mb": peak_mb()}))


def main():
    with serving() as root:
        for count in ["1000"] * 9 + ["10000"]:
            command = [sys.executable, "-m", "tests.bench.evaluation", root, count]
            subprocess.run(command, cwd=ROOT, check=True)


if __name__ == "__main__":
    measure(sys.argv[1], int(sys.argv[2])) if sys.argv[1:] else main()
