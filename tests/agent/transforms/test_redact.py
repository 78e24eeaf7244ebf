import random
import re

import pytest
import regex

from ontoken.agent.errors import BadInput
from ontoken.agent.transforms import Redact, as_factory
from tests.agent.transforms.splitting import jumbles, outcome, run

PEM = r"-----BEGIN [A-Z ]+-----[\s\S]*?-----END [A-Z ]+-----"


@pytest.mark.parametrize(
    "pattern",
    [
        r"a+",
        r"ab|abab|b",
        r"abab|ab",
        r"\bab\b",
        r"a\B",
        r"^a+",
        r"(?m)^a+$",
        r"a$",
        r"b\Z",
        r"a(?=b+\b)",
        r"a(?!b 1)",
        r"(?<=a )b+",
        r"(?<![ab])1{2}",
        r"(?s)a.*?1",
        r"(?:ab*?){1,3}",
        r"(\w)+",
        r"(?:[ab]{2})+",
        r"(a|b)\1",
        r"(?i)(\w\w) ?\1",
        r"[ab]+1| a",
        r"\w+b",
        r"(?:\d[ a]*?){2,4}\b",
        r"(?i)Ab",
        r"[$\b\]a]b\$?",
        "(?x) a \\b # it's [ odd $",
        re.compile(r"A\w.", re.IGNORECASE | re.ASCII | re.DOTALL),
        regex.compile(r"(?<=a\s*)\p{N}+"),
    ],
)
def test_equals_substituting_on_the_whole_text(pattern):
    whole = re.compile(pattern) if isinstance(pattern, str) else pattern
    redact = Redact(pattern, replacement="#")
    for text in jumbles([*"ab1 \né", "ab"], 200):
        assert outcome(as_factory(redact), text) == redact.scrub(text) == whole.sub("#", text)


def random_pattern(rng, depth=2):
    def piece():
        roll = rng.random()
        if roll < 0.15:
            return rng.choice([r"\b", r"\B", "^", "$", r"\Z", "(?<=a)", "(?<!b)", r"(?<=a\b)"])
        if depth and roll < 0.25:
            return f"{rng.choice(['(?=', '(?!'])}{random_pattern(rng, depth - 1)})"
        atom = rng.choice(["a", "b", "ab", "aba", " ", ".", r"\w", r"\s", "[ab]", "[^a]", r"\n"])
        if depth and roll < 0.45:
            options = [random_pattern(rng, depth - 1) for _ in range(rng.randint(1, 2))]
            atom = f"{rng.choice(['(', '(?:', '(?>'])}{'|'.join(options)})"
        return atom + rng.choice(["", "", "", "+", "*", "?", "+?", "*?", "??", "{2}", "{1,3}"])

    return "".join(piece() for _ in range(rng.randint(1, 3)))


def check_random_patterns(seed, count):
    rng = random.Random(seed)
    for _ in range(count):
        pattern = rng.choice(["", "", "(?m)", "(?s)", "(?i)"]) + random_pattern(rng)
        whole = regex.compile(pattern)
        if whole.match(""):
            continue
        make = as_factory(Redact(pattern, replacement="#"))
        for _ in range(10):
            text = "".join(rng.choices("aaabb \n", k=rng.randint(1, 10)))
            if all(match[0] for match in whole.finditer(text)):
                assert run(make(), text) == whole.sub("#", text), (pattern, text)


def test_random_patterns_equal_substituting_on_the_whole_text():
    check_random_patterns(seed=0, count=1000)


def test_overlapping_matches_become_one_literal_replacement():
    make = as_factory(Redact("abc", r"cd\d+", "red", replacement=r"\1 red"))
    assert outcome(make, "abcd12 abcabc") == r"\1 red \1 red\1 red"


def test_no_piece_of_a_long_match_gets_out():
    key = "-----BEGIN PRIVATE KEY-----\n" + "QUJD\n" * 4000 + "-----END PRIVATE KEY-----"
    assert outcome(lambda: Redact(PEM), f"a {key} b {key}") == "a [redacted] b [redacted]"


def test_a_whole_long_answer_gets_through_when_a_pattern_s_literal_never_comes():
    text = "word " * 400_000  # In quadratic time, this would take many minutes.
    assert Redact(r"[\w.]+@[\w.]+").feed(text) == text


def test_holds_only_what_could_match():
    redact = Redact(r"\bsk-\w+", r"[\w.]+@\w+\.com", PEM)
    pieces = ["w0 ", "w1 sk", "-12", "3 w2 "]
    assert [redact.feed(text) for text in pieces] == ["w0 ", "w1 ", "", "[redacted] w2 "]


def test_scrub_leaves_the_stream_alone():
    redact = Redact(r"sk-\d+")
    assert redact.feed("a sk-1") == "a "
    assert redact.scrub("b sk-2") == "b [redacted]"
    assert redact.flush() == "[redacted]"


@pytest.mark.parametrize(
    ("patterns", "cause"),
    [
        ([], "at least one"),
        (["(a"], "cannot compile '\\(a'"),
        ([r"\d*"], "empty string"),
        ([b"a"], "not bytes"),
        ([["a", "b"]], "its own argument"),
        ([r"a\Kb"], "on a stream"),
        (["(?r)a"], "on a stream"),
    ],
)
def test_a_bad_pattern_is_refused(patterns, cause):
    with pytest.raises(BadInput, match=cause):
        Redact(*patterns)
