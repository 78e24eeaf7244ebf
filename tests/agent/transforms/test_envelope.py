import json
import random

import pytest

from ontoken.agent.transforms import Envelope, envelope_instructions
from tests.agent.transforms.splitting import jumbles, outcome

KIND = {"kind": "answer"}
HELLO = '{"kind": "answer", "text": "Hello"}'


def read(text):
    return outcome(Envelope, text, "data", "broken")


def test_any_text_key_order_and_wrapping():
    rng = random.Random(0)
    wrappings = ["%s", "\ufeff\n %s\n", "```json\n%s\n```", "Here is the JSON:\n\n```\n%s\n```\nOk"]
    for text in jumbles([*'a "\\/\n\t\b\0é😀{},:', "\\u", '"text":'], 800):
        data = {**KIND, "meta": {"text": text, "n": [-1.5e3, None, True]}, "note": "text"}
        fields = rng.sample([*data.items(), ("text", text)], 4)
        body = json.dumps(
            dict(fields), ensure_ascii=rng.random() < 0.5, indent=rng.choice([None, 2])
        )
        assert read(rng.choice(wrappings) % body) == (text, data, False)


@pytest.mark.parametrize(
    ("written", "text"),
    [
        ("raw\nline", "raw\nline"),
        (r"\ud83d\ude00 \uD83D! \ude00 \ud83d", "😀 \ufffd! \ufffd \ufffd"),
        ("\ud83d\ude00 \ud83d", "😀 \ufffd"),
        (r"\/ \' \d \u12x", r"/ ' \d \u12x"),
        ('say "a", "b" or "c".', 'say "a", "b" or "c".'),
    ],
)
def test_odd_strings(written, text):
    assert read(f'{{"text": "{written}", "kind": "answer"}}') == (text, KIND, False)


@pytest.mark.parametrize(
    ("written", "result"),
    [
        ('{"kind": "answer", "text": "Hel', ("Hel", KIND, True)),
        ('{"text": "Hel\\ud83d\\u', ("Hel", None, True)),
        ('{"kind": "answer"}', ("", KIND, True)),
        ('{"kind": "answer", "text": null}', ("", KIND, True)),
        ('```json\n{"ki', ("", None, True)),
        ('{"kind": "answer", "text": "Hello"', ("Hello", KIND, False)),
        ('{"kind": "answer", "text": "Hello", "follow_ups": ["a', ("Hello", KIND, False)),
        ('{"text": "Hello", "a": oops, "kind": "answer",}', ("Hello", KIND, False)),
        ('{"text": "Hello"}', ("Hello", None, False)),
        ('{"text": "Hello"} and more', ("Hello and more", None, False)),
        (f"Let me see.\n{HELLO}", ("Let me see.\nHello", KIND, False)),
    ],
)
def test_imperfect_envelopes(written, result):
    assert read(written) == result


@pytest.mark.parametrize(
    "text",
    [
        "",
        " Plain é prose.\n",
        "Sure, it is.",
        "```python\nprint({1: 2})\n```\nDone.",
        '```json\n{"kind": "Pod", "spec": {"text": "a"}}\n```\nApply it.',
        "{braces} are used",
        '{"a" is how it starts',
        "{}",
        'Here is the payload: {"text": "hi"}. Post it.',
        f"Write `{HELLO}` instead.",
        "word " * 60 + HELLO,
    ],
)
def test_prose_passes_through(text):
    assert read(text) == (text, None, False)


@pytest.mark.parametrize("start", ["", "```python\n", "{", '{"a": 1} ', '{"kind":"a","text":"'])
def test_words_come_at_once(start):
    envelope = Envelope()
    envelope.feed(start)
    assert envelope.feed("w0 ").endswith("w0 ")
    assert envelope.feed("w1 ") == "w1 "


def test_any_split_gives_the_same_result():
    parts = [*'{}[]",: \n\\a1`', '{"text":"', '{"kind":"answer",', '"text":', '"}', "```", "json"]
    parts += ["\\ud83d", "\\ude00", "Sure", HELLO, "word " * 19]
    for text in jumbles(parts, 5000):
        shown, data, broken = read(text)
        assert shown.encode() == text.encode() or data or broken or '"text"' in text


def test_instructions():
    assert all(word in envelope_instructions(None) for word in ("JSON", "refusal", "follow_ups"))
    assert '{"title":"Order"}' in envelope_instructions({"title": "Order"})
