"""A grid of methods, run on many problems."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AsyncExitStack, contextmanager
from dataclasses import replace
from itertools import product
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import filelock

from tot.base.errors import InputError
from tot.bench.fingerprint import arm_print, problem_print
from tot.bench.job import Cast, Job, require_grader
from tot.bench.methods import Arm, Method, make_arms
from tot.bench.progress import show_progress
from tot.bench.report import Report, find_method, make_report
from tot.bench.runner import Runner
from tot.bench.spend import open_purse
from tot.bench.tallies import Tallies
from tot.bench.trials import Trial, append_trial, sift_trials, sound_trials
from tot.models.base import Model
from tot.problems.domain import Domain, Problem


class Forecast(NamedTuple):
    """What one method has still to do: its trials, and the most calls that they can make."""

    method: str
    trials: int
    most_calls: int | None


class Sweep:
    """Every method on every problem, with every model and seed.

    Args:
        domain: Poses and grades the problems.
        methods: Each a `Method`, or its text form, such as `"bfs b=1,5"`.
        model: One model, or several to compare.
        folder: Where trials are kept. A sweep goes on from those that it finds there.
        problems: By default, the domain's examples. Equal ones count once.
        settings: Settings, or lists of them, for every method that has them.
        seeds: How many repeats, with seeds from 0; or the seeds themselves.
        baseline: The label of the method that the others are compared with; by default the first.
        evaluator_model: Evaluates states, in place of each method's own model.
        judge: The model for graders that need one. By default the first, for all methods.
        revision: Change it to have trials run again, after a change that a sweep cannot see. It
            sees settings, problems, models, and the source file of the domain.

    Raises:
        InputError: A method or setting cannot be used.
    """

    def __init__(
        self,
        domain: Domain,
        methods: Sequence[Method | str],
        *,
        model: Model | Sequence[Model],
        folder: str | PathLike[str],
        problems: Iterable[Problem] | None = None,
        settings: Mapping[str, Any] | None = None,
        seeds: int | Sequence[int] = 1,
        baseline: str | None = None,
        evaluator_model: Model | None = None,
        judge: Model | None = None,
        revision: str = "",
    ) -> None:
        self.folder = Path(folder).expanduser()
        self._models = [model] if isinstance(model, Model) else list(model)
        self._problems = _distinct(domain.examples() if problems is None else problems)
        self._seeds = list(range(seeds) if isinstance(seeds, int) else dict.fromkeys(seeds))
        parts = {
            "method": methods,
            "model": self._models,
            "problem": self._problems,
            "seed": self._seeds,
        }
        for part, given in parts.items():
            if not given:
                raise InputError(f"a sweep needs at least one {part}")
        self._evaluator = evaluator_model
        self._judge = judge or self._models[0]
        grid = [Method.parse(each) if isinstance(each, str) else each for each in methods]
        example = next(iter(self._problems.values()))
        self._arms = make_arms(domain, grid, settings or {}, self._models, example)
        for arm, problem in product(self._arms, self._problems.values()):
            require_grader(arm, problem)
        self._arm_prints = [arm_print(arm, self._cast(arm), revision) for arm in self._arms]
        for arm, mark in zip(self._arms, self._arm_prints, strict=True):
            if (twin := self._arms[self._arm_prints.index(mark)]) is not arm:
                raise InputError(f"{twin.label!r} and {arm.label!r} are the same method")
        self._baseline = find_method(baseline, [arm.label for arm in self._arms])

    def __len__(self) -> int:
        return len(self._problems) * len(self._seeds) * len(self._arms)

    def forecast(self) -> list[Forecast]:
        """Tell what `run` has still to do, without a call. A judge's calls are not counted."""
        done = {trial.key for trial in sound_trials(self.folder) if trial.error is None}
        trials: Counter[str] = Counter()
        calls: dict[str, int | None] = {arm.label: 0 for arm in self._arms}
        for job in self._jobs(skip=done):
            label = job.arm.label
            trials[label] += 1
            most = job.arm.most_calls(job.problem, self._models[job.arm.model])
            so_far = calls[label]
            calls[label] = None if most is None or so_far is None else so_far + most
        return [Forecast(label, trials[label], most) for label, most in calls.items()]

    async def run(
        self,
        *,
        max_cost: float | None = None,
        jobs: int | None = None,
        scheduler: str | None = None,
        progress: bool = False,
    ) -> Report:
        """Run the trials that the folder lacks, and those that ended in an error.

        Args:
            max_cost: The most dollars that this and earlier runs in the folder really pay.
                At the cap, the report of the finished trials comes back.
            jobs: The most trials at once; by default, as many as the models take calls.
            scheduler: The address of a Dask scheduler, whose workers then run the trials.
            progress: Show a bar on stderr.

        Raises:
            InputError: A setting or the folder cannot be used.
            ModelError: A model failed for good. The finished trials are kept.
        """
        if max_cost is not None and not 0 <= max_cost < math.inf:
            raise InputError(f"a cap must be a finite number of dollars, 0 or more, not {max_cost}")
        if jobs is not None and jobs < 1:
            raise InputError(f"jobs must be 1 or more, not {jobs}")
        tallies = Tallies()

        def record(trial: Trial) -> None:
            append_trial(self.folder, trial)
            tallies.add(trial)

        async def execute(job: Job) -> Trial:
            cast = self._cast(job.arm)
            return await (cluster.run(job, cast) if scheduler else job.run(cast))

        async with AsyncExitStack() as exits:
            exits.enter_context(_sole_use(self.folder))
            purse = exits.enter_context(open_purse(self.folder, max_cost))
            for model in dict.fromkeys(each for arm in self._arms for each in self._cast(arm)):
                await exits.enter_async_context(model)
                await model.open_clients.current.open()
                purse.require_price(model.open_clients.current)
            if scheduler:
                from tot.bench.cluster import connect

                cluster = await exits.enter_async_context(connect(scheduler, self._arms))
            done = self._resume(tallies)
            if progress:
                exits.enter_context(show_progress(len(self), tallies, purse))
            at_once = jobs or sum(model.concurrency for model in self._models)
            runner = Runner(execute, record, purse, at_once=at_once, methods=len(self._arms))
            await runner.run(self._jobs(skip=done))
        return make_report(tallies, self._baseline, purse.spent, missing=len(self) - tallies.count)

    def _cast(self, arm: Arm) -> Cast:
        model = self._models[arm.model]
        return Cast(model, self._evaluator or model, self._judge)

    def _resume(self, tallies: Tallies) -> set[str]:
        """Count the folder's trials that are still good, under today's labels; set aside others."""
        positions = {mark: position for position, mark in enumerate(self._arm_prints)}
        seeds = set(self._seeds)
        done: set[str] = set()

        def keep(trial: Trial) -> Trial | None:
            arm, _, rest = trial.key.partition("-")
            position, problem = positions.get(arm), self._problems.get(rest.partition("-")[0])
            if position is None or problem is None or trial.seed not in seeds:
                return None
            if trial.error is not None or trial.key in done:
                return None
            done.add(trial.key)
            label = self._arms[position].label
            names = {"method": label, "position": position, "problem": problem.id}
            tallies.add(kept := trial.model_copy(update=names))
            return kept

        sift_trials(self.folder, keep)
        return done

    def _jobs(self, *, skip: set[str]) -> Iterator[Job]:
        """Go problem by problem, so that a sweep cut short has treated all methods alike."""
        grid = product(self._seeds, self._problems.items(), enumerate(self._arms))
        for seed, (mark, problem), (position, arm) in grid:
            if (key := f"{self._arm_prints[position]}-{mark}-{seed}") not in skip:
                blank = Trial(
                    format=1,
                    key=key,
                    method=arm.label,
                    position=position,
                    is_baseline=arm.is_baseline,
                    model=self._models[arm.model].name,
                    problem=problem.id,
                    seed=seed,
                    correct=None,
                )
                yield Job(arm, problem, blank)


def _distinct(problems: Iterable[Problem]) -> dict[str, Problem]:
    """Index problems by their hash, and see that each has an id of its own."""
    distinct: dict[str, Problem] = {}
    ids = {""}
    for number, problem in enumerate(problems, 1):
        if isinstance(problem, InputError):  # as `Domain.read` gives for a bad row
            raise problem
        if problem.id in ids:
            problem = replace(problem, id=f"{problem.id}#{number}")
        ids.add(problem.id)
        distinct.setdefault(problem_print(problem), problem)
    return distinct


@contextmanager
def _sole_use(folder: Path) -> Iterator[None]:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(folder / ".lock").acquire(blocking=False)
    except filelock.Timeout:
        raise InputError(f"another sweep is running in {folder}; use another folder") from None
    except OSError as error:
        raise InputError(f"cannot keep trials in {folder}: {error.strerror}") from None
    with lock:
        yield
