import pytest
from PIL import Image

from chameleon_adapter import Tavily, Wikipedia
from tests.chameleon.support import Web


@pytest.fixture(scope="session")
def _web():
    with Web() as running:
        yield running


@pytest.fixture(autouse=True)
def web(_web, monkeypatch):
    """The search services' default addresses lead to loopback in every test."""
    monkeypatch.setattr(Wikipedia, "_URL", f"{_web.url}/w/api.php")
    monkeypatch.setattr(Tavily, "_URL", _web.url)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    _web.replies, _web.requests = [(200, {"query": {"search": []}})], []
    return _web


@pytest.fixture
def picture(tmp_path):
    path = tmp_path / "picture.png"
    Image.new("RGB", (32, 32), "orange").save(path)
    return path
