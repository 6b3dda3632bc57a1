import pytest

from tot.models.openai import sending


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr(sending, "FIRST_WAIT", 0.001)
