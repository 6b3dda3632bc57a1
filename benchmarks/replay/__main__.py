"""`python -m benchmarks.replay NAME`: print one replay's figures."""

import argparse
import json
import sys
from collections.abc import Sequence
from importlib import import_module

import anyio

from benchmarks.replay import DATA_HELP, REPLAYS, as_table, find_data
from tot import InputError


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
    try:
        data = find_data(args.data)
        figures = anyio.run(import_module(f"benchmarks.replay.{args.name}").replay, data)
    except InputError as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    except FileNotFoundError as error:
        print(f"error: {error.filename} is missing; `tot data fetch` gets it.", file=sys.stderr)
        return 2
    print(json.dumps(figures, indent=2) if args.json else f"Replayed:\n\n{as_table(figures)}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
