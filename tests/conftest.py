import os
import signal
from pathlib import Path

import pytest
from hypothesis import settings

from tests.server import Server

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# A background job ignores Ctrl-C, and so would the processes that tests start and interrupt.
if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def isolated(monkeypatch, tmp_path, tmp_path_factory):
    """No test sees the user's key, model or replies, or reaches a hosted server by default."""
    for name in list(os.environ):
        if name.startswith(("OPENAI_", "AZURE_OPENAI_", "TAVILY_")) or name == "TOT_MODEL":
            monkeypatch.delenv(name)
    monkeypatch.setenv("TOT_CACHE_DIR", str(tmp_path / "default-cache"))
    monkeypatch.setenv("TOT_JOURNAL_DIR", str(tmp_path / "actions"))
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))


@pytest.fixture
def server():
    with Server() as running:
        yield running


@pytest.fixture(scope="session")
def data():
    """The public data sets and recordings."""
    folder = Path(os.environ.get("TOT_DATA") or Path(__file__).parents[2] / "shared" / "data")
    if not folder.is_dir():
        pytest.skip(f"no public data in {folder}; set TOT_DATA")
    return folder


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """CI has all the data and programs, so there a skip is a failure."""
    report = yield
    if report.skipped and os.environ.get("TOT_NO_SKIPS"):
        report.outcome = "failed"
        report.longrepr = f"skipped, which TOT_NO_SKIPS forbids: {report.longrepr[-1]}"
    return report
