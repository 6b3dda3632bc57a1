"""`python -m benchmarks.live NAME`: measure methods on a real model. A rerun resumes for free."""

import argparse
import json
import sys
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

import anyio

from benchmarks.live import BENCHMARKS, optimize
from benchmarks.live.common import figures
from benchmarks.live.optimize import peers
from benchmarks.live.optimize.jobs import JOBS
from benchmarks.replay import DATA_HELP, Figures, as_table, exit_status, find_data
from tot import Model, find_model

_HOURS = 3600


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks.live", description=__doc__)
    parser.add_argument("name", choices=BENCHMARKS)
    parser.add_argument("--data", metavar="DIR", help=DATA_HELP)
    parser.add_argument(
        "--base-url", metavar="URL", help="the server (default: the embedded model)"
    )
    parser.add_argument("--model", help="default: the server's only model")
    parser.add_argument("--cache-dir", metavar="DIR")
    parser.add_argument("--offline", action="store_true", help="use only cached replies")
    parser.add_argument("--count", type=int, help="how many problems")
    parser.add_argument("--plot", type=Path, metavar="PNG", help="draw accuracy against tokens")
    parser.add_argument("--json", action="store_true", help="print {method: {figure: number}}")
    only = parser.add_argument_group("prompt")
    only.add_argument("--evaluations", type=int, metavar="N", help="for each search")
    only = parser.add_argument_group("optimize")
    only.add_argument("--job", action="append", choices=JOBS, help="default: all")
    only.add_argument("--first", type=int, default=0, help="the number of the first problem")
    only.add_argument("--peers", action="store_true", help="needs openevolve and gepa")
    args = parser.parse_args(arguments)
    if args.evaluations is not None and args.name != "prompt":
        parser.error("--evaluations is for prompt")
    if args.plot and args.name in ("optimize", "prompt"):
        parser.error(f"{args.name} has no accuracy against tokens to plot")
    return exit_status(lambda: anyio.run(_run, args))


async def _run(args: argparse.Namespace) -> None:
    server = {"base_url": args.base_url, "timeout": 2 * _HOURS} if args.base_url else {}
    name = args.model or (None if args.base_url else "local")
    model = await find_model(name, cache_dir=args.cache_dir, offline=args.offline, **server)
    async with model:
        table = await (_optimize if args.name == "optimize" else _measure)(args, model)
    print(json.dumps(table, indent=2) if args.json else f"Live, {model.name}:\n\n{as_table(table)}")
    if args.plot:
        _plot(table, f"{args.name}, live on {model.name}", args.plot)


async def _measure(args: argparse.Namespace, model: Model) -> Figures:
    measure = import_module(f"benchmarks.live.{args.name}").measure
    options = {} if args.evaluations is None else {"evaluations": args.evaluations}
    table = await measure(find_data(args.data), model, args.count, **options)
    return figures(table) if isinstance(next(iter(table.values())), list) else dict(table)


async def _optimize(args: argparse.Namespace, model: Model) -> Figures:
    numbers = range(args.first, args.first + (args.count or optimize.PROBLEMS))
    table: Figures = {}
    for name in args.job or JOBS:
        table |= optimize.figures(name, *await optimize.run_job(name, numbers, model))
    if args.peers:
        table |= await peers.compare(numbers, model)
    return table


def _plot(table: Figures, title: str, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    for method, row in table.items():
        if "low" not in row or "output_tokens" not in row:
            continue
        errors = [[row["right_%"] - row["low"]], [row["high"] - row["right_%"]]]
        axes.errorbar(
            row["output_tokens"], row["right_%"], errors, fmt="o", capsize=3, label=method
        )
    axes.set(title=title, xlabel="output tokens a problem", ylabel="% right, with 95% interval")
    axes.set_xlim(left=0)
    axes.grid(alpha=0.3)
    figure.legend(loc="outside right upper", frameon=False)
    figure.savefig(path, dpi=110)


if __name__ == "__main__":
    sys.exit(main())
