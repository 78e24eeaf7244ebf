import random

import pytest

from ontoken.agent.citations import check_citations
from ontoken.agent.documents import Documents
from ontoken.providers import Cancel, Cancelled, Message, Params, Quote, Source
from ontoken.providers.quote import NOTHING
from tests.support import ROOT, replayed
from tests.support.claims import numbered

ASKED = [Message("user", "Tent price?", sources=[Source(3, "a.md", "Hi. The tent price is $9.")])]


def answer(question, sources, earlier=()):
    messages = [*(Message("user", q) for q in earlier), Message("user", question, sources=sources)]
    text = Quote().complete(messages, Params()).text
    citations = check_citations(text, sources)
    assert len(text) <= 600
    assert text == NOTHING or 1 <= len(citations) <= 3, text
    assert all(citation.status == "supported" for citation in citations), (text, sources)
    return text


def ask_demo(*questions):
    *earlier, question = questions
    documents = Documents(ROOT / "agent/demo/documents", embeddings=None)
    return answer(question, numbered(documents.search(question, earlier=earlier)), earlier)


def test_it_streams_what_it_returns_and_ends_once():
    deltas = []
    done = Quote().complete(ASKED, Params(), deltas.append)
    assert replayed(deltas) == done.text == "The tent price is $9. [3]"
    assert [delta.finish_reason for delta in deltas] == [None] * 6 + ["stop"]
    for end in (done, deltas[-1]):
        assert (end.model, end.tokens_in, end.tokens_out) == ("quote", None, None)
        assert end.metadata == {"cost_usd": 0.0}


def test_cancelling_stops_the_stream():
    cancel, deltas = Cancel(), []
    with pytest.raises(Cancelled):
        Quote().complete(
            ASKED, Params(cancel=cancel), lambda d: (deltas.append(d), cancel.cancel())
        )
    assert len(deltas) == 1


@pytest.mark.parametrize(
    ("questions", "expected"),
    [
        (["How long do customers have to return an item?"], ["Customers have 30 days"]),
        (["How long do customers have to return an item?", "and for electronics?"], ["15 days"]),
        (["Can order A1042 be returned?"], ["delivered_on: 2026-12-22", "30 days"]),
        (["Is SKU-77-B in stock?"], ["in_stock: 14"]),
        (["How many rain jackets are in stock?"], ["in_stock: 9"]),
        (["How long is the warranty?"], ["2 years"]),
        (["Do we ship to Canada?", "how long does it take?"], ["7 to 10 business days"]),
    ],
)
def test_the_demos_questions(questions, expected):
    text = ask_demo(*questions)
    assert all(words in text for words in expected), text


@pytest.mark.parametrize(
    "question",
    ["", "What is the capital of France?", "Who is the store's CEO?", "Is SKU-99-Z in stock?"],
)
def test_it_says_when_nothing_fits(question):
    assert ask_demo(question) == NOTHING


def test_it_reads_only_as_much_of_a_question_as_search_does():
    assert "2 years" in ask_demo("How long is the warranty?".ljust(4000) + "SKU-99-Z")


def test_a_question_in_the_source_leads_to_its_answer():
    faq = Source(1, "faq.md", "Can I bring my dog?\nYes, on a lead.\nIs parking free?\nAfter six.")
    assert answer("Can I bring a dog?", [faq]) == "Yes, on a lead. [1]"


def test_a_long_sentence_is_quoted_where_it_fits():
    text = "We sell " + "ropes and pegs, " * 80 + "and the ferry leaves at 9."
    assert "ferry leaves at 9" in answer("When does the ferry leave?", [Source(1, "a", text)])


def test_marks_in_a_source_never_become_citations():
    marks = [
        "[2]",
        "[2, 3]",
        "【2】",
        "`",
        "`xs[2]`",
        "```",
        "**",
        "[",
        "]",
        " [a](b) ",
        "\\",
        "~~~",
    ]
    marks += ["2", " ", " tent ", ". ", "<think>", "\n", " 5 days "]
    chance = random.Random(4)
    for _ in range(500):
        text = "".join(chance.choices(marks, k=5)) + " tent " + "".join(chance.choices(marks, k=5))
        sources = [Source(1, "a.md", text)]
        assert {c.number for c in check_citations(answer("tent", sources), sources)} <= {1}
