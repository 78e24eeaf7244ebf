import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from ontoken.agent import Agent, BadInput, Documents, Redact
from ontoken.providers import Stub, UnknownProvider


@pytest.mark.parametrize(
    ("setting", "remedy"),
    [
        ({"params": {"temperature": 0}}, r"params=Params\("),
        ({"documents": "policies/"}, r"Documents\(folder\)"),
        ({"documents": ["leave.md"]}, r"Documents\(folder\)"),
        ({"starters": "How much leave?"}, r"starters=\["),
        ({"tools": print}, r"tools=\["),
        ({"transforms": Redact("x")}, r"transforms=\["),
        ({"models": ["stub"]}, r"models=\{"),
    ],
)
def test_a_setting_of_the_wrong_shape_is_refused_at_once(setting, remedy):
    with pytest.raises(TypeError, match=remedy):
        Agent("stub", **setting)


@pytest.mark.parametrize(
    ("slip", "error", "remedy"),
    [
        (lambda: Agent(Stub), UnknownProvider, r"write Stub\("),
        (lambda: Documents(["a.md", "b.md"]), TypeError, "one folder or file"),
        (lambda: Documents("nowhere"), BadInput, "looking from /"),
        (lambda: Agent("stub").ask("Hi", approve=True), TypeError, "function of the call"),
        (lambda: Agent("stub").resume("turn", True), BadInput, "call's id"),
    ],
)
def test_a_newcomer_s_slip_gets_its_remedy(slip, error, remedy):
    with pytest.raises(error, match=remedy):
        slip()


def test_threads_that_ask_first_together_share_one_store():
    agent, together = Agent("stub"), threading.Barrier(16)

    def ask(_):
        together.wait()
        return agent.ask("Hi")

    with ThreadPoolExecutor(16) as pool:
        replies = list(pool.map(ask, range(16)))
    assert [agent.reply(reply.turn_id) for reply in replies] == replies


def test_an_empty_folder_is_pointed_out(tmp_path, caplog):
    (folder := tmp_path / "papers").mkdir()
    assert Documents(folder, embeddings=None).search("leave") == []
    assert "papers holds no text to search." in caplog.text
