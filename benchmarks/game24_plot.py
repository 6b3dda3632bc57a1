"""`python -m benchmarks.game24_plot`: cost against accuracy, from GPT-4's recorded replies."""

import argparse
import sys
from collections.abc import Iterator, Sequence
from math import comb
from pathlib import Path

import anyio

from benchmarks.game24_methods import METHODS
from benchmarks.replay import DATA_HELP, exit_status, find_data
from benchmarks.replay.game24 import recorded_figures, run_method, sample_grades, seeds_of
from benchmarks.replay.game24_recording import Recording
from tot.base.stats import accuracy, wilson
from tot.bench.plotting import Point, check_plot, draw, render

_PICTURE = "docs/images/game24.png"
_RECORDED = "The paper's runs"
_LABELS = {
    "default": "default (lazy best-first)",
    "best_first": "best-first",
    "dfs": "DFS",
    "mcts": "MCTS",
    "bfs": "BFS, 3 verdicts",
    "bfs_random_values": "BFS, random values",
}


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks.game24_plot")
    parser.add_argument("--data", metavar="DIR", help=DATA_HELP)
    parser.add_argument("-o", "--output", default=Path(__file__).parents[1] / _PICTURE)
    args = parser.parse_args(arguments)
    return exit_status(lambda: _draw(find_data(args.data), args.output))


def _draw(data: Path, path: str | Path) -> None:
    check_plot(path)
    figure = draw(
        [*anyio.run(_searches, data), *_recorded(data)],
        title="Game of 24: hands solved against completions spent",
        subtitle="Replayed on GPT-4's recorded replies for the paper's 100 hard hands, "
        "with one cache for all hands.",
        cost_label="Completions per hand",
    )
    Path(path).write_bytes(render(figure, path))
    print(f"Wrote {path}")


async def _searches(data: Path) -> list[Point]:
    recording = Recording.read(data)
    points = []
    for name, label in _LABELS.items():
        trials = await run_method(METHODS[name], recording, seeds_of(name))
        hands = len(trials.shares)
        solved = accuracy(trials.shares, hands * len(seeds_of(name)))
        group = "Control" if METHODS[name].random_values else "Our strategies"
        points.append(Point(label, trials.figures["completions"] / hands, solved, group=group))
    return points


def _recorded(data: Path) -> Iterator[Point]:
    for run, label in (("io", "IO"), ("cot", "CoT")):
        grades = sample_grades(data, run)
        for k in (1, 10, 100):
            shares = [_any_right(samples, k) for samples in grades]
            solved = accuracy(shares, sum(map(len, grades)) // k)
            name = label if k == 1 else f"{label}, best of {k}"
            yield Point(name, k, solved, group=_RECORDED)
    tot, hands = recorded_figures(data)["recorded_tot"], len(grades)
    solved = wilson(tot["solved_by_any"], hands)
    yield Point("ToT, any of 5 answers", tot["completions"] / hands, solved, group=_RECORDED)


def _any_right(grades: Sequence[bool], k: int) -> float:
    """The chance that `k` of these samples hold a right one, which code can then pick out."""
    return 1 - comb(grades.count(False), k) / comb(len(grades), k)


if __name__ == "__main__":
    sys.exit(main())
