from pathlib import Path

import pytest

from tests.server.vendor import vendor_running
from tests.support.server import serving
from tests.support.services import setup as setup


@pytest.fixture(scope="session")
def vendor():
    with vendor_running() as vendor:
        yield vendor


@pytest.fixture(scope="session")
def open_shop(vendor, setup):
    """Starts a server for shop.py. All of them share one store."""

    def start(**env):
        env = {"OPENAI_BASE_URL": vendor.url, "ONTOKEN_HEARTBEAT_SECONDS": "0.3", **env}
        shop = Path(__file__).with_name("shop.py")
        return serving("--agent", shop, "--model", "openai-chat:m", *setup, env=env)

    return start


@pytest.fixture(scope="session")
def shop(open_shop):
    with open_shop() as api:
        yield api
