"""What surrounds an answer: citations, approvals, Stop, Retry and the composer."""

import re
import secrets

import pytest
from playwright.sync_api import expect

from tests.support.browser import visitor
from tests.templates.puppet import HOSTILE, Script


@pytest.fixture
def order():
    return f"A{secrets.token_hex(3)}"


def refunds_of(order, folder):
    (ledger := folder / "refunds").touch()
    return re.findall(rf"{order} (\S+)", ledger.read_text())


def test_only_real_citations_are_chips_and_each_opens_its_passage(chat, ask):
    text = (
        "😀😀 Order A7 holds a copper kettle [3]. See [9] and `xs[1]`. "
        "Standard shipping takes nine years [2]."
    )
    ask(chat).call(("look_up", {"order_id": "A7"})).say(text, size=2).end()
    for read in (chat.settled, chat.reloaded):
        assert read() == text.replace("`", "")
        chips = chat.answer.get_by_role("button")
        expect(chips).to_have_text(["3", "2"])
        expect(chips.last).to_have_accessible_name("Source 2, shipping.md, unsupported")
        chips.first.click()
        expect(chat.page.locator(".passage:visible")).to_have_text(
            "look_up Order A7 holds a copper kettle."
        )
        chat.page.keyboard.press("Escape")
        chips.last.click()
        expect(chat.page.locator(".passage:visible")).to_contain_text("Unsupported")


def test_text_stays_text(chat, ask, api):
    # Any request to this other origin would fail the visit.
    elsewhere = api.url.replace("127.0.0.1", "localhost")
    text = (
        f"{HOSTILE} [1] [run](javascript:window.ran=1) <JaVaScRiPt:alert(1)> "
        f'![picture]({elsewhere}/healthz?q=secret)\n\n```"><img src=x>\n{HOSTILE}\n```\n'
    )

    def assert_inert():
        assert chat.page.evaluate("window.ran") is None
        expect(chat.page.locator("main :is(img, script), #conversations img")).to_have_count(0)
        links = chat.turn.locator("a").evaluate_all("links => links.map((a) => a.href)")
        assert links == [f"{elsewhere}/healthz?q=secret"]

    model = ask(chat, f"{HOSTILE} hostile").think(HOSTILE).say(text, size=3, rate=300)
    expect(chat.answer.locator("code")).to_have_text(HOSTILE)
    assert_inert()
    model.call(("refund", {"order_id": HOSTILE, "amount": 1}))
    chat.settled("paused")
    expect(chat.turn.locator(".card")).to_contain_text("<script>window.ran=1</script>")
    assert_inert()
    model.say("Done.").end()
    chat.button("Approve").click()
    for read in (chat.settled, chat.reloaded):
        assert read().startswith(HOSTILE)
        expect(chat.turn.locator(".sources")).to_contain_text(HOSTILE)
        assert_inert()


def test_each_call_is_decided_on_its_own_card(chat, ask, order, folder):
    calls = [("refund", {"order_id": order, "amount": amount}) for amount in (5, 500)]
    model = ask(chat).say("Two refunds.").call(*calls)
    cards = chat.turn.locator(".card")
    expect(cards.locator("dd")).to_have_text([f'"{order}"', "5", f'"{order}"', "500"])
    chat.reloaded("paused")
    cards.first.get_by_role("button", name="Approve").dblclick()
    expect(cards.locator("dd")).to_have_text([f'"{order}"', "500"])
    chat.button("Deny").click()
    model.say("Refunded 5.")
    expect(chat.answer).to_have_text("Two refunds. Refunded 5.")
    model.end()
    chat.settled()
    expect(chat.turn.get_by_text("Refunding the order: not run.")).to_be_visible()
    assert refunds_of(order, folder) == ["5"]


def test_a_call_decided_in_another_tab_is_not_run_again(browser, api, ask, order, folder):
    with visitor(browser, api.url, failed_requests=True) as visit:
        first = visit()
        ask(first).call(("refund", {"order_id": order, "amount": 5})).say("Done.").end()
        first.settled("paused")
        second = visit(first.page.url.removeprefix(api.url))
        for tab in (first, second):
            tab.button("Approve").click()
            assert tab.settled() == "Done."
    assert refunds_of(order, folder) == ["5"]


