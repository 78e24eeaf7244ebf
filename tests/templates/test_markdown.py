"""The server's drawing of Markdown, and its other small formats."""

import pytest

from ontoken.agent import Citation
from ontoken.server.markdown import to_html
from ontoken.server.rendering import dollars, exactly


def drawn(text, citations=()):
    def draw_marker(marker, cited):
        return f"<{marker}{[place for place, _ in cited]}>"

    return str(to_html(text, citations, draw_marker)).strip()


def test_a_marker_gets_the_citations_at_its_own_place():
    text = "😀 **Yes.**[1] `[1]` \\[1] no [1, 2]"
    citations = [
        Citation(number, "a.md", "", "supported", start=text.index(marker))
        for number, marker in ((1, "[1]"), (1, "[1, 2]"), (2, "[1, 2]"))
    ]
    assert drawn(text, citations) == (
        "<p>😀 <strong>Yes.</strong><[1][0]> <code>[1]</code> [1] no <[1, 2][1, 2]></p>"
    )


@pytest.mark.parametrize(
    "target",
    ["javascript:alert(1)", "JAVASCRIPT&#58;x", "data:text/html,x", "//a.example", "/sign-out"],
)
def test_only_web_and_mail_addresses_are_links(target):
    assert "<a" not in drawn(f"[go]({target}) <{target}> ![see]({target})")


def test_bare_addresses_are_links_but_file_names_are_not():
    assert drawn("See returns.md or https://shop.example/a.").count("<a ") == 1


def test_a_marker_cannot_be_forged_or_leak_into_an_address():
    assert "href" not in drawn("Yes [1]\n\n[1]: elsewhere")
    assert 'href="https://shop.example/a%5B1%5D"' in drawn("[go](https://shop.example/a[1])")
    assert drawn("[\ufdd07\ufdd11]") == "<p>[\ufffd7\ufdd11]</p>"


@pytest.mark.parametrize("template", ["<{}>", "See {} now"])
def test_an_encoded_address_cannot_forge_a_marker(template):
    address = "https://shop.example/%5B%EF%B7%907%EF%B7%91%5D"
    assert f">{address}</a>" in drawn(template.format(address))


def test_approval_shows_characters_that_cannot_be_seen():
    assert exactly("Å 公园\u202e1\u200b\u00a0\n") == '"Å 公园\\u202e1\\u200b\\u00a0\\n"'


def test_a_small_cost_is_never_shown_as_nothing():
    assert [dollars(n) for n in (0, 0.00002, 0.0123, 1234.5)] == [
        "$0.00",
        "under $0.0001",
        "$0.0123",
        "$1,234.50",
    ]
