"""`python -m benchmarks.replay NAME`: print one replay's figures."""

import argparse
import json
import sys
from collections.abc import Sequence
from importlib import import_module

import anyio

from benchmarks.replay import DATA_HELP, REPLAYS, as_table, exit_status, find_data


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.replay",
        description="Run a task against recorded model replies. No model is called.",
    )
    parser.add_argument("name", choices=REPLAYS)
    parser.add_argument("--data", metavar="DIR", help=DATA_HELP)
    parser.add_argument("--json", action="store_true", help="print {method: {figure: number}}")
    args = parser.parse_args(arguments)
    return exit_status(lambda: _run(args))


def _run(args: argparse.Namespace) -> None:
    data = find_data(args.data)
    figures = anyio.run(import_module(f"benchmarks.replay.{args.name}").replay, data)
    print(json.dumps(figures, indent=2) if args.json else f"Replayed:\n\n{as_table(figures)}")


if __name__ == "__main__":
    sys.exit(main())
