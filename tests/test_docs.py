"""Runs the manual's Python examples, and follows its links."""

import os
import re
import shutil
import subprocess
import sys

import pytest

from tests.support import ROOT, upstream

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)


@pytest.fixture(scope="module")
def vendors():
    with upstream.serving() as address:
        root = f"{address}/tokens=20"
        urls = {"OPENAI": f"{root}/v1", "GROQ": f"{root}/v1", "ANTHROPIC": root}
        keys = {f"{name}_API_KEY": "scripted" for name in urls}
        yield keys | {f"{name}_BASE_URL": url for name, url in urls.items()}


@pytest.mark.parametrize("page", [*filter(examples, PAGES)], ids=lambda page: page.name)
def test_the_examples_run(page, vendors, tmp_path):
    policies = ROOT / "agent/demo/documents"
    shutil.copytree(policies, tmp_path / "policies", ignore=shutil.ignore_patterns("*.csv"))
    (tmp_path / "example.py").write_text("\n".join(examples(page)), encoding="utf-8")
    place = {"cwd": tmp_path, "env": os.environ | vendors}
    done = subprocess.run([sys.executable, "example.py"], capture_output=True, text=True, **place)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"), flags=re.S)
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []
