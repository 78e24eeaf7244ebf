import pytest

from tests.providers.mock import DIALECTS, Mock
from tests.support.upstream import serving


@pytest.fixture(scope="session")
def upstream():
    with serving() as root:
        yield root


@pytest.fixture
def mock():
    servers = []

    def start(*responses, **options):
        servers.append(Mock(*responses, **options))
        return servers[-1]

    yield start
    for server in servers:
        server.close()


@pytest.fixture(params=DIALECTS)
def dialect(request):
    return DIALECTS[request.param]


@pytest.fixture
def quick_backoff(monkeypatch):
    monkeypatch.setattr("ontoken.providers.retry.FIRST_BACKOFF", 0.002)
