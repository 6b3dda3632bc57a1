"""The command line of bubblewrap, for every sandbox that is built on it."""

import os
import shutil
import sys
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path

from tot.base.errors import ModelError

PYTHON = os.path.realpath(getattr(sys, "_base_executable", sys.executable))
"""This interpreter, outside any virtual environment."""


def confined(command: Sequence[str], mounts: Sequence[str]) -> list[str]:
    """Return a command that sees only `mounts`, has no network, and ends when its caller does.

    It runs as process 1, so whatever it starts ends with it.
    """
    if (bwrap := shutil.which("bwrap")) is None:
        raise ModelError("this sandbox needs Linux, and the package bubblewrap")
    return [
        *(bwrap, "--unshare-all", "--as-pid-1", "--die-with-parent", "--new-session"),
        *("--cap-drop", "ALL", *mounts, "--remount-ro", "/", "--chdir", "/", *command),
    ]


def read_only(paths: Iterable[str | Path], *, but: Path | None = None) -> list[str]:
    """Return the mounts that show `paths` under their own names. Nothing in `but` is shown."""
    named = {Path(path) for path in paths if os.path.exists(path)}  # noqa: PTH110 - never raises
    shown, mounts = [] if but is None else [but], []
    for path in sorted(named | {path.resolve() for path in named}):
        if not any(map(path.is_relative_to, shown)):
            real = path.resolve()
            mounts += ["--ro-bind" if real == path else "--symlink", str(real), str(path)]
            shown.append(path)
    return mounts


@cache
def script(name: str) -> str:
    """Return the source of a script of this package, to run where its file cannot be seen."""
    return Path(__file__).with_name(name).read_text(encoding="utf-8")
