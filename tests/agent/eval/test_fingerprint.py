import os
import subprocess
import sys

import pytest

from ontoken.agent import Agent, Documents
from ontoken.agent.eval.fingerprint import fingerprint
from ontoken.providers import Fallback, OpenAICompatible, Stub

SOURCE = '''
import dataclasses, enum, functools, logging, re, sqlite3, threading
import pydantic, requests
from ontoken.agent import Agent, Redact, tool
from ontoken.providers import Fallback, OpenAICompatible, Params

RATES, TAGS, WORD = {"vat": 20}, {"a", "b", "c", "d"}, re.compile("old")
lock, log, db = threading.Lock(), logging.getLogger("x"), sqlite3.connect(":memory:")
db.close()
session = requests.Session()
session.headers["Region"] = "eu"

class Size(enum.Enum):
    SMALL = 1

@dataclasses.dataclass
class Shop:
    city: str

    @property
    def code(self):
        return self.city[:3]

    def find(self, size: Size):
        return self.code

class Facts(pydantic.BaseModel):
    total: int = 0

class Shout:
    def feed(self, text):
        return text.upper()

    def flush(self):
        return ""

@functools.lru_cache
def rate():
    return [RATES[name] * 1 for name in ("vat",)]

@tool(approval=True)
def tax(amount: int = 3):
    """Work out the tax."""
    import late_helper
    with lock:
        return rate(), TAGS, WORD, log, db, session, tax

def greeter(word):
    def greet(state):
        return {"instructions": word}
    return greet

def search(query, limit):
    return []

model = OpenAICompatible("m", base_url="http://127.0.0.1:9/v1", headers={"Route": "east"})
agent = Agent(
    Fallback(model, "stub"), instructions="Be brief.", tools=[tax, Shop("Leeds").find],
    documents=functools.partial(search, limit=4), params=Params(temperature=0.5), reply_model=Facts,
    transforms=[Shout, Redact("sk-[a-z]+")], before=[greeter("Hello")], passages=5,
)
'''
CHANGES = {
    "model": ('("m"', '("n"'),
    "address": (":9/v1", ":9/v2"),
    "header": ("east", "west"),
    "fallback": ('"stub"', '"quote"'),
    "params": ("0.5", "0.6"),
    "instructions": ("brief", "kind"),
    "setting": ("passages=5", "passages=6"),
    "description": ("Work out", "Guess"),
    "default": ("= 3", "= 4"),
    "approval": ("approval=True", "approval=False"),
    "helper": ("* 1", "* 2"),
    "constant": (": 20", ": 21"),
    "set": ('"d"}', '"e"}'),
    "pattern": ('"old"', '"new"'),
    "library object": ('"eu"', '"us"'),
    "instance": ("Leeds", "York"),
    "property": ("[:3]", "[:2]"),
    "partial": ("limit=4", "limit=2"),
    "closure": ("Hello", "Howdy"),
    "transform": ("upper", "lower"),
    "redaction": ("sk-", "pk-"),
    "reply model": ("total: int", "total: float"),
}


def of(source):
    scope = {"__name__": "__main__"}
    exec(source, scope)
    return fingerprint(scope["agent"])


@pytest.mark.parametrize("change", CHANGES)
def test_any_change_is_seen(change):
    assert of(SOURCE) == of("# A comment.\n" + SOURCE) != of(SOURCE.replace(*CHANGES[change]))


def test_it_is_the_same_in_another_process_until_an_imported_file_changes(tmp_path):
    def in_process(seed, helper):
        (tmp_path / "late_helper.py").write_text(helper)
        show = "from ontoken.agent.eval.fingerprint import fingerprint; print(fingerprint(agent))"
        command, env = [sys.executable, "-c", SOURCE + show], os.environ | {"PYTHONHASHSEED": seed}
        return subprocess.check_output(command, env=env, cwd=tmp_path)

    assert in_process("1", "A = 1") == in_process("2", "A = 1") != in_process("1", "A = 2")


def test_documents_count_by_their_content(tmp_path):
    agent = Agent(documents=Documents(tmp_path, embeddings=None))
    (tmp_path / "a.md").write_text("30 days")
    first = fingerprint(agent)
    agent.ask("How many days?")
    (tmp_path / "a.md").write_text("30 days")
    assert fingerprint(agent) == first
    (tmp_path / "a.md").write_text("60 days")
    assert fingerprint(agent) != first


def test_a_named_model_counts_by_its_address_and_not_its_key(monkeypatch):
    def at(path, key):
        monkeypatch.setenv("OPENAI_BASE_URL", f"http://127.0.0.1:9/{path}")
        monkeypatch.setenv("OPENAI_API_KEY", key)
        return fingerprint(Agent("openai-chat:m"))

    assert at("a", "first-key") == at("a", "second-key") != at("b", "first-key")


def test_use_changes_nothing():
    unused = OpenAICompatible("m", base_url="http://127.0.0.1:9/v1")
    agent = Agent(Fallback(Stub("Hi"), unused))
    first = fingerprint(agent)
    agent.ask("Hi")
    assert fingerprint(agent) == first


def test_what_cannot_be_compared_is_never_the_same(caplog):
    deep = []
    for _ in range(5000):
        deep = [deep]
    assert fingerprint(deep) != fingerprint(deep) and "nothing is reused" in caplog.text
