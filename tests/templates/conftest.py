import secrets

import pytest

from tests.support.browser import chromium, visitor
from tests.templates.puppet import Script, serving_puppet


@pytest.fixture(scope="package")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("puppet")


@pytest.fixture(scope="session")
def api(folder):
    with serving_puppet(folder) as api:
        yield api


@pytest.fixture
def visit(browser, api):
    with visitor(browser, api.url) as visit:
        yield visit


@pytest.fixture
def chat(visit):
    return visit()


@pytest.fixture
def script(folder):
    """Makes a script for a message that no other test sends."""
    return lambda words="Question": Script(folder, f"{words} {secrets.token_hex(4)}")


@pytest.fixture
def ask(script):
    """Sends a message from a tab, and returns the script that the model then waits on."""

    def ask(chat, words="Question"):
        model = script(words)
        chat.ask(model.message)
        return model

    return ask
