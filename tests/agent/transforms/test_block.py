import pytest

from ontoken.agent.transforms import TrailingBlock, block_instructions
from tests.agent.transforms.splitting import jumbles, outcome

JSON = '{"follow_ups": ["Why?"]}'
DATA = {"follow_ups": ["Why?"]}
BLOCK = f"<reply_data>{JSON}</reply_data>"
CODE = "Run:\n```sh\nls\n```"


@pytest.mark.parametrize("answer", ["Yes.", CODE, "Use `ls`"])
@pytest.mark.parametrize(
    ("ending", "data"),
    [
        (f"\n\n{BLOCK}\n", DATA),
        (f"\r\n \r\n  {BLOCK}", DATA),
        (BLOCK, DATA),
        (f"\n<reply_data>\n{JSON}\n</reply_data>", DATA),
        (f"\n\n```xml\n{BLOCK}\n```\n", DATA),
        (f"\n```\n{BLOCK}\n```", DATA),
        (f"\n`{BLOCK}`", DATA),
        (f"\n<reply_data>\n```json\n{JSON}\n```\n</reply_data>", DATA),
        (f"\n<reply_data>\n```json\n{JSON}\n```", DATA),
        (f"\n<reply_data>{JSON}", DATA),
        (f"\n<reply_data>{JSON}}}</reply>", DATA),
        (f"\n<reply_data>{JSON}<reply_data>", DATA),
        (f"\n<reply_data>{{}}</reply_data>\n{BLOCK}", DATA),
        ('\n<reply_data>{"a": "</reply_data>\\ud83d"}</reply_data>', {"a": "</reply_data>\ufffd"}),
        ("\n<reply_data>{'a': oops,\n\nmore}</reply_data>", None),
        ('\n<reply_data>["Why?"]</reply_data>', None),
        ("\n<reply_data>not json</reply_data>", None),
        ("\n<reply_data></reply_data>", None),
        ('\n<reply_data>{\n"a": [\n  "b",\n', None),
    ],
)
def test_the_block_is_hidden(answer, ending, data):
    assert outcome(TrailingBlock, answer + ending, "data") == (answer, data)


def test_a_block_cut_off_anywhere_leaves_no_debris():
    for end in range(len("<reply_data>"), len(BLOCK)):
        assert outcome(TrailingBlock, f"Yes.\n\n{BLOCK[:end]}") == "Yes."


@pytest.mark.parametrize(
    "block",
    [
        BLOCK,
        f"```json\n{BLOCK}\n```",
        f"<reply_data>{JSON}",
        '<reply_data>{"a": "b</reply_data>',
        '<reply_data>{"a": [',
        "<reply_data>{a: b}",
    ],
)
def test_prose_after_the_block_is_kept(block):
    assert outcome(TrailingBlock, f"Yes.\n\n{block}\n\nMore [1].") == "Yes.\n\nMore [1]."
    assert outcome(TrailingBlock, f"{block}\nMore.") == "More."


@pytest.mark.parametrize(
    "text",
    [
        "\n a < b \n\n",
        "<reply",
        "a\n\n<reply_dat",
        "a\n<reply_database>{}",
        "The tag is <reply_data>",
        "Put it in <reply_data> and </reply_data> tags.",
        "<reply_data> is a tag, as is </reply_data>.",
        f"Write `{BLOCK}` last.",
        CODE + "\n",
        "a\n```",
    ],
)
def test_an_answer_without_a_block_is_unchanged(text):
    assert outcome(TrailingBlock, text, "data") == (text, None)


def test_words_come_at_once_even_after_the_block():
    step = TrailingBlock()
    pieces = ["w0 ", "w1\n", "w2 <", "b> ", f"\n{BLOCK}\nw3 "]
    assert [step.feed(text) for text in pieces] == ["w0 ", "w1", "\nw2 ", "<b> ", "\nw3 "]


def test_any_split_gives_the_same_result():
    parts = [*'\n\n\r `~<a{}["', "```", "<reply_data>", "</reply_data>", "<reply", JSON, BLOCK]
    for text in jumbles(parts, 6000):
        shown, _ = outcome(TrailingBlock, text, "data")
        assert shown == text or "<reply_data>" in text


def test_instructions():
    assert '<reply_data>{"follow_ups": [' in block_instructions(None)
    assert '{"title":"Größe"}' in block_instructions({"title": "Größe"})
