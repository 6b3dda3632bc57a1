"""`tot data`."""

import argparse
import os
from pathlib import Path
from urllib.parse import urlsplit

import platformdirs

from tot.base.errors import InputError, ModelError
from tot.cli.console import Status, complain, tell
from tot.core.usage import plural
from tot.problems.datasets import GITHUB, DataSet, catalogue, fetch


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add `fetch` and `list`."""
    names = ", ".join(each.name for each in catalogue())
    add = parser.add_argument
    add("action", choices=("fetch", "list"), help="download and check, or only describe")
    add("names", metavar="NAME", nargs="*", default=[], help=f"{names}; by default all")
    add(
        *("-o", "--out", "--data"),
        dest="folder",
        metavar="DIR",
        type=Path,
        help="where the files go (default: TOT_DATA, else your data folder)",
    )
    add("--mirror", metavar="URL", default=GITHUB, help="a server laid out like GitHub's raw files")


def run(args: argparse.Namespace) -> int:
    """Print each set's credit and licence, and fetch it if asked."""
    known = {each.name: each for each in catalogue()}
    if unknown := [name for name in args.names if name not in known]:
        raise InputError(f"unknown data set {unknown[0]!r}; use {', '.join(known)}")
    if urlsplit(args.mirror).scheme not in ("http", "https"):
        raise InputError(f"--mirror must start with https:// or http://, not {args.mirror!r}")
    default = os.environ.get("TOT_DATA") or platformdirs.user_data_path("tot")
    folder = Path(args.folder or default).expanduser()
    status = Status.ANSWERED
    for data_set in (known[name] for name in args.names or known):
        print(f"{data_set.name}: {data_set.holds}")
        print(f"  Credit: {data_set.credit}\n  Licence: {data_set.licence}", flush=True)
        try:
            if args.action == "fetch":
                _fetch(data_set, folder, args.mirror)
        except ModelError as error:  # the other sets come from other places
            complain(error)
            status = Status.FAILED
    if args.action == "fetch" and status is Status.ANSWERED:
        print(f"The files are in {folder}")
    return status


def _fetch(data_set: DataSet, folder: Path, server: str) -> None:
    new = 0
    try:
        for file, downloaded in fetch(data_set, folder, server):
            new += downloaded
            if downloaded:
                tell(f"  got {file.path}")
    except OSError as error:
        raise InputError(f"cannot write to {folder}: {error.strerror}") from None
    print(f"  {plural(len(data_set.files), 'file')} checked, {new} downloaded.")
