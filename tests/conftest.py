import os
import signal

import pytest

VENDOR_SUFFIXES = ("_API_KEY", "_BASE_URL")

# A shell's background job ignores Ctrl-C, and so would every process that a test starts.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session", autouse=True)
def no_outside_settings(tmp_path_factory):
    """Keep the developer's keys and data out of every test, and of the processes it starts."""
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith("ONTOKEN_") or name.endswith(VENDOR_SUFFIXES):
                patch.delenv(name)
        patch.setenv("ONTOKEN_HOME", str(tmp_path_factory.mktemp("home")))
        yield


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("FAIL_ON_SKIP"):
        report.outcome, report.longrepr = "failed", f"skipped: {report.longrepr}"
    return report
