"""Which Python is the user's, and which folders it needs."""

import ast
import os
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path
from typing import NamedTuple

from tot.base.errors import InputError
from tot.sandbox.folder import is_environment

# An editable install adds to `sys.path`, or with setuptools may list its packages in a finder.
_DESCRIBE = """\
import sys
finders = [module for name, module in sys.modules.items() if name.startswith("__editable__")]
packages = [path for each in finders for path in getattr(each, "MAPPING", {}).values()]
print(ascii((sys.executable, [sys.prefix, sys.base_prefix], sys.path[1:], packages)))"""
# These mark an environment that pipx or uv made for tot alone.
_TOOL_MARKS = ("pipx_metadata.json", "uv-receipt.toml")


class Interpreter(NamedTuple):
    """A Python.

    Attributes:
        executable: What starts it.
        needs: The files and folders that it runs and imports from.
        search_path: The folders in which it finds modules.
    """

    executable: Path
    needs: list[Path]
    search_path: list[Path]


def users_python(folder: Path) -> str:
    """Return the Python of the folder's environment, else of the active one, else this one."""
    for name in (".venv", "venv", ".conda", *sorted(path.name for path in folder.iterdir())):
        if is_environment(folder / name) and (own := shutil.which(folder / name / "bin/python")):
            return str(own)
    if on_path := shutil.which("python") or shutil.which("python3"):
        is_tool = any(Path(sys.prefix, mark).exists() for mark in _TOOL_MARKS)
        if is_tool or is_environment(Path(on_path).parent.parent):
            return str(Path(on_path).absolute())
    return sys.executable


@cache
def describe(python: str, folder: Path, pythonpath: str) -> Interpreter:
    """Ask an interpreter where its files are. It starts in `folder`, as pyenv chooses by that."""
    environment = os.environ | {"PYTHONPATH": pythonpath, "PYTHONSAFEPATH": ""}
    command = [python, "-B", "-c", _DESCRIBE]
    try:
        output = subprocess.check_output(
            command, cwd=folder, env=environment, stdin=subprocess.DEVNULL, text=True, timeout=60
        )
        executable, prefixes, path, packages = ast.literal_eval(output.splitlines()[-1])
    except (OSError, subprocess.SubprocessError, ValueError, SyntaxError, IndexError):
        raise InputError(f"the interpreter {python} does not start") from None
    search_path = [folder / each for each in path] + [Path(each).parent for each in packages]
    needs = [folder / each for each in (*path, *packages)] + _links(Path(executable))
    for prefix in map(Path, prefixes):
        # A prefix such as ~/.local holds much else.
        parts = ["."] if is_environment(prefix) else ["bin", "lib", "lib64", "include"]
        needs += [prefix / part for part in parts]
    return Interpreter(Path(executable), needs, search_path)


def _links(path: Path) -> list[Path]:
    """Return a path, and each that it leads to as a link."""
    if not path.is_symlink():
        return [path]
    return [path, *_links(Path(os.path.normpath(path.parent.resolve() / path.readlink())))]
