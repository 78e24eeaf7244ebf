"""The page around the turns: the list, signing in, mounting, and use without mouse or script."""

import threading
from pathlib import Path

import pytest
from axe_playwright_python.sync_playwright import Axe
from flask import Flask, abort, redirect, session
from playwright.sync_api import expect
from werkzeug.serving import make_server

from ontoken.agent import Agent
from ontoken.providers import Stub
from ontoken.server import create_blueprint
from tests.bench.page import first_load
from tests.support.browser import visitor
from tests.templates.puppet import Script, serving_puppet
from tests.templates.test_streaming import DOCUMENT

REFUND = ("refund", {"order_id": "A1", "amount": 5})
PHONE = {"width": 360, "height": 740}


def assert_accessible(page):
    page.emulate_media(reduced_motion="reduce")
    violations = Axe().run(page).response["violations"]
    assert not [
        (violation["id"], [node["html"] for node in violation["nodes"]])
        for violation in violations
        if violation["impact"] in ("serious", "critical")
    ]


def test_search_rename_export_and_delete(visit, ask):
    ask(other := visit(), "Kettles").say("Copper.").end()
    other.settled()
    chat = visit()
    model = ask(chat, "Returns").say("Customers have **30 days** to return an item [1].").end()
    chat.settled()
    page, titles = chat.page, chat.page.locator("#conversations li > a")
    expect(titles).to_contain_text(["Returns", "Kettles"])
    page.get_by_role("searchbox").fill("COPPER")
    expect(titles).to_have_count(1)
    expect(titles).to_contain_text("Kettles")
    page.get_by_role("searchbox").fill("")
    expect(titles).to_have_count(2)

    chat.button("Conversation options").first.click()
    page.get_by_role("textbox", name="Title").fill('Ré/"tours"')
    chat.button("Rename").click()
    expect(page).to_have_title('Ré/"tours" · Store copilot')

    chat.button("Conversation options").first.click()
    with page.expect_download() as download:
        page.get_by_role("link", name="Export as Markdown").click()
    assert download.value.suggested_filename == "Ré-tours.md"
    assert Path(download.value.path()).read_text(encoding="utf-8") == (
        f'# Ré/"tours"\n\n## You\n\n{model.message}\n\n## Store copilot\n\n'
        "Customers have **30 days** to return an item [1].\n\n- [1] returns.md\n"
    )

    address = page.url
    page.locator("summary:visible", has_text="Delete").click()
    chat.button("Delete").click()
    expect(titles).to_have_count(1)
    expect(chat.turns).to_have_count(0)
    assert page.request.get(address).status == 404


def test_a_long_list_loads_its_older_part(chat, api, script):
    for _ in range(52):
        chat.page.request.post(f"{api.url}/api/chat", data={"message": script().end().message})
    chat.page.reload()
    expect(chat.page.locator("#conversations li")).to_have_count(50)
    chat.page.get_by_text("Older conversations").click()
    expect(chat.page.locator("#conversations li")).to_have_count(52)


def test_with_javascript_off(browser, api, script):
    with visitor(browser, api.url, java_script_enabled=False) as visit:
        chat = visit()
        model = script("Two\nlines").call(REFUND).fail().say("It is **done**.\n\n" * 40).end()
        chat.box.fill(model.message)
        for button, status in (("Send", "paused"), ("Approve", "failed"), ("Retry", "completed")):
            chat.button(button).click()
            chat.settled(status)
        expect(chat.answer.locator("strong").last).to_be_in_viewport()

        slow = script().say("Slowly")
        chat.box.fill(slow.message)
        chat.button("Send").click()
        assert chat.settled("running") == "Slowly"
        slow.say(" but surely")
        expect(chat.answer).to_have_text("Slowly but surely")
        chat.button("Stop").click()
        chat.settled("stopped")
        expect(chat.turns).to_have_count(2)


