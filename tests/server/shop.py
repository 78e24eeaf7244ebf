"""The agent that the scenario tests serve. Its tools leave their traces in files."""

import asyncio
import os
import sqlite3
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import requests

from ontoken.agent import Agent, Caller, tool

session = requests.Session()


def note(ledger: str, entry: str):
    with open(ledger, "a") as file:
        file.write(entry + "\n")
    return f"Noted {entry}."


@tool(approval=True)
def gated(ledger: str, entry: str):
    return note(ledger, entry)


def slow(ledger: str, until: str):
    note(ledger, "began")
    while not os.path.exists(until):
        time.sleep(0.01)
    return "Finished."


def locked_out(ledger: str, database: str):
    """Blocks inside C, where gevent cannot help."""
    note(ledger, "began")
    sqlite3.connect(database, timeout=60).execute("BEGIN IMMEDIATE")
    return "Got in."


def fetch(url: str):
    return session.get(url, timeout=30).status_code


def spawn():
    return subprocess.run(
        [sys.executable, "-c", "print(6 * 7)"], capture_output=True
    ).stdout.decode()


async def nap(caller: Caller):
    await asyncio.get_running_loop().getaddrinfo("localhost", 80)
    await asyncio.to_thread(time.sleep, 0.01)
    with ThreadPoolExecutor(1) as own:
        await asyncio.get_running_loop().run_in_executor(own, time.sleep, 0.01)
    return caller.turn_id


def own_loop():
    return asyncio.run(asyncio.to_thread(time.sleep, 0.01))


def dump():
    return "x" * 500_000


def entries(ledger):
    return Path(ledger).read_text().split() if Path(ledger).exists() else []


tools = [note, gated, slow, locked_out, fetch, spawn, nap, own_loop, dump]
agent = Agent(tools=tools, context_tokens=8000)
