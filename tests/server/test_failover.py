"""Each fault on each wire, from the provider's socket to the reader and the store."""

import json

import pytest

from ontoken.agent import Agent
from ontoken.providers import Anthropic, Deadlines, Fallback, OpenAI, OpenAICompatible
from ontoken.server import create_app
from tests.support import upstream
from tests.support.server import Record, screen

SECOND = "".join(f"b{number} " for number in range(60))


@pytest.fixture(scope="module")
def address():
    with upstream.serving() as address:
        yield address


@pytest.fixture(params=["status=400", "cut=20", "short=20", "error=20", "stall=20"])
def fault(request):
    return request.param


@pytest.fixture(params=[(OpenAICompatible, "/v1"), (OpenAI, "/v1"), (Anthropic, "")], ids=str)
def broken(request, fault, address):
    adapter, suffix = request.param
    deadlines = Deadlines(silence=0.2 if "stall" in fault else 30)
    return adapter(
        "m", base_url=f"{address}/tokens=60,{fault}{suffix}", api_key="x", deadlines=deadlines
    )


def converse(model, tmp_path):
    """The app runs unpatched here, on plain threads, as it would under `flask run`."""
    client = create_app(Agent(model), store=tmp_path / "store.db").test_client()
    response = client.post(
        "/api/chat", json={"message": "Hi"}, headers={"Accept": "text/event-stream"}
    )
    blocks = [block.split("\n") for block in response.text.split("\n\n") if block.startswith("id")]
    seen = [Record(int(id[4:]), name[7:], json.loads(data[6:])) for id, name, data in blocks]
    return seen, client.get(f"/api/turns/{seen[0].data['turn_id']}").json


def test_screen_and_record_are_the_second_answer(broken, address, tmp_path):
    healthy = OpenAICompatible("backup", base_url=f"{address}/tokens=60,word=b/v1")
    seen, stored = converse(Fallback(broken, healthy), tmp_path)
    assert screen(seen) == seen[-1].data["text"] == stored["text"] == SECOND
    assert (stored["status"], len(stored["metadata"]["abandoned"])) == ("completed", 1)
    assert stored["metadata"]["usage_incomplete"]


def test_with_no_second_provider_it_is_an_error(broken, tmp_path):
    seen, stored = converse(broken, tmp_path)
    assert (seen[-1].event, stored["status"], stored["finish_reason"]) == ("error", "failed", None)
    assert (seen[-1].data, screen(seen)) == (stored["error"], stored["text"])
    assert not any(record.data.get("finish_reason") for record in seen)
