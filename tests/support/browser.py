"""The chat page in the Chromium found on PATH.

with chromium() as browser, visitor(browser, api.url) as visit:
    chat = visit()
    chat.ask("Hi")
    assert chat.settled() == "Hello"
"""

from contextlib import contextmanager
from urllib.parse import urlsplit

from playwright.sync_api import expect, sync_playwright

from . import program

PATIENCE_MS = 30_000
QUIET = ["--disable-gpu", "--disable-quic", "--disable-component-update", "--disable-sync"]

expect.set_options(timeout=PATIENCE_MS)


@contextmanager
def chromium(*flags):
    """Playwright runs an event loop on this thread meanwhile, so keep it to a module's scope."""
    path = program("chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=[*QUIET, *flags])
        yield browser
        browser.close()


class ChatPage:
    """One tab. `turn` and `answer` locate the conversation's latest."""

    def __init__(self, page):
        self.page = page
        self.box = page.get_by_label("Message", exact=True)
        self.turns = page.locator("main .turn")
        self.turn = self.turns.last
        self.answer = self.turn.locator(".answer")

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def ask(self, message):
        before = self.turns.count()
        self.box.fill(message)
        self.box.press("Enter")
        expect(self.turns).to_have_count(before + 1)
        expect(self.turn).not_to_have_attribute("data-turn", "new")

    def settled(self, status="completed"):
        """Wait for the latest turn to reach `status`, and return its answer's text."""
        expect(self.turn).to_have_attribute("data-status", status)
        return self.answer.text_content().strip()

    def reloaded(self, status="completed"):
        self.page.reload()
        return self.settled(status)


@contextmanager
def visitor(browser, url, *, failed_requests=False, **options):
    """One person's browser: yields a function that opens a tab at a path.

    A console error or a request to another origin fails the block. With `failed_requests`, the
    browser's own reports of refused and broken requests are let through.
    """
    context = browser.new_context(**options)
    context.set_default_timeout(PATIENCE_MS)
    faults = []

    def on_console(message):
        excused = failed_requests and message.text.startswith("Failed to load resource")
        if message.type == "error" and not excused:
            faults.append(message.text)

    def on_request(request):
        if urlsplit(request.url).netloc != urlsplit(url).netloc:
            faults.append(f"a request to {request.url}")

    def visit(path="/"):
        page = context.new_page()
        page.goto(url + path)
        return ChatPage(page)

    context.on("console", on_console)
    context.on("request", on_request)
    context.on("weberror", lambda error: faults.append(str(error.error)))
    try:
        yield visit
    finally:
        context.close()
    assert not faults, faults
