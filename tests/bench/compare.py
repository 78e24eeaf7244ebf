"""`ontoken serve`, with its defaults, beside its peers on the same scripted provider.

One server runs at a time, and they alternate, so that a noisy minute hits them all. Each line is
the medians of the rounds. PEERS names a virtual environment with peers/requirements.txt installed.
"""

import argparse
import json
import os
import statistics
import tempfile
from pathlib import Path

from tests.support import ONTOKEN, ROOT, free_port, running, upstream

from . import load

# name: provider's script, turns, turns at once, tokens
WORKLOADS = {
    "first": ("tokens=5", 150, 1, 5),
    "burst": ("tokens=500", 100, 10, 500),
    "paced": ("tokens=500,rate=250", 40, 20, 500),
    "crowd": ("tokens=200,rate=40,wait=300", 200, 200, 200),
    "flood": ("tokens=200,rate=10,wait=300", 2000, 2000, 200),
}


def command(server):
    if server == "ontoken":
        return [ONTOKEN, "serve", "--model", "openai-chat:m"]
    uvicorn = Path(os.environ.get("PEERS", ROOT / ".venv-peers"), "bin/uvicorn")
    app = ["--app-dir", Path(__file__).with_name("peers"), "app:app"]
    return [uvicorn, *app, "--log-level", "error", "--backlog", "4096"]


def run(server, workload):
    script, *shape = WORKLOADS[workload]
    with upstream.serving() as address, tempfile.TemporaryDirectory() as home:
        env = {"OPENAI_BASE_URL": f"{address}/{script}/v1", "OPENAI_API_KEY": "x"}
        env |= {"PEER": server, "ONTOKEN_HOME": home}
        port = free_port()
        with running([*command(server), "--port", port], port, env=os.environ | env) as process:
            return load.measure(port, process.pid, *shape)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--servers", default="ontoken,adr,langchain")
    parser.add_argument("--workloads", default=",".join(WORKLOADS))
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    chosen = options.servers.split(",")
    for workload in options.workloads.split(","):
        # A flood takes minutes a round, so only the fastest peer gets one.
        servers = [name for name in chosen if (name, workload) != ("langchain", "flood")]
        rounds = [[run(server, workload) for server in servers] for _ in range(options.rounds)]
        for server, rows in zip(servers, zip(*rounds, strict=True), strict=True):
            medians = {key: statistics.median_low(row[key] for row in rows) for key in rows[0]}
            medians["failed"] = sum(row["failed"] for row in rows)
            print(json.dumps({"workload": workload, "server": server, **medians}), flush=True)


if __name__ == "__main__":
    main()
