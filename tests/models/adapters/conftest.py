import pytest

from tests.models.adapters.provider import LIBRARIES, Provider


@pytest.fixture(autouse=True)
def no_tracing(monkeypatch):
    monkeypatch.setenv("LANGSMITH_TRACING", "false")
    monkeypatch.setenv("LANGCHAIN_TRACING_V2", "false")


@pytest.fixture
def provider():
    with Provider() as running:
        yield running


@pytest.fixture(params=LIBRARIES)
def library(request):
    return request.param


@pytest.fixture(params=["openai", "anthropic"])
def api(request):
    return request.param


@pytest.fixture
def make(provider, library, api):
    """Make each library's model for each API, with the settings given."""
    return lambda **settings: LIBRARIES[library](api, provider.url, **settings)