def test_typing_during_an_approval_declines_it(chat, ask, order, folder):
    ask(chat).call(("refund", {"order_id": order, "amount": 5}))
    chat.settled("paused")
    ask(chat).say("Fine.").end()
    assert chat.settled() == "Fine."
    expect(chat.button("Approve")).to_have_count(0)
    assert refunds_of(order, folder) == []


def test_stop_keeps_what_was_seen(chat, ask):
    ask(chat).say("Step one")
    expect(chat.answer).to_have_text("Step one")
    chat.button("Stop").click()
    assert chat.settled("stopped") == chat.reloaded("stopped") == "Step one"
    expect(chat.turn.get_by_text("Stopped.")).to_be_visible()


def test_retry_and_answer_again_replace_the_turn(chat, ask):
    model = ask(chat).say("Paris is").fail("The line went dead.")
    assert chat.settled("failed") == chat.reloaded("failed") == "Paris is"
    expect(chat.turn).to_contain_text("The line went dead.")
    model.say("It is Lyon.").end("length")
    chat.button("Retry").click()
    assert chat.settled() == "It is Lyon."
    expect(chat.turn).to_contain_text("length limit")
    model.say("Lyon.").end()
    chat.button("Answer again").click()
    expect(chat.answer).to_have_text("Lyon.")
    assert chat.reloaded() == "Lyon."
    expect(chat.turns).to_have_count(1)


def test_starters_and_follow_ups_are_sent_by_a_click(chat, script, folder):
    following = script().say("Three days.").end()
    block = f'\n<reply_data>{{"follow_ups": ["{following.message}"]}}</reply_data>'
    Script(folder, "How long do returns take?").say("A week." + block).end()
    chat.button("How long do returns take?").click()
    chat.button(following.message).click()
    expect(chat.page.locator(".answer")).to_have_text(["A week.", "Three days."])
    expect(chat.button(following.message)).to_be_hidden()


@pytest.mark.parametrize("plain_http", [False, True])
def test_copying_gives_the_code_or_the_markdown(chat, ask, plain_http):
    text = 'Run **this** & "that":\n\n```sh\nls <dir>\npwd\n```'
    chat.page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    chat.page.evaluate(
        "hide => { board = navigator.clipboard; if (hide) delete Navigator.prototype.clipboard }",
        plain_http,
    )
    ask(chat).say(text).end()
    chat.settled()
    for name, copied in (("Copy code", "ls <dir>\npwd"), ("Copy answer", text)):
        chat.button(name).click()
        expect(chat.button(name).locator("use")).to_have_attribute("href", "#check")
        assert chat.page.evaluate("board.readText()") == copied


def test_only_an_ordinary_enter_sends_and_only_once(chat, script):
    model = script("第一\n行").say("Yes.").end()
    chat.box.press("Enter")
    chat.box.fill("第一")
    chat.box.dispatch_event("compositionend")
    for confirming in ({"keyCode": 229, "isComposing": False}, {"isComposing": True}):
        chat.box.dispatch_event("keydown", {"key": "Enter", **confirming})
    chat.box.press("Shift+Enter")
    chat.page.keyboard.insert_text(model.message.split("\n")[1])
    expect(chat.turns).to_have_count(0)
    chat.box.press("Enter")
    chat.box.press("Enter")
    assert chat.settled() == chat.reloaded() == "Yes."
    assert chat.turns.locator(".question").all_text_contents() == [model.message]


def test_a_double_click_on_send_does_not_stop_the_answer(chat, script):
    model = script().say("Going")
    chat.box.fill(model.message)
    chat.button("Send").dblclick()
    expect(chat.answer).to_have_text("Going")
    model.say(" on.").end()
    assert chat.settled() == "Going on."


def test_a_refused_message_stays_in_the_box(browser, api):
    with visitor(browser, api.url, failed_requests=True) as visit:
        chat = visit()
        chat.box.fill(message := "word " * 20_001)
        chat.button("Send").click()
        expect(chat.page.get_by_role("alert")).to_contain_text("100,000 characters")
        assert chat.box.input_value() == message
        expect(chat.turns).to_have_count(0)
