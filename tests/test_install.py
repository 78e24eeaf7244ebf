"""The built package works from a folder that has the user's own agent.py and server.py."""

import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from tests.support import ROOT, program, shared
from tests.support.server import serving

QUESTION = "How many points did the Panthers defense surrender?"


def run(*command, **options):
    done = subprocess.run(
        [str(word) for word in command], capture_output=True, text=True, **options
    )
    assert done.returncode == 0, done.stderr
    return done


def wheel(folder):
    shutil.copytree(ROOT, folder / "source", ignore=shutil.ignore_patterns(".*", "*.egg-info"))
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "-w", folder, folder / "source")
    return next(folder.glob("*.whl"))


def git_url(folder):
    if program("git") and not (ROOT / ".git").exists():
        pytest.skip("this is not a git checkout")
    return f"git+{ROOT.as_uri()}"


@pytest.mark.parametrize("package", [wheel, git_url])
def test_an_installed_copy_answers_and_serves(package, tmp_path):
    docs, home, work = shared("data/xquad/en/docs"), tmp_path / "venv", tmp_path / "work"
    venv.create(home, symlinks=True)
    pip = [sys.executable, "-m", "pip", "--python", home / "bin/python"]
    run(*pip, "install", "--no-deps", package(tmp_path))
    # Borrow the dependencies. A path in a .pth file does not bring the editable install with it.
    (site,) = home.glob("lib/*/site-packages")
    (site / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    work.mkdir()
    (work / "server.py").write_text("raise SystemExit('the wrong server')")
    (work / "agent.py").write_text("from ontoken.agent.demo import agent")
    place = {"cwd": work, "env": os.environ | {"PYTHONPATH": str(work)}}

    found = run(home / "bin/python", "-c", "import ontoken.agent as a; print(a.__file__)", **place)
    assert Path(found.stdout.strip()).is_relative_to(site)
    answer = run(home / "bin/ontoken", "ask", "--docs", docs, QUESTION, **place)
    assert ("308" in answer.stdout, "Super_Bowl_50.md" in answer.stdout + answer.stderr) == (
        True,
        True,
    )
    with serving("--agent", "agent.py", command=[home / "bin/ontoken", "serve"], **place) as api:
        assert api.get("/").ok
        assert api.post("/api/chat", message="Is SKU-77-B in stock?").json()["citations"]

    def shipped(root):
        folders = [root / name for name in ("providers", "agent", "server", "templates")]
        paths = [path for folder in folders for path in folder.rglob("*") if path.is_file()]
        return {path.relative_to(root) for path in paths if path.suffix != ".pyc"}

    assert package is git_url or shipped(site / "ontoken") == shipped(ROOT)
