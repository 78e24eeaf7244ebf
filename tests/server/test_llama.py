"""Against a server written elsewhere, llama.cpp. Its model is tiny: the words are not judged."""

import subprocess
import sys

import platformdirs
import pytest
import requests

from ontoken.agent import Agent
from ontoken.providers import OpenAICompatible, Params
from tests.support import eventually, free_port, program, replayed, running, shared
from tests.support.browser import chromium, visitor
from tests.support.server import serving

QUESTION = "Name three colours."
SETTINGS = ["-t", "1", "-c", "2048", "-n", "24", "--temp", "0", "--jinja", "-a", "smol"]


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    server, maker = program("llama-server"), shared("tools/tiny_model.py")
    model = platformdirs.user_cache_path("ontoken-tests", ensure_exists=True) / "smol.gguf"
    if not model.exists():
        part = model.with_name(f"{free_port()}.part")
        subprocess.run([sys.executable, maker, part], check=True, capture_output=True)
        part.replace(model)
    port = free_port()
    with running([server, "-m", model, "--host", "127.0.0.1", "--port", port, *SETTINGS], port):
        eventually(lambda: requests.get(f"http://127.0.0.1:{port}/health").ok, 90)
        yield f"http://127.0.0.1:{port}/v1"


def test_the_sdk_the_json_call_and_the_page_all_work(llama):
    body = {"messages": [{"role": "user", "content": QUESTION}], "max_tokens": 12}
    usage = requests.post(f"{llama}/chat/completions", json=body).json()["usage"]
    model, deltas = OpenAICompatible("smol", base_url=llama), []
    agent = Agent(model, follow_ups=False, params=Params(max_tokens=12))
    reply = agent.ask(QUESTION, on_token=deltas.append)
    assert (replayed(deltas), len(deltas) > 3) == (reply.text, True)
    counts = (deltas[-1].tokens_in, deltas[-1].tokens_out)
    assert counts == (usage["prompt_tokens"], usage["completion_tokens"])

    with serving("--model", "openai-chat:smol", env={"OPENAI_BASE_URL": llama}) as api:
        buffered = api.post("/api/chat", message=QUESTION).json()
        assert (buffered["status"], buffered["tokens_out"] > 0) == ("completed", True)
        with chromium() as browser, visitor(browser, api.url) as visit:
            chat = visit()
            chat.ask(QUESTION)
            assert "" != chat.settled() == chat.reloaded()
