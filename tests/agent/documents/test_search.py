import random

import pytest

from ontoken.agent.documents import Documents, ranking
from ontoken.agent.errors import BadInput
from tests.support import ROOT


@pytest.fixture(scope="module")
def demo():
    return Documents(ROOT / "agent/demo/documents", embeddings=None)


def sources(documents, query, **options):
    return [passage.source for passage in documents.search(query, **options)]


@pytest.mark.parametrize(
    ("text", "query"),
    [
        ("Items are returned by post.", "returning an item"),
        ("电子产品须在十五天内退货。", "退货期限是多久？"),
        ("返品は三十日以内です。", "返品できますか"),
        ("반품은 30일 이내에 가능합니다.", "반품 기간"),
        ("คืนสินค้าได้ภายในสามสิบวัน", "คืนสินค้า"),
        ("Возвраты принимаются месяц.", "возврат"),
        ("Rücksendungen sind kostenlos.", "Rucksendung"),
        ("يمكن إرجاع المنتجات خلال شهر", "منتجات"),
    ],
)
def test_other_forms_and_scripts_are_found(indexed, text, query):
    assert sources(indexed({"a.md": text, "b.md": "Shipping 运费"}), query) == ["a.md"]


@pytest.mark.parametrize(
    "query", ["SKU-77-B", "is sku-77-b in stock?", "SKU77B", "库存SKU-77-B有吗"]
)
def test_an_exact_id_wins(indexed, query):
    files = {"a.md": "SKU-77-A is in stock. Stock of SKU 77, size B: in stock.", "b.md": "SKU-77-B"}
    assert sources(indexed(files), query)[0] == "b.md"


def test_query_text_is_never_syntax(demo):
    pieces = [*"\"'()*^:+-{}\\\0\ud800%_", " AND ", " NOT ", "NEAR(", "terms:", " ", "é", "\u0301"]
    chance = random.Random(2)
    for _ in range(100):
        noise = "".join(chance.choices(pieces, k=6))
        assert "warranty.md" in sources(demo, f"{noise} warranty {noise}")
        assert len(demo.search(noise)) <= 5
    assert demo.search("") == []
    assert sources(demo, "warranty " * 100_000)[0] == "warranty.md"


def test_k_bounds_the_results(demo):
    assert [len(demo.search("order", k)) for k in (0, 1, 12)] == [0, 1, 12]
    with pytest.raises(BadInput, match="cannot be -1"):
        demo.search("order", -1)


@pytest.mark.parametrize(
    ("earlier", "query", "expected"),
    [
        (["How long do customers have to return an item?"], "and for electronics?", "15 days"),
        (["How long is the warranty?"], "and for electronics?", "2 years"),
        (["How long is the warranty?", "and tents?"], "what about electronics?", "2 years"),
        (["What is the status of order A1044?"], "Who placed it?", "Lucia"),
        (["Is SKU-77-B in stock?"], "and SKU-23-A?", "Pocket stove"),
        (["Can order A1042 be returned?"], "When is the store open?", "9 am"),
        (["Can order A1042 be returned?"], "And what is the staff discount?", "20%"),
    ],
)
def test_a_follow_up_has_its_context_and_a_new_subject_does_not(demo, earlier, query, expected):
    assert expected in demo.search(query, earlier=earlier)[0].text


@pytest.mark.parametrize("postings", [5000, 20])
def test_allow_limits_sources_without_starving_results(indexed, monkeypatch, postings):
    monkeypatch.setattr(ranking, "_POSTINGS", postings)
    files = {f"hr/{n}.md": "Salary bands: salary by band." for n in range(80)}
    files["public.md"] = "Ask your manager about many things, such as leave or salary."
    documents = indexed(files, allow=lambda source, user: user == "hr" or "hr/" not in source)
    assert sources(documents, "salary bands") == ["public.md"]
    assert sources(documents, "salary bands", user="ann") == ["public.md"]
    assert all(source.startswith("hr/") for source in sources(documents, "salary", user="hr"))


def test_common_words_still_find_the_passage_that_has_them_all(indexed, monkeypatch):
    monkeypatch.setattr(ranking, "_POSTINGS", 20)
    rows = "red,tent\nblue,stove\n" * 50 + "red,stove\n"
    [best] = indexed({"a.csv": "colour,item\n" + rows}).search("red stove", 1)
    assert best.text == "colour: red; item: stove"


def test_a_named_model_says_how_to_install_its_extra(indexed, monkeypatch):
    monkeypatch.setattr("ontoken.agent.documents.documents.find_spec", lambda name: None)
    with pytest.raises(BadInput, match=r'pip install "\.\[semantic\]" in a clone'):
        indexed({}, embeddings="some/model")
