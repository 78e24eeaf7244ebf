"""Imports go one way, and importing costs and changes no more than it must."""

import ast
import json
import subprocess
import sys
from importlib.util import resolve_name

import pytest

from tests.support import ROOT

WEB = ["flask", "werkzeug", "gevent", "gunicorn"]
REPORT = """
import _thread, json, socket, sys, threading, time
def state():
    return socket.socket, time.sleep, threading.Thread.start, threading.Lock, _thread._count()
before = state()
try:
    {}
finally:
    print(json.dumps([state() == before, [name.partition(".")[0] for name in sys.modules]]))
"""


def imports_of(path):
    package = ".".join(["ontoken", *path.relative_to(ROOT).parent.parts])
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize(
    ("folder", "forbidden"),
    [
        ("providers", ["ontoken.agent", "ontoken.server", "ontoken.templates", "langgraph", *WEB]),
        ("agent", ["ontoken.server", "ontoken.templates", *WEB]),
    ],
)
def test_imports_go_one_way(folder, forbidden):
    found = [(path, name) for path in (ROOT / folder).rglob("*.py") for name in imports_of(path)]
    prefixes = tuple(f"{name}." for name in forbidden)
    assert found
    assert [(path.name, name) for path, name in found if f"{name}.".startswith(prefixes)] == []


@pytest.mark.parametrize(
    ("code", "unloaded"),
    [
        ("import ontoken.providers", ["langgraph", *WEB]),
        ("from ontoken.agent import Agent; Agent('stub')", WEB),
        ("from ontoken.server import Client; Client('http://127.0.0.1')", ["langgraph", *WEB]),
        # `serve` must patch gevent in before requests and ssl load.
        (
            "from ontoken.server.cli import main; main(['--help'])",
            ["langgraph", "requests", "ssl", *WEB],
        ),
    ],
    ids=["providers", "agent", "client", "help"],
)
def test_importing_patches_nothing_starts_nothing_and_loads_little(code, unloaded, tmp_path):
    output = subprocess.check_output([sys.executable, "-c", REPORT.format(code)], cwd=tmp_path)
    unchanged, modules = json.loads(output.splitlines()[-1])
    assert unchanged
    assert not set(unloaded) & set(modules)
