"""Streams that end, break or crowd each other. All of it is HTTP/1.1."""

from urllib.parse import urlsplit

from playwright.sync_api import expect

from tests.support.browser import visitor
from tests.support.cutter import cutting
from tests.templates.puppet import Script, serving_puppet

KEEP_SOURCES = """
    window.sources = [];
    window.EventSource = class extends EventSource {
        constructor(url) { super(url); sources.push(this); }
    };
"""
ALL_CLOSED = "sources.every((source) => source.readyState === EventSource.CLOSED)"
SET_HIDDEN = """hidden => {
    Object.defineProperty(document, "hidden", {value: hidden, configurable: true});
    document.dispatchEvent(new Event("visibilitychange"));
}"""


def test_a_stream_is_not_opened_again_after_its_end(chat, ask):
    chat.page.evaluate(f"() => {{{KEEP_SOURCES}}}")
    ask(chat).say("Once.").end()
    chat.settled()
    ask(chat).fail()
    chat.settled("failed")
    ask(chat).call(("refund", {"order_id": "A1", "amount": 1}))
    chat.settled("paused")
    assert chat.page.evaluate(ALL_CLOSED)
    first, _, _ = chat.page.evaluate("sources.map((source) => source.url)")
    assert chat.page.request.get(first).text().count('"delta":"Once."') == 1
    expect(chat.page.locator(".answer")).to_have_text(["Once.", "", ""])


def test_eight_tabs_load_and_work_while_six_await_approval(visit, ask):
    waiting = [visit() for _ in range(6)]
    for tab in waiting:
        ask(tab).call(("refund", {"order_id": "A1", "amount": 1})).say("Refunded.").end()
        tab.settled("paused")
    for tab in (visit(), visit()):
        ask(tab).say("Here.").end()
        assert tab.settled() == "Here."
    waiting[0].button("Approve").click()
    assert waiting[0].settled() == "Refunded."


def test_six_live_answers_in_view_leave_room_for_stop_and_another_tab(visit, ask):
    tabs = [visit() for _ in range(6)]
    models = [ask(tab).say("One") for tab in tabs]
    for tab, model in zip(tabs, models, strict=True):
        model.say(" two")
        expect(tab.answer).to_have_text("One two")
    expect(visit().box).to_be_visible()
    for tab in tabs:
        tab.button("Stop").click()
        assert tab.settled("stopped") == "One two"


def test_a_hidden_tab_lets_go_of_its_stream_and_rejoins(chat, ask):
    chat.page.evaluate(f"() => {{{KEEP_SOURCES}}}")
    model = ask(chat).say("One")
    expect(chat.answer).to_have_text("One")
    chat.page.evaluate(SET_HIDDEN, True)
    assert chat.page.evaluate(ALL_CLOSED)
    model.say(" two")
    with chat.page.expect_request("**/events?*"):
        chat.page.evaluate(SET_HIDDEN, False)
    model.say(" three")
    expect(chat.answer).to_have_text("One two three")
    model.end()


def test_a_stream_that_keeps_breaking_shows_each_word_once(browser, api, ask):
    words = [f"w{number}" for number in range(60)]
    port = urlsplit(api.url).port
    with (
        cutting(port, lambda request: 1500 if "/events" in request else None) as proxy,
        visitor(browser, proxy.url, failed_requests=True) as visit,
    ):
        chat = visit()
        model = ask(chat).say(" ".join(words), size=4, rate=50)
        expect(chat.answer).to_have_text(" ".join(words))
        model.end()
        chat.settled()
        assert proxy.cuts


def test_a_lost_connection_shows_heals_and_keeps_the_draft(browser, api, ask, script):
    with visitor(browser, api.url, failed_requests=True) as visit:
        chat = visit()
        lost = chat.page.get_by_text("Connection lost")
        model = ask(chat).say("Before")
        expect(chat.answer).to_have_text("Before")
        chat.page.context.set_offline(True)
        expect(lost).to_be_visible()
        model.say(" and after.").end()
        chat.page.context.set_offline(False)
        assert chat.settled() == "Before and after."
        expect(lost).to_be_hidden()

        chat.page.context.set_offline(True)
        chat.box.fill(draft := script().message)
        chat.box.press("Enter")
        expect(lost).to_be_visible()
        chat.page.context.set_offline(False)
        expect(lost).to_be_hidden()
        chat.page.reload()
        expect(chat.box).to_have_value(draft)


def test_sending_again_after_a_lost_acknowledgement_is_one_turn(browser, api, script):
    def lose_the_response(route):
        route.fetch()
        route.abort()

    with visitor(browser, api.url, failed_requests=True) as visit:
        chat, model = visit(), script().say("Once.").end()
        chat.page.route("**/api/turns", lose_the_response, times=1)
        chat.box.fill(model.message)
        chat.box.press("Enter")
        expect(chat.page.get_by_role("alert")).to_contain_text("not reached")
        chat.box.press("Enter")
        assert chat.settled() == "Once."
        expect(chat.page.locator("#conversations li")).to_have_count(1)


def test_a_killed_server_leaves_an_error_and_retry_works(browser, tmp_path):
    model = Script(tmp_path, "Hi").say("Half an")
    with (
        serving_puppet(tmp_path) as first,
        visitor(browser, first.url, failed_requests=True) as visit,
    ):
        chat = visit()
        chat.ask("Hi")
        expect(chat.answer).to_have_text("Half an")
        first.process.kill()
        first.process.wait()
        expect(chat.page.get_by_text("Connection lost")).to_be_visible()
        model.say(" answer.").end()  # The next process reads the script from its start.
        with serving_puppet(tmp_path, port=urlsplit(first.url).port):
            chat.button("Retry").click()
            assert chat.settled() == "Half an answer."
