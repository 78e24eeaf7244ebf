import re

import pytest
from markdown_it import MarkdownIt

from ontoken.agent.transforms import Tidy
from tests.agent.transforms.splitting import jumbles, outcome


@pytest.mark.parametrize(
    ("text", "tidied"),
    [
        ("\n\n  Hello there \n\n", "Hello there"),
        (" \n\t", ""),
        ("a  \n \n\n\nb", "a\n\nb"),
        ("a\r\n\r\n\r\nb\r\n# C\r\n", "a\r\n\r\nb\r\n\r\n# C"),
        ("##Plan\ntext\n###1. Étape\n# Last", "## Plan\ntext\n\n### 1. Étape\n\n# Last"),
        ("```\n##a\n```\n\n\n##B\n", "```\n##a\n```\n\n## B"),
        ("```a``` b\n\n\nc", "```a``` b\n\nc"),
        ("a" + "\n" * 2000 + "b", "a\n\nb"),
    ],
)
def test_tidies(text, tidied):
    assert outcome(Tidy, text) == tidied


@pytest.mark.parametrize(
    "text",
    [
        "We are\n#1 and\n#hashtag and C## or ##this\n#######seven",
        "hard  \nbreak\\\nagain",
        "```py\n#comment\n# comment\n\n\n\n##x  \n```",
        "````\n```\n\n\n\n##x\n````",
        "~~~\n```\n\n\n\n##x\n~~~",
        "```\n    ```\n\n\n\n##x\n```",
        "1. ```\n   a\n\n\n\n   b\n   ```",
        "    code  \n\n\n\n    ##more\n\t# tab",
        "  - a\n  - b",
    ],
)
def test_leaves_meaning_alone(text):
    assert outcome(Tidy, text) == text


def test_words_come_at_once_and_spaces_with_the_next_word():
    tidy = Tidy()
    assert [tidy.feed(text) for text in ("w0 ", "w1", "\n", "w2")] == ["w0", " w1", "", "\nw2"]


def test_any_split_gives_the_same_text_and_only_blank_space_changes():
    parts = [*"\n\n\n #`~-a1.\t\r", "```", "~~~", "##", "    ", "- ", "1. "]
    for text in jumbles(parts, 3000):
        assert "".join(outcome(Tidy, text).split()) == "".join(text.split())


def test_renders_the_same():
    def rendered(text):
        return re.sub(r"\s+</code>", "</code>", MarkdownIt().render(text))

    blocks = ["a", "b  ", "", "", " ", "# H", "#1", "- c", "  d", "    e", "> f", "---", "1. g"]
    blocks += ["```\n# i\n\n\n```", "- ~~~\n  j\n\n\n  ~~~"]
    for text in jumbles([block + "\n" for block in blocks], 1500, longest=7):
        assert rendered(outcome(Tidy, text)) == rendered(text), text