def test_by_keyboard_alone_and_heard_once(chat, script):
    keys, model = chat.page.keyboard, script().call(REFUND).say("It is refunded.", size=1, rate=99)
    chat.page.evaluate("""() => {
        window.heard = [];
        for (const region of document.querySelectorAll("[aria-live], [role=status], [role=alert]"))
            new MutationObserver(() => heard.push(region.textContent))
                .observe(region, {childList: true, characterData: true, subtree: true});
    }""")
    expect(chat.box).to_be_focused()
    keys.type(model.message + "\n")
    chat.settled("paused")
    for _ in range(2):
        keys.press("Shift+Tab")
    expect(chat.button("Approve")).to_be_focused()
    keys.press("Enter")
    expect(chat.answer).to_have_text("It is refunded.")
    keys.press("Tab")
    expect(chat.button("Stop")).to_be_focused()
    model.end()
    chat.settled()
    expect(chat.box).to_be_focused()
    _, approval, _, answer = filter(None, chat.page.evaluate("heard"))
    assert "Needs your approval" in approval
    assert answer == "It is refunded."


@pytest.mark.parametrize("look", [{"color_scheme": "dark"}, {"viewport": PHONE}], ids=str)
def test_every_state_is_accessible_and_fits(browser, api, ask, look):
    with visitor(browser, api.url, **look) as visit:
        chat = visit()
        assert_accessible(chat.page)
        wide = f"\n\n{'x' * 200}\n\n```\n{'y' * 200}\n```\n\n{'|wide' * 20}\n{'|-' * 20}\n|a"
        model = ask(chat, "z" * 200).think("Hmm.").say(DOCUMENT + wide)
        expect(chat.answer).to_contain_text("wide")
        assert_accessible(chat.page)
        model.end()
        chat.settled()
        ask(chat).say("Half").fail()
        chat.settled("failed")
        ask(chat).call(REFUND)
        chat.settled("paused")
        assert chat.page.locator("#scroller").evaluate("s => s.scrollWidth <= s.clientWidth")
        chat.page.locator(".sources button").click()
        assert_accessible(chat.page)
        chat.page.keyboard.press("Escape")
        if "viewport" in look:
            chat.button("Conversations").click()
        chat.button("Conversation options").click()
        expect(chat.button("Rename")).to_be_in_viewport(ratio=1)
        assert_accessible(chat.page)


def test_the_first_load_is_light_and_strictly_confined(browser, api):
    assert first_load(browser, api.url)["first_load_gzipped_kb"] < 100
    policy = api.get("/").headers["Content-Security-Policy"]
    assert policy.startswith("default-src 'none'")
    assert "unsafe" not in policy


def test_signing_in_leads_back_to_the_conversation(browser, tmp_path):
    def sign_in(key):
        chat.page.get_by_label("API key").fill(key)
        chat.button("Sign in").click()

    with (
        serving_puppet(tmp_path, {"ONTOKEN_API_KEYS": "ann:key-a"}) as api,
        visitor(browser, api.url, failed_requests=True) as visit,
    ):
        chat = visit()
        sign_in("wrong")
        expect(chat.page.get_by_role("alert")).to_have_text("That key is not valid.")
        assert_accessible(chat.page)
        sign_in("key-a")
        Script(tmp_path, "Hi").say("Hello, Ann.").end()
        chat.ask("Hi")
        chat.settled()
        address = chat.page.url
        chat.button("Sign out").click()
        expect(chat.button("Sign in")).to_be_visible()
        chat.page.goto(address)
        sign_in("key-a")
        assert chat.settled() == "Hello, Ann."


def test_mounted_in_a_host_app_with_its_own_sign_in(browser, tmp_path):
    app = Flask(__name__)
    app.secret_key = "for this test"

    @app.get("/login")
    def login():
        session["user"] = "ann"
        return redirect("/tools/help/")

    chat_routes = create_blueprint(
        Agent(Stub("Hello from inside.", rate=50)),
        identify=lambda: session.get("user") or abort(redirect("/login")),
        store=f"sqlite:///{tmp_path}/store.db",
    )
    app.register_blueprint(chat_routes, url_prefix="/tools/help")
    server = make_server("127.0.0.1", 0, app, threaded=True)
    threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
    try:
        with visitor(browser, f"http://127.0.0.1:{server.port}") as visit:
            chat = visit("/tools/help")
            chat.ask("Hi")
            assert chat.settled() == chat.reloaded() == "Hello from inside."
            assert "/tools/help/c/" in chat.page.url
            expect(chat.page.locator(".account")).to_have_text("ann")
    finally:
        server.shutdown()
