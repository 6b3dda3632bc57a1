import json
from typing import NamedTuple

import pytest

from tests.players import perfect_game24
from tot.cli import main


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def objects(self):
        return [json.loads(line) for line in self.out.splitlines()]


@pytest.fixture
def tot(isolated, server, capsys, monkeypatch, tmp_path):
    """Run the command in an empty folder, against a server that plays Game of 24 well."""
    server.reply = perfect_game24
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    monkeypatch.chdir(tmp_path)

    def run(command, *more):
        status = main([*command.split(), *map(str, more)])
        return Outcome(status, *capsys.readouterr())

    return run
