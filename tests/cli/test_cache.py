import io
import sys
from pathlib import Path

import pytest


class Keyboard(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture
def entries(tot):
    # A hand with no solution, so that no call is cancelled on its way.
    tot("solve game24 1 1 1 --model scripted --cache-dir kept")
    Path("kept/notes.txt").write_text("mine")
    return lambda: tot("cache --json --cache-dir kept").objects[0]["entries"]


def test_show(tot, server, entries):
    assert entries() == len(server.requests) > 0
    assert tot("cache show --cache-dir kept").out.startswith(f"{entries()} entries")
    assert tot("cache --cache-dir none").out.startswith("0 entries")
    assert not Path("none").exists()


def test_clearing_needs_consent(tot, entries, monkeypatch):
    held = entries()
    status, _, err = tot("cache clear --cache-dir kept")
    assert (status, entries()) == (2, held)
    assert "--yes" in err
    monkeypatch.setattr(sys, "stdin", Keyboard("\ny\n"))
    assert (tot("cache clear --cache-dir kept").status, entries()) == (1, held)
    assert (tot("cache clear --cache-dir kept").status, entries()) == (0, 0)


def test_clearing_removes_only_replies(tot, entries):
    assert tot("cache clear --yes --cache-dir kept").status == 0
    assert entries() == 0
    assert Path("kept/notes.txt").read_text() == "mine"
