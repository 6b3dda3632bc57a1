"""`python -m benchmarks.simulate`: fit the simulated model, check it, and compare strategies."""

import argparse
import json
import sys
from collections.abc import Sequence
from pathlib import Path
from pprint import pprint

import anyio

from benchmarks.replay import DATA_HELP, Figures, as_table, exit_status, find_data
from benchmarks.simulate import compare
from benchmarks.simulate.fit import fit
from benchmarks.simulate.player import Player
from tot import InputError

_COSTS = (10, 20, 30)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.simulate",
        description="Compare strategies on a simulated Game of 24 model. No model is called.",
    )
    names = list(compare.METHODS)
    parser.add_argument("--data", metavar="DIR", help=DATA_HELP)
    parser.add_argument("--hands", choices=compare.SPLITS, default="held-out")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="take every Nth hand")
    parser.add_argument("--methods", nargs="*", choices=names, default=names)
    parser.add_argument("--plot", type=Path, metavar="FILE", help="draw the curves")
    parser.add_argument("--rates", action="store_true", help="print the fitted rates and stop")
    parser.add_argument("--json", action="store_true", help="print {method: {figure: number}}")
    args = parser.parse_args(arguments)
    return exit_status(lambda: _run(args))


def _run(args: argparse.Namespace) -> None:
    if args.every < 1:
        raise InputError(f"--every must be 1 or more, not {args.every}")
    data = find_data(args.data)
    player = Player(fit(data))
    if args.rates:
        pprint(player.rates, width=100)
        return
    every_hand = compare.read_hands(data)
    hands = compare.split(every_hand, args.hands)[:: args.every]
    check = compare.run_paper(player, compare.recorded_hands(every_hand))
    paper = compare.run_paper(player, hands)
    figures: Figures = {"paper_on_recorded_hands": _totals(check), "paper": _totals(paper)}
    costs = {f"solved_for_{cost}": float(cost) for cost in _COSTS}
    costs["solved_for_a_quarter"] = paper.end[0] / 4
    curves = {}
    for name in args.methods:
        print(f"{name}, on {len(hands)} hands", file=sys.stderr)
        curve = curves[name] = anyio.run(compare.run_method, compare.METHODS[name], player, hands)
        figures[name] = _totals(curve) | {key: curve.solved_for(c) for key, c in costs.items()}
    print(json.dumps(figures, indent=2) if args.json else f"Simulated:\n\n{as_table(figures)}")
    if args.plot:
        from benchmarks.simulate.chart import draw_curves  # matplotlib is an extra

        draw_curves(curves, paper, args.plot)


def _totals(curve: compare.Curve) -> dict[str, float]:
    completions, solved = curve.end
    return {"solved": solved, "completions": completions}


if __name__ == "__main__":
    sys.exit(main())
