"""`tot cache`."""

import argparse
import json
import sys
from dataclasses import asdict
from pathlib import Path

from rich.filesize import decimal

from tot.base.errors import InputError
from tot.base.text import printable
from tot.cli.console import Status, tell
from tot.models.cache import CacheInfo, clear_cache, describe_cache


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the action and its flags."""
    add = parser.add_argument
    add("action", nargs="?", choices=("show", "clear"), default="show", help="default: show")
    add("--cache-dir", metavar="DIR", type=Path, help="default: TOT_CACHE_DIR, else the user's")
    add("-y", "--yes", action="store_true", help="clear without asking")
    add("--json", action="store_true", help="print a JSON object")


def run(args: argparse.Namespace) -> int:
    """Show what the cache holds, or clear it."""
    held = describe_cache(args.cache_dir)
    clearing = args.action == "clear"
    if clearing:
        if held.entries != 0 and not args.yes and not _confirmed(held):
            tell("Nothing was removed.")
            return Status.NO_ANSWER
        held = clear_cache(args.cache_dir)
    if args.json:
        print(json.dumps({**asdict(held), "cleared": clearing}, default=str))
    else:
        print(printable(f"Removed {_contents(held)}" if clearing else _contents(held)))
    return Status.ANSWERED


def _contents(held: CacheInfo) -> str:
    if held.entries is None:
        what = f"an unreadable cache ({held.problem})"
    else:
        what = f"{held.entries:,} {'entry' if held.entries == 1 else 'entries'}"
    return f"{what}, {decimal(held.bytes)}, in {held.directory}"


def _confirmed(held: CacheInfo) -> bool:
    warning = f"this deletes {_contents(held)}, and later runs pay for them again"
    if not sys.stdin.isatty():
        raise InputError(f"{warning}. Add --yes to go ahead.")
    tell(f"Warning: {warning}. Go ahead? [y/N]")
    return sys.stdin.readline().strip().lower() in ("y", "yes")
