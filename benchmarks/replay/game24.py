"""Game of 24 on GPT-4's recorded replies: the paper's 100 hard hands."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from random import Random
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import Any

import anyio.lowlevel

from benchmarks.game24_methods import METHODS, Method
from benchmarks.replay import Figures
from benchmarks.replay.game24_recording import (
    Recording,
    numbers_left,
    read_log,
    read_prompt,
    state_of,
)
from tot import Completion, Model, Reply, Request
from tot_tasks.game24.expression import is_solution

_TURNS_IN_FLIGHT = 12


class RecordedModel(Model):
    """Gives a state's k-th draw its k-th recorded reply, and an empty one if there is none.

    Attributes:
        sent: The `calls` and `completions` asked for, cancelled ones included, and how many calls
            had no reply at all in the recording: `unrecorded`.
    """

    def __init__(self, recording: Recording, cache_dir: str) -> None:
        super().__init__("recorded-gpt-4", cache_dir=cache_dir)
        self.sent: Counter[str] = Counter()
        self._recording = recording

    async def complete(self, request: Request) -> Reply:
        """Count the request, then look it up."""
        judging, numbers = read_prompt(request.prompt)
        state = state_of(numbers)
        if judging:
            replies = list(self._recording.verdicts.get(state, ()))
            Random(f"{request.seed} {state}").shuffle(replies)
        else:
            replies = self._recording.proposals.get(state, [])
        texts = replies[request.index : request.index + request.n]
        self.sent.update(calls=1, completions=request.n, unrecorded=int(not texts))
        # An instant reply could end the search before the calls made along with it are sent.
        for _ in range(_TURNS_IN_FLIGHT):
            await anyio.lowlevel.checkpoint()
        return Reply([Completion(text) for text in texts + [""] * (request.n - len(texts))])


@dataclass(frozen=True)
class Trials:
    """One method on every hand, under some seeds.

    Attributes:
        shares: For each hand, the share of seeds that solved it.
        figures: Totals over the hands, as the mean over the seeds.
    """

    shares: list[float]
    figures: dict[str, float]


async def replay(data: Path) -> Figures:
    """Return the recorded runs' figures through our grader, then those of our methods."""
    recording = Recording.read(data)
    figures = recorded_figures(data)
    for name, method in METHODS.items():
        figures[name] = (await run_method(method, recording, seeds_of(name))).figures
    return figures


def seeds_of(name: str) -> range:
    """The default and the control get five seeds; the rest get one, to keep the run short."""
    return range(5 if name == "default" or METHODS[name].random_values else 1)


async def run_method(method: Method, recording: Recording, seeds: Sequence[int]) -> Trials:
    """Play the hands in order, with one new cache for each seed."""
    wins = [0] * len(recording.hands)
    totals: Counter[str] = Counter()
    for seed in seeds:
        with TemporaryDirectory() as cache_dir:
            async with RecordedModel(recording, cache_dir) as model:
                for position, hand in enumerate(recording.hands):
                    result = await method.solve(hand, model, seed)
                    wins[position] += _is_right(result.answer or "", hand)
                    totals["calls_cache_per_hand"] += len(result.calls)
                    totals["completions_cache_per_hand"] += sum(c.request.n for c in result.calls)
        totals.update(model.sent)
    sums = {"solved": sum(wins), **{name: totals[name] for name in (*model.sent, *totals)}}
    figures = {name: total / len(seeds) for name, total in sums.items()}
    return Trials([count / len(seeds) for count in wins], figures)


def sample_grades(data: Path, run: str) -> list[list[bool]]:
    """Grade the recorded answers of `"io"`, `"cot"` or `"tot"`: a list for each hand."""
    hands = (game["steps"][0]["x"] for game in read_log(data, "tot"))
    games = zip(hands, read_log(data, run), strict=True)
    return [[_is_right(reply, hand) for reply in game["ys"]] for hand, game in games]


def recorded_figures(data: Path) -> Figures:
    """Recompute the published runs. `graded_differently` counts our quarrels with their grader."""
    figures: Figures = {}
    for run in ("tot", "io", "cot"):
        log, ours = read_log(data, run), sample_grades(data, run)
        theirs = (game.get("accs") or [info["r"] for info in game["infos"]] for game in log)
        pairs = (zip(*both, strict=True) for both in zip(ours, theirs, strict=True))
        if run == "tot":
            row = {"solved": sum(grades[0] for grades in ours), **_recorded_cost(log)}
        else:
            row = {"solved": round(sum(map(fmean, ours)), 2), "completions": len(log)}
        figures[f"recorded_{run}"] = row | {
            "solved_by_any": sum(map(any, ours)),
            "graded_differently": sum(our != their for pair in pairs for our, their in pair),
        }
    return figures


def _recorded_cost(log: list[dict[str, Any]]) -> dict[str, float]:
    """The run asked once for each parent, and for three verdicts on each text not seen before."""
    proposals = sum(len(step["ys"]) for game in log for step in game["steps"])
    judged = [
        {_as_judged(path, step["x"]) for step in game["steps"] for path in step["new_ys"]}
        for game in log
    ]
    shared, apart = len(set().union(*judged)), sum(map(len, judged))
    return {
        "calls": proposals + shared,
        "completions": proposals + 3 * shared,
        "calls_cache_per_hand": proposals + apart,
        "completions_cache_per_hand": proposals + 3 * apart,
    }


def _as_judged(path: str, hand: str) -> str:
    last_line = path.strip().rpartition("\n")[2]
    return numbers_left(path, hand) if "left: " in last_line else f"{hand}: {last_line.lower()}"


def _is_right(answer: str, hand: str) -> bool:
    return is_solution(answer, map(int, hand.split()))
