"""Game of 24 on the embedded model, live, beside the same search with random picks.

    python -m benchmarks.embedded --data DIR

Each live run is a fresh `tot solve` with no reply cache, timed from outside, so its seconds include
starting Python and loading the model. The download and conversion happen once, before the clock.
"""

import argparse
import csv
import json
import re
import subprocess
import sys
import time
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from random import Random
from statistics import median

import anyio

from tot import FunctionModel, Request, solve_sync
from tot.models.local import LocalModel
from tot_tasks import Game24

QUICK_START_HAND = "2 4 6 8"
SECONDS = 180

_HANDS_FILE = "tree-of-thought-llm/src/tot/data/24/24.csv"
_EASIEST = 300
_TOT = (sys.executable, "-c", "import sys; from tot.cli import main; sys.exit(main())")


@dataclass(frozen=True, slots=True)
class Trial:
    """One live run, and how many picks chance needed on the same hand, for each of its seeds."""

    hand: str
    seed: int
    answer: str | None
    picks: int
    seconds: float
    random_picks: list[int]

    @property
    def solved(self) -> bool:
        """Whether there was an answer in time."""
        return self.answer is not None and self.seconds < SECONDS


def draw_hands(data: Path, count: int, seed: int) -> list[str]:
    """Draw from the hands that people solve fastest."""
    with (data / _HANDS_FILE).open(newline="", encoding="utf-8") as file:
        hands = [row["Puzzles"] for row in csv.DictReader(file)]
    return Random(seed).sample(hands[:_EASIEST], count)


def pick_at_random(request: Request) -> str:
    """Stand in for the model: every step that the grammar allows is equally likely."""
    options: list[str] = re.findall(r'"(.*?)"', request.grammar or "")
    # A sum or product is offered in both orders, which must not double its chance.
    steps = {tuple(sorted(re.split("([+*])", option))): option for option in options}
    random = Random(repr((request.seed, request.index, request.prompt)))
    return random.choice(list(steps.values()))


@cache
def random_picks(hand: str, seeds: int) -> list[int]:
    """Count the picks that the same search needs when they are random."""
    model = FunctionModel(pick_at_random)
    model.small = True
    results = [solve_sync(Game24(hand), model=model, seed=seed) for seed in range(seeds)]
    if not all(result.verified for result in results):
        raise SystemExit(f"random picks ran out of budget on {hand}")
    return [result.usage.calls for result in results]


def run_trial(hand: str, seed: int, options: argparse.Namespace) -> Trial:
    """Solve one hand as a user would, and print its row."""
    settings = ["--model", "local", "--no-cache", "--json", "--quiet", "--seed", str(seed)]
    command = [*_TOT, "solve", "game24", hand, *settings, "--max-seconds", str(SECONDS)]
    started = time.monotonic()
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    seconds = time.monotonic() - started
    if not done.stdout:
        raise SystemExit(done.stderr)
    result = json.loads(done.stdout)
    chance = random_picks(hand, options.random_seeds)
    trial = Trial(hand, seed, result["answer"], result["usage"]["calls"], seconds, chance)
    row = f"{hand:<12} {seed:>4} {seconds:>7.0f} {trial.picks:>5} {median(chance):>13.0f}"
    print(f"{row}  {trial.answer or 'none'}", flush=True)
    return trial


def summarize(trials: list[Trial]) -> str:
    """Compare with chance on equal terms: as many picks as the model makes in the time allowed."""
    allowed = int(SECONDS * sum(t.picks for t in trials) / sum(t.seconds for t in trials))
    expected = sum(sum(n <= allowed for n in t.random_picks) / len(t.random_picks) for t in trials)
    return (
        f"Model: {sum(t.solved for t in trials)} of {len(trials)} solved in {SECONDS} s each, "
        f"the slowest run in {max(t.seconds for t in trials):.0f} s; "
        f"median {median(t.picks for t in trials):.0f} picks.\n"
        f"Random: {expected:.1f} of {len(trials)} expected within {allowed} picks each; "
        f"median {median(n for t in trials for n in t.random_picks):.0f} picks.\n"
    )


def main() -> None:
    """Run the quick start's hand under several seeds, then hands drawn at random."""
    parser = argparse.ArgumentParser(description="Game of 24 on the embedded model, live.")
    parser.add_argument("--data", type=Path, required=True, help="the public data's folder")
    parser.add_argument("--seeds", type=int, default=5, help="runs of the quick start's hand")
    parser.add_argument("--hands", type=int, default=10, help="hands to draw")
    parser.add_argument("--draw", type=int, default=0, help="the seed of that draw")
    parser.add_argument("--random-seeds", type=int, default=50, help="random searches a hand")
    options = parser.parse_args()
    drawn = draw_hands(options.data, options.hands, options.draw)
    anyio.run(LocalModel().download)
    for runs in (
        [(QUICK_START_HAND, seed) for seed in range(options.seeds)],
        [(h, 0) for h in drawn],
    ):
        if runs:
            print("hand         seed seconds picks random median  answer")
            print(summarize([run_trial(hand, seed, options) for hand, seed in runs]), flush=True)


if __name__ == "__main__":
    main()
