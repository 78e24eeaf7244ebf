import pytest

from ontoken.providers.followups import context
from ontoken.providers.words import ids, keywords, sentences, terms


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("Returned items", "returning item"),
        ("the café’s", "THE CAFE"),
        ("ＡＢＣ１２", "abc12"),
        ("1,000", "1000"),
        ("co\u00adoperate", "cooperate"),
        ("книгами", "книги"),
        ("退货 期限", "退货期限"),
    ],
)
def test_spellings_of_a_word_give_the_same_terms(one, other):
    assert terms(one) == terms(other) != []


def test_unspaced_scripts_give_pairs_and_ids_stay_whole():
    assert terms("退货期A1") == ["退货", "货期", "退", "货", "期", "a1"]
    assert terms("SKU-77-B") == ["sku", "77", "b", "sku77b"]
    assert ids("A1042, sku-77-b, a 30-day wait, the 19th, 1990s, 5kg, 42") == {"a1042", "sku77b"}
    assert keywords("How long is the warranty?") == terms("warranty")


@pytest.mark.parametrize(
    "parts",
    [
        ["Dr. J. Smith paid $1.50, e.g. in the U.S. Army.", "Why?", 'He said "Go."', "Fine"],
        ["See No. 5 on Jan. 3.", "It was 1990."],
        ["It is so.[12]", "Next."],
        ["可以退货。", "真的吗？", "是的"],
        ["A line that was\nwrapped."],
    ],
)
def test_sentences(parts):
    assert sentences(" ".join(parts)) == parts


def test_lines_and_rows_are_sentences():
    lines = [
        "Heading",
        "1. Open it.",
        "id: 1; note: Late. Call first.",
        "id: 2; note: Fine",
        "- an item",
    ]
    assert sentences("\n".join(lines)) == lines


@pytest.mark.parametrize(
    ("question", "borrowed"),
    [
        ("and for electronics?", "Can A1042 be returned?"),
        ("Why?", "Can A1042 be returned?"),
        ("Who ordered it?", "Can A1042 be returned?"),
        ("那电子产品呢？", "Can A1042 be returned?"),
        ("What about A1043?", "Can be returned?"),
        ("What are the opening hours?", ""),
        ("Is it possible to pay cash?", ""),
        ("E-mail address?", ""),
    ],
)
def test_only_a_follow_up_borrows(question, borrowed):
    assert context(question, ["Who is the manager?", "Can A1042 be returned?"]) == borrowed
