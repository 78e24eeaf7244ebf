"""20,000 turns, a fifth of them stopped and a fifth with readers who leave.

After each 4,000 the server is left to go quiet, and its memory, sockets and greenlets are counted.
"""

import json
import re
import signal
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import requests

from tests.support import eventually, upstream
from tests.support.server import serving, until

TURNS, ROUNDS, AT_ONCE = 20_000, 5, 30
COUNTING_AGENT = """
import gc, signal
import greenlet
from ontoken.agent import Agent

def count(*_):
    alive = sum(isinstance(each, greenlet.greenlet) and not each.dead for each in gc.get_objects())
    print(f"greenlets={alive}", flush=True)

signal.signal(signal.SIGUSR1, count)
agent = Agent("openai-chat:m")
"""


def turn(api, number):
    turn_id = api.submit(f"Question {number}")
    with api.following(turn_id) as stream:
        until(stream, "w0 ")
        if number % 5 == 0:
            return "left"
        if number % 5 == 1:
            api.post(f"/api/turns/{turn_id}/stop")
        return list(stream)[-1].data.get("status", "failed")


def census(api, address):
    eventually(lambda: not requests.get(f"{address}/stats").json()["open"])
    time.sleep(2)
    api.process.send_signal(signal.SIGUSR1)
    time.sleep(1)
    process, port = psutil.Process(api.process.pid), int(address.rpartition(":")[2])
    peers = [each.raddr.port for each in process.net_connections() if each.raddr]
    return {
        "rss_mib": round(process.memory_info().rss / 2**20),
        "reader_sockets": len(peers) - peers.count(port),
        "pooled_sockets": peers.count(port),
        "open_files": process.num_fds(),
        "greenlets": int(re.findall(r"greenlets=(\d+)", api.process.output())[-1]),
    }


def main():
    with upstream.serving() as address, tempfile.TemporaryDirectory() as folder:
        (agent := Path(folder, "agent.py")).write_text(COUNTING_AGENT)
        env = {"OPENAI_BASE_URL": f"{address}/tokens=40,rate=200/v1", "ONTOKEN_HOME": folder}
        with serving("--agent", agent, env=env) as api, ThreadPoolExecutor(AT_ONCE) as pool:
            size = TURNS // ROUNDS
            for done in range(size, TURNS + 1, size):
                outcomes = Counter(pool.map(turn, [api] * size, range(size)))
                print(json.dumps({"turns": done, **outcomes, **census(api, address)}), flush=True)


if __name__ == "__main__":
    main()
