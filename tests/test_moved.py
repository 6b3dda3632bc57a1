"""released_paths.txt names the module that defined each public name when it was released."""

import subprocess
import sys
from importlib import import_module
from pathlib import Path

from tests.test_public_api import exports

PATHS = Path(__file__).with_name("released_paths.txt").read_text(encoding="utf-8").splitlines()


def test_every_public_name_is_still_found_where_it_was_defined():
    public = {name: thing for _, name, thing in exports()}
    for module, name in map(str.split, PATHS):
        assert getattr(import_module(module), name) is public[name], (module, name)


def test_an_old_path_works_as_the_first_import():
    program = """
from tot.errors import ModelError
import tot.models.calls
from chameleon_adapter.sandbox.monty import MontySandbox
print(tot.models.calls.Request is tot.Request)
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "True"
