"""What Postgres and Redis cost a turn, and what a second worker gains.

A turn is read "together" with its start, in one request, or "apart", in a second request that goes
to another server if there is one. The scripted provider and the clients share this machine's
cores, so a second worker can show its gain only with four or more.
"""

import argparse
import asyncio
import json
import os
import tempfile
import time
from contextlib import ExitStack, contextmanager
from urllib.parse import urlsplit

from tests.support import upstream
from tests.support.server import serving
from tests.support.services import Postgres, Redis, shared_setup, started

from . import load
from .compare import WORKLOADS

SATURATING = ("tokens=500", 400, 40, 500)


async def fetch(port, line, body=""):
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    head = f"{line} HTTP/1.1\r\nHost: 127.0.0.1\r\nConnection: close\r\nContent-Length: {len(body)}"
    writer.write(f"{head}\r\n\r\n{body}".encode())
    raw = await reader.read()
    writer.close()
    return raw


async def together(ports):
    return (await load.turn(ports[0], openai=False))[1]


async def apart(ports):
    accepted = await fetch(ports[0], "POST /api/turns", '{"message": "Where is my order?"}')
    turn_id = json.loads(load.unchunk(accepted))["turn_id"]
    return await fetch(ports[-1], f"GET /api/turns/{turn_id}/events")


async def drive(turn, ports, turns, concurrency):
    slots = asyncio.Semaphore(concurrency)

    async def bounded():
        async with slots:
            return await turn(ports)

    return await asyncio.gather(*(bounded() for _ in range(turns)))


@contextmanager
def servers(count, base_url, *arguments):
    with ExitStack() as stack:
        home = stack.enter_context(tempfile.TemporaryDirectory())
        env = {"OPENAI_BASE_URL": base_url, "ONTOKEN_HOME": home}
        command = ["--model", "openai-chat:m", *arguments]
        yield [stack.enter_context(serving(*command, env=env)) for _ in range(count)]


def measure(turn, apis, services, turns, concurrency, tokens):
    ports, parts = [urlsplit(api.url).port for api in apis], {"ontoken": apis, **services}

    def cpu_ms():
        spent = {name: [load.usage(each.process.pid)[0] for each in parts[name]] for name in parts}
        return {name: sum(seconds) * 1000 for name, seconds in spent.items()}

    asyncio.run(drive(turn, ports, 10, 10))
    before, began = cpu_ms(), time.perf_counter()
    answers = asyncio.run(drive(turn, ports, turns, concurrency))
    wall, after = time.perf_counter() - began, cpu_ms()
    expected = upstream.full_text({"tokens": tokens}).strip()
    shares = {name: round((after[name] - before[name]) / turns, 2) for name in parts}
    return {
        "failed": sum(load.answer_text(raw).strip() != expected for raw in answers),
        "turns_per_s": round(turns / wall, 1),
        "cpu_ms_per_turn": round(sum(shares.values()), 2),
        "of_which": shares,
        "rss_mib": round(sum(load.usage(api.process.pid)[1] for api in apis)),
    }


def costs(workload, provider, shared, services):
    script, *shape = WORKLOADS[workload]
    url = f"{provider}/{script}/v1"
    with servers(1, url) as alone, servers(2, url, *shared) as pair:
        for turn, apis in ((together, pair[:1]), (apart, pair)):
            embedded, row = measure(turn, alone, {}, *shape), measure(turn, apis, services, *shape)
            row["failed"] += embedded["failed"]
            row["embedded_cpu_ms_per_turn"] = base = embedded["cpu_ms_per_turn"]
            row["times_embedded"] = round(row["cpu_ms_per_turn"] / base, 2)
            yield {"workload": workload, "read": turn.__name__, **row}


def scaling(provider, shared, services):
    script, *shape = SATURATING
    for workers in (1, 2):
        with servers(1, f"{provider}/{script}/v1", *shared, "--workers", workers) as apis:
            row = measure(together, apis, services, *shape)
            yield {"workers": workers, "cores": os.cpu_count(), **row}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workloads", default="burst,crowd,scaling")
    with started(Postgres) as postgres, started(Redis) as redis, upstream.serving() as provider:
        stage = (
            provider,
            shared_setup(postgres, redis),
            {"postgres": [postgres], "redis": [redis]},
        )
        for name in parser.parse_args().workloads.split(","):
            for row in scaling(*stage) if name == "scaling" else costs(name, *stage):
                print(json.dumps(row), flush=True)


if __name__ == "__main__":
    main()
