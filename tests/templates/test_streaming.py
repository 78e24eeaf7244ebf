"""An answer on its way to the screen."""

import json

import pytest
from playwright.sync_api import expect

from tests.support import shared, upstream
from tests.support.browser import visitor
from tests.support.server import serving
from tests.templates.puppet import DIALECTS

DOCUMENT = """# Returns

Bring the **receipt** and `the box` [1], or see [the form](https://shop.example/form).

| Item | Days |
|:--|--:|
| **Kettle** | 30 |
| Toaster | 14 |
| Mixer | 7 |

```python
days = {"kettle": 30}

print(days)
```

1. Pack it
   - with *care*

2. Post it

> Keep ~~nothing~~ the label from https://shop.example/label today.

The end."""

WATCH_FRAMES = """answer => {
    window.seen = {texts: [], removed: [], frames: []};
    let frame = 0;
    (function count() { frame++; requestAnimationFrame(count); })();
    new MutationObserver((changes) => {
        seen.texts.push(answer.textContent);
        seen.frames.push(frame);
        const gone = changes.filter((c) => c.target === answer).flatMap((c) => [...c.removedNodes]);
        seen.removed.push(...gone.map((node) => node.textContent.trim()).filter(Boolean));
    }).observe(answer, {childList: true, subtree: true, characterData: true});
}"""


@pytest.fixture(scope="module")
def vendor():
    with upstream.serving() as url:
        yield url


def test_the_first_token_shows_while_the_second_is_held_back(chat, ask):
    model = ask(chat)
    expect(chat.turn.get_by_text("Searching the documents")).to_be_visible()
    expect(chat.turn.locator("summary .elapsed")).to_contain_text(" s")
    model.say("First")
    expect(chat.answer).to_have_text("First")
    expect(chat.turn.locator(".steps summary")).to_contain_text("Writing the answer")
    model.say(" second").end()
    assert chat.settled() == "First second"
    expect(chat.turn.locator(".facts span")).to_contain_text(
        ["acme:large", "first token", "1,204 tokens in, 86 out", "$0.0016"]
    )


def test_an_adapter_that_ignores_the_callback(chat, ask):
    ask(chat).ignore_the_callback().say("All at once.", size=3).end()
    assert chat.settled() == chat.reloaded() == "All at once."


def test_markdown_never_flickers_and_is_the_same_after_a_reload(chat, ask):
    model = ask(chat)
    chat.answer.evaluate(WATCH_FRAMES)
    model.say(DOCUMENT, size=1, rate=120)
    expect(chat.answer).to_contain_text("The end.")
    seen, streamed = chat.page.evaluate("seen"), chat.answer.inner_html()
    assert len(seen["texts"]) > 10
    assert len(set(seen["frames"])) == len(seen["frames"])
    assert not [text for text in seen["texts"] if set(text) & set("#*`|~") or "](" in text]
    assert not seen["removed"]
    assert chat.page.request.get(chat.page.url).text().count("<td") == 6

    chat.answer.evaluate("a => { window.nodes = [...a.querySelectorAll('*')] }")
    model.end()
    chat.settled()
    assert chat.page.evaluate("nodes.every((node) => node.isConnected)")
    live = chat.turn.element_handle().evaluate("turn => turn.innerHTML")
    chat.reloaded()
    assert chat.turn.inner_html() == live
    chip = chat.answer.locator(".marker").inner_html()
    assert chat.answer.inner_html().replace(chip, "[1]") == streamed


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_the_script_and_the_server_agree_wherever_the_text_is_split(chat, ask, ending):
    text = (DOCUMENT.replace(" [1]", "") + "\n\n").replace("\n", ending) * 2
    ask(chat).say(text).end()
    chat.settled()
    differing = chat.answer.evaluate(
        """async (answer, text) => {
            const script = document.querySelector("script[type=module]").src;
            const {StreamedMarkdown} = await import(script.replace("chat.js", "markdown.js"));
            let paint;
            window.requestAnimationFrame = (callback) => { paint = callback; };
            return [1, 2, 3, 5, 8, 13, 21, 34, 55, 89].filter((size) => {
                const root = document.createElement("div"), markdown = new StreamedMarkdown(root);
                for (let at = 0; at < text.length; at += size) {
                    markdown.append(text.slice(at, at + size));
                    paint();
                }
                return root.innerHTML !== answer.innerHTML;
            });
        }""",
        text,
    )
    assert differing == []


def test_a_long_answer_ends_as_a_reload_draws_it(chat, ask):
    ask(chat).say("| A | B |\n|---|---|\n" + "| 😀😀😀😀😀 | a & <b> |\n" * 1000, size=5000).end()
    chat.settled()
    live = chat.turn.inner_html()
    chat.reloaded()
    assert chat.turn.inner_html() == live and live.count("😀😀😀😀😀</td>") == 1000


