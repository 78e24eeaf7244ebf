import socket
import subprocess

import pytest

from tests.support import ONTOKEN
from tests.support.server import screen, serving

MUTE = """
from ontoken.agent import Agent
from ontoken.providers import Completion

class Mute:
    def complete(self, messages, params, on_token=None):
        return Completion("All at once.")

agent = Agent(Mute())
"""


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--model", "groq:m"], "GROQ_API_KEY"),
        (["--model", "acme:m"], "anthropic"),
        (["--docs", "nowhere"], "nowhere"),
        (["--agent", "nowhere.py"], "nowhere.py"),
        (["--agent", "json"], "must define"),
        (["copilot.py"], "--agent copilot.py"),
        (["policies/"], "--docs policies/"),
        (["--model", "stub", "--store", "mysql://x"], "sqlite:///"),
        (["--model", "stub", "--store", f"sqlite:///{__file__}/db"], "Cannot open"),
        (["--model", "stub"], "already in use"),
    ],
)
def test_a_bad_start_is_one_sentence(arguments, cause, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        command = [ONTOKEN, "serve", "--port", str(taken.getsockname()[1]), *arguments]
        done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, timeout=60)
    (line,) = done.stderr.splitlines()
    assert (done.returncode > 0, cause in line, done.stdout) == (True, True, "")


def test_each_agent_file_has_a_store_of_its_own_that_lasts(tmp_path):
    for name in ("one.py", "two.py"):
        (tmp_path / name).write_text(MUTE)
    with serving("--agent", tmp_path / "one.py") as api:
        turn_id = api.submit("Hi")
        deltas = [each.data["delta"] for each in api.events(turn_id) if each.event == "token_delta"]
    assert deltas == ["All at once.", ""]
    with (
        serving("--agent", "one.py", cwd=tmp_path) as one,
        serving("--agent", tmp_path / "two.py") as two,
    ):
        assert screen(one.events(turn_id)) == "All at once."
        assert two.get(f"/api/turns/{turn_id}").status_code == 404
