import json
import random

import pytest

from ontoken.agent.citations import check_citations, without_markers
from ontoken.agent.reply import Citation
from ontoken.providers import Source

RETURNS = "Customers have 30 days to return an item. Electronics must be returned within 15 days."
ORDER = {
    "id": "A1042",
    "customer": "Zoë Tan",
    "total": 119.0,
    "deliveredOn": "2026-12-22T09:30:00Z",
}
SOURCES = [
    Source(1, "returns.md", RETURNS, "Window"),
    Source(2, "shipping.md", "Express shipping costs $14.95. Gift cards cannot be shipped."),
    Source(3, "find_orders", json.dumps([ORDER, {"id": "A1043", "customer": "Bo", "total": 5}])),
    Source(4, "stock.csv", "sku: SKU-77-B; price: 59.00; in_stock: 14", "row 10"),
    Source(5, "count_stock", "14"),
]
YES, NO = "supported", "unsupported"


def statuses(text, sources=SOURCES):
    return [citation.status for citation in check_citations(text, sources)]


def test_a_citation_has_its_source_quote_and_place():
    text = "✅ You have thirty days to return an item [1]. It is free [9]."
    assert check_citations(text, SOURCES) == [
        Citation(1, "returns.md", RETURNS[:41], YES, "Window", 41, 44),
        Citation(9, "", "", "unknown_source", "", 57, 60),
    ]


@pytest.mark.parametrize(
    ("text", "numbers"),
    [
        ("A [1, 2] b [3][4] c[5].", [1, 2, 3, 4, 5]),
        ("A [1-3] b【4】", [1, 2, 3, 4]),
        ("Use `xs[1]` or ``a`[2]`` [3]", [3]),
        ("```py\nxs[1]\n```\nSo [2]", [2]),
        ("- Run\n  ~~~\n  xs[1]\n  ~~~\n- So [2]", [2]),
        ("Run\n\n    xs[1]\n\nSo [2]", [2]),
        ("- A\n    - B [1]", [1]),
        ("Cut off\n```\nxs[1]", []),
        ("A ` tick [1]\n\nAnother ` [2]", [1, 2]),
        ("[1](https://example.com) \\[2] [2024] [a] [] [1-99]", []),
    ],
)
def test_what_is_a_marker(text, numbers):
    assert [citation.number for citation in check_citations(text, SOURCES)] == numbers


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Electronics have 15 days. [1] Express is $14.95. [2]", [YES, YES]),
        ("Electronics have 15 days.[2] Express is $14.95.[1]", [NO, NO]),
        ("Electronics have 15 days [1], and express costs $15 [2].", [YES, NO]),
        ("Electronics have 15 days and express shipping is $14.95 [1, 2].", [YES, YES]),
        ("Electronics must be returned within 15 days [1][2].", [YES, NO]),
        ("According to [1], electronics must be returned in 15 days.", [YES]),
        ("According to [1], electronics must be returned in 16 days.", [NO]),
        ("Electronics have 15 days.\n\nSources: [1]", [YES]),
        ("Steps:\n\n1. Return the item [1]\n2. Express shipping costs $14.95 [2]", [YES, YES]),
        ("Electronics must be returned within 30 days [1].", [NO]),
        ("Customers can return electronics within 15 weeks [1].", [NO]),
        ("Gift cards can be shipped [2].", [NO]),
        ("Electronics must not be returned [1].", [NO]),
        ("We do not ship gift cards [2].", [YES]),
        ("Pets are welcome in the store [1].", [NO]),
        ("[1]", [NO]),
        ("Zoë's order A1042 came to $119 and was delivered on 22 Dec [3].", [YES]),
        ("Order A1043 came to $119 [3].", [NO]),
        ("Order A1044 was delivered to Zoë Tan [3].", [NO]),
        ("The item in A1042 can be returned within 30 days [1].", [YES]),
        ("SKU-77-B has 14 in stock [4].", [YES]),
        ("SKU-77-B has 59 in stock [4].", [NO]),
        ("SKU-77-A has 14 in stock [4].", [NO]),
        ("Right now the warehouse shelves hold 14 units [5].", [YES]),
        ("Right now the warehouse shelves hold 15 units [5].", [NO]),
    ],
)
def test_each_claim_is_checked_against_its_own_source(text, expected):
    assert statuses(text) == expected


@pytest.mark.parametrize(
    ("written", "same", "different"),
    [
        ("1,250.50", "1250.5", "1,250.05"),
        ("1.250,50", "1 250,5", "125050"),
        ("2,500,000", "2.5 million", "2.5 billion"),
        ("$5M", "five million dollars", "€5 million"),
        ("121", "one hundred and twenty-one", "one hundred and twelve"),
        ("15%", "fifteen percent", "$15"),
        ("14 days", "two weeks", "14 months"),
        ("1 year", "12 months", "one month"),
        ("-5", "−5", "5"),
        ("2026-03-04", "March 4th, 2026", "3 April 2026"),
        ("4 March 2026", "03/04/2026", "03/04/2025"),
        ("2026年3月4日", "March 2026", "May 2026"),
        ("2 pm", "14:00", "2 am"),
        ("35000", "三万五千", "3万"),
        ("٣٠", "３０", "31"),
        ("3.11.2", "3.11.2", "3.1.12"),
        ("INV-2026-001", "inv-2026-001", "INV-2026-002"),
    ],
)
def test_values_are_compared_by_value(written, same, different):
    sources = [Source(1, "a.md", f"The agreed limit is {written} for members.")]
    claims = f"Members have a limit of {same} [1]. Members have a limit of {different} [1]."
    assert statuses(claims, sources) == [YES, NO]


def test_chinese_claims_are_checked():
    sources = [Source(1, "a.md", "顾客可以在三十天内退货。快递运费为15元。")]
    assert statuses("退货须在30天内[1]。快递运费为16元[1]。", sources) == [YES, NO]


def test_markers_are_dropped_but_code_is_kept():
    assert without_markers("Yes [1][2], use `xs[1]` [3, 4].") == "Yes, use `xs[1]`."


def test_any_text_gives_citations_that_point_at_their_markers():
    pieces = ["[1]", "[2, 7]", "`", "```", "\n", "\r", " ", ". ", "1,", "9" * 40, "May ", "五", "$"]
    pieces += ["-", ":", "²", "pm", '{"', "\\", "٣", "hundred ", "ſix", "K", "İ"]
    chance = random.Random(3)
    for _ in range(1000):
        text, source = ("".join(chance.choices(pieces, k=12)) for _ in range(2))
        for citation in check_citations(text, [Source(1, "a", source)]):
            assert text[citation.start : citation.end] in ("[1]", "[2, 7]")
            assert citation.quote in source


@pytest.mark.parametrize("unit", ["MİNUTES", "mınutes"])
def test_a_unit_in_turkish_letters_is_only_a_word(unit):
    assert statuses(f"Wait 5 {unit} [1].", [Source(1, "a.md", f"Wait 5 {unit}.")]) == [YES]
