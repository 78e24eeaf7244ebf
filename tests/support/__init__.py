"""Processes, ports and outside files that tests and benchmarks share."""

import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
ONTOKEN = str(Path(sys.executable).with_name("ontoken"))


def shared(name):
    path = ROOT.parent / "shared" / name
    if not path.exists():
        pytest.skip(f"../shared/{name} is missing")
    return path


def program(name):
    return shutil.which(name) or pytest.skip(f"{name} is not installed")


def free_port():
    """The port is left in TIME_WAIT: a server can bind it, but for a minute nobody is dealt it."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        with socket.create_connection(address := probe.getsockname()):
            probe.accept()[0].close()
        return address[1]


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def eventually(condition, seconds=30):
    """Return the first true result. The limit only keeps a broken test from hanging."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
    return result


@contextmanager
def running(command, port, **popen):
    """Run a server for the length of the block; `process.output()` is all that it printed."""
    with tempfile.NamedTemporaryFile() as log:
        process = subprocess.Popen([str(word) for word in command], stdout=log, stderr=log, **popen)
        process.output = lambda: Path(log.name).read_text(errors="replace")
        try:
            eventually(lambda: process.poll() is not None or listening(port), 90)
            assert process.poll() is None, process.output()
            yield process
        finally:
            process.terminate()
            try:
                process.wait(5)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()


def replayed(deltas):
    text = ""
    for delta in deltas:
        text = delta.delta if delta.reset else text + delta.delta
    return text
