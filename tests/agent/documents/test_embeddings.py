import os
import subprocess
import sys
from pathlib import Path

import pytest

from ontoken.agent.documents import Documents, documents
from ontoken.agent.errors import BadInput
from tests.support import ROOT, free_port

pytest.importorskip("onnxruntime", reason="the semantic extra is not installed")

from ontoken.agent.documents import embeddings

MODEL = documents.DEFAULT_MODEL
FILES = {"pay.md": "Employees get a discount.", "post.md": "Parcels travel by ferry."}
PARAPHRASE = "cheaper prices for workers"


@pytest.fixture
def model():
    return embeddings.load(MODEL) or pytest.skip(f"{MODEL} cannot be downloaded")


def sources(index, query, **options):
    return [passage.source for passage in index.search(query, **options)]


@pytest.mark.parametrize(
    ("question", "expected"),
    [
        ("Is there a guarantee on gadgets?", "2 years"),
        ("When should we restock?", "Reorder"),
        ("Can you send things abroad?", "Canada"),
        ("Is SKU-77-A in stock?", "headlamp"),
    ],
)
def test_paraphrases_are_found_and_ids_still_win(model, question, expected):
    found = Documents(ROOT / "agent/demo/documents").search(question, 1 if "SKU" in question else 3)
    assert any(expected in passage.text for passage in found)


def test_meaning_follows_changes_and_allow_and_ignores_the_unrelated(model, indexed, tmp_path):
    index = indexed(FILES, embeddings=MODEL, allow=lambda _, user: user is None)
    assert sources(index, PARAPHRASE) == ["pay.md"]
    assert sources(index, PARAPHRASE, user="guest") == sources(index, "quantum physics") == []
    (tmp_path / "pay.md").rename(tmp_path / "perks.md")
    assert sources(index, PARAPHRASE) == ["perks.md"]


def test_an_english_model_does_not_vote_in_other_languages(model):
    assert model.embed("Customers have thirty days to return an item that they have not used.")
    assert not model.embed("电子产品须在十五天内退货。")
    assert not model.embed(
        "Los clientes tienen treinta días para devolver cualquier artículo que no hayan usado."
    )


def test_a_big_folder_waits_to_be_asked(model, indexed, monkeypatch, caplog):
    monkeypatch.setattr(documents, "EMBEDDED_UNASKED", 1)
    index = indexed(FILES, embeddings=MODEL)
    assert sources(index, PARAPHRASE) == []
    assert "embed()" in caplog.text
    index.embed()
    assert sources(index, PARAPHRASE) == ["pay.md"]


def test_only_changed_passages_are_embedded_again(model, indexed, monkeypatch):
    indexed({"a.md": "# A\nTents.\n# B\nStoves."}, embeddings=MODEL).refresh()
    embedded = []
    monkeypatch.setattr(model, "embed", lambda text: embedded.append(text) or b"")
    indexed({"a.md": "# A\nTents.\n# B\nLamps."}, embeddings=MODEL).refresh()
    assert embedded == ["B Lamps."]


def test_a_model_can_come_from_a_folder(model, indexed):
    from huggingface_hub import try_to_load_from_cache

    folder = Path(try_to_load_from_cache(MODEL, "tokenizer.json")).parent
    assert sources(indexed(FILES, embeddings=folder), PARAPHRASE) == ["pay.md"]
    with pytest.raises(BadInput, match="no model folder"):
        indexed({}, embeddings=folder / "missing")


def test_with_no_network_it_says_so_once_and_searches_by_keyword(indexed, tmp_path):
    indexed(FILES)
    code = (
        "import sys; from ontoken.agent.documents import Documents\n"
        "for _ in range(2): print(Documents(sys.argv[1]).search('ferry')[0].source)"
    )
    hub = {"HF_HOME": str(tmp_path / ".hub"), "HF_ENDPOINT": f"http://127.0.0.1:{free_port()}"}
    done = subprocess.run(
        [sys.executable, "-c", code, tmp_path], env=os.environ | hub, capture_output=True, text=True
    )
    assert done.stdout == "post.md\npost.md\n"
    [notice] = done.stderr.splitlines()
    assert "keyword only" in notice
