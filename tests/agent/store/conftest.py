import sqlite3
from contextlib import ExitStack, closing

import pytest

from ontoken.agent.store import Store
from tests.support.services import postgres as postgres


@pytest.fixture(params=["sqlite", "postgres"])
def url(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/store.db"
    return request.getfixturevalue("postgres").new_database()


@pytest.fixture
def sql(url, request):
    """A connection to the same database that goes around the store."""
    if url.startswith("sqlite"):
        connection = sqlite3.connect(url.removeprefix("sqlite:///"), isolation_level=None)
    else:
        connection = request.getfixturevalue("postgres").connect(url)
    with closing(connection):
        yield connection


@pytest.fixture
def open_store(url):
    """Each store that it opens is a worker of its own."""
    with ExitStack() as stack:
        yield lambda: stack.enter_context(closing(Store(url)))