def test_a_selection_survives_the_rest_of_the_answer(chat, ask):
    model = ask(chat).say("Customers have 30 days [1] to return an item")
    expect(chat.answer).to_contain_text("an item")
    chat.answer.locator("p").evaluate(
        "p => getSelection().setBaseAndExtent(p.lastChild, 4, p.lastChild, 10)"
    )
    model.say(" for a **full** refund.\n\nThat is all.\n\n- Really\n", size=4, rate=100).end()
    chat.settled()
    assert chat.page.evaluate("getSelection().toString()") == "return"


def test_scrolling_up_holds_and_the_bottom_follows_again(chat, ask):
    scroller = chat.page.locator("#scroller")
    below = "s => s.scrollHeight - s.clientHeight - s.scrollTop"
    model = ask(chat).say("A line.\n\n" * 60 + "one")
    expect(chat.answer).to_contain_text("one")
    model.say("\n\nA line." * 40 + " two", size=9, rate=60)
    top = scroller.evaluate("s => (s.scrollTop -= 60)")
    expect(chat.answer).to_contain_text("two")
    assert scroller.evaluate("s => s.scrollTop") == top
    scroller.evaluate("s => { s.scrollTop = s.scrollHeight }")
    expect(chat.button("Go to the latest")).to_be_hidden()
    model.say("\n\nA line." * 20, size=9, rate=100).end()
    chat.settled()
    expect(chat.button("Copy answer")).to_be_in_viewport()
    assert scroller.evaluate(below) < 2


def test_typing_a_long_draft_does_not_stop_the_following(chat, ask):
    model = ask(chat).say("A line.\n\n" * 60 + "one")
    expect(chat.answer).to_contain_text("one")
    chat.box.fill("A draft\nof three\nlines")
    chat.box.press_sequentially(" and more", delay=20)
    model.say("\n\nA line." * 20).end()
    chat.settled()
    expect(chat.button("Copy answer")).to_be_in_viewport()


def test_reloading_mid_answer_carries_on(chat, ask):
    model = ask(chat).think("Hmm. ").say("Step **one**,\n\n- then")
    expect(chat.answer).to_contain_text("then")
    chat.page.reload()
    expect(chat.answer).to_have_text("Step one, then")
    model.think("Yes.").say(" step two.")
    expect(chat.answer).to_have_text("Step one, then step two.")
    expect(chat.turn.locator(".reasoning p")).to_have_text("Hmm. Yes.")
    expect(chat.turn.locator(".reasoning p")).to_be_hidden()
    chat.turn.get_by_text("Reasoning").click()
    model.end()
    chat.settled()
    expect(chat.turn.get_by_text("Hmm. Yes.")).to_be_visible()


@pytest.mark.parametrize("dialect", DIALECTS)
def test_after_a_fault_the_page_is_exactly_the_second_answer(chat, ask, vendor, dialect):
    def member(script):
        return dialect, f"{vendor}/{script}" + ("" if dialect == "messages" else "/v1")

    for fault in ("status=500", "cut=5", "short=5", "error=5", "stall=5"):
        model = ask(chat)
        model.relay(member(f"word=bad,rate=100,{fault}"), member("word=good,tokens=3"))
        assert chat.settled() == "good0 good1 good2", fault
    for _ in ("live", "reloaded"):
        expect(chat.page.locator(".answer")).to_have_text(["good0 good1 good2"] * 5)
        expect(chat.page.get_by_text("Another provider took over")).to_have_count(5)
        chat.page.reload()


def test_a_reset_replaces_the_failed_words_while_the_second_answer_streams(chat, ask, vendor):
    first, second = (
        f"{vendor}/{script}/v1" for script in ("word=bad,stall=5", "tokens=999,rate=9")
    )
    ask(chat).relay(("chat", first), ("chat", second))
    expect(chat.answer).to_contain_text("w0")
    assert chat.answer.text_content().startswith("w0")
    chat.button("Stop").click()
    assert chat.settled("stopped").startswith("w0")


def test_any_script_arrives_whole(chat, ask, vendor, tmp_path):
    text = "Å 公园 ✅\u2028end"
    dialect = upstream.OpenAI()
    token = dialect.token("@").replace(b'"@"', json.dumps(text, ensure_ascii=False).encode())
    (path := tmp_path / "stream").write_bytes(token + dialect.end(text, 1))
    model = ask(chat, text).relay(("chat", f"{vendor}/file={bytes(path).hex()},split=1/v1"))
    assert chat.settled() == chat.reloaded() == text
    assert chat.turn.locator(".question").text_content() == model.message


def test_serving_a_folder_gives_a_cited_answer(browser):
    with serving("--docs", shared("data/xquad/en/docs")) as api, visitor(browser, api.url) as visit:
        chat = visit()
        expect(chat.page.get_by_text("With no language model")).to_contain_text("--model")
        chat.ask("How many points did the Panthers defense surrender?")
        assert "308" in chat.settled()
        chat.answer.get_by_role("button").first.click()
        passage = chat.page.locator(".passage:visible")
        expect(passage).to_contain_text("308")
        expect(passage).to_contain_text("Super_Bowl_50")
