"""A grid of methods, run on many problems."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AsyncExitStack
from dataclasses import replace
from itertools import groupby, product
from os import PathLike
from pathlib import Path
from textwrap import shorten
from typing import Any, NamedTuple

from pydantic_core import PydanticSerializationError, to_json

from tot.base.checks import Count, Number, check
from tot.base.errors import InputError
from tot.bench.grading import key_notes, require_grader, require_needed_key
from tot.bench.grid import ModelFinder, Setup, make_setups
from tot.bench.report import Report, find_method, make_report
from tot.bench.runner import PendingTrial, RunTrial, TrialRunner
from tot.bench.tallies import add_up
from tot.bench.trials import Spent, open_folder, read_trials
from tot.core.usage import plural
from tot.engine.task import Task
from tot.methods import MODELS, Method
from tot.models.gateway import Gateway
from tot.models.openai import OpenAIModel
from tot.models.shared import ModelLike
from tot.problems.discovery import Seeded, as_domain
from tot.problems.domain import Domain, Problem


class Forecast(NamedTuple):
    """One method's trials, and the most calls that they can make."""

    method: str
    trials: int
    most_calls: int | None


class Sweep:
    """Every method on every problem, with every model and seed.

    Args:
        domain: A Domain, a Task, or a function that makes a Task from a problem's input. With a
            Task, or a function whose parameter is named `seed`, each seed is one problem.
        methods: Each a `Method`, or its text form, such as `"bfs b=1,5"`.
        model: Whatever `solve` takes as a model, or several to compare.
        folder: Where the trials are written, and what all runs there have paid.
        problems: Each a `Problem`, or only its input. By default, the domain's examples. Equal
            ones count once.
        settings: Settings, or lists of them, for every method that has them. All have
            `temperature`, `evaluator_model` and `judge`.
        seeds: How many repeats, with seeds from 0; or the seeds themselves.
        equal_cost: Add plain sampling for each search, with what the search spent on each problem:
            dollars, or else tokens. True takes the way that suits the task; or list any of
            `"best_of_k"`, `"self_consistency"` and `"rollouts"`. See `Report.verdicts`.
        baseline: The label of the method that the others are compared with; by default the first.
        evaluator_model: Evaluates states, in place of each method's own model.
        judge: The model for graders that need one. By default the first, for all methods.
        gateway: The command's settings for the models that are given by name.

    Raises:
        InputError: A method or setting cannot be used.
    """

    def __init__(
        self,
        domain: Domain | Task[Any] | Callable[..., Task[Any]],
        methods: Sequence[Method | str],
        *,
        model: ModelLike | str | Sequence[ModelLike | str] | None,
        folder: str | PathLike[str],
        problems: Iterable[Problem | Any] | None = None,
        settings: Mapping[str, Any] | None = None,
        seeds: int | Sequence[int] = 1,
        equal_cost: bool | Sequence[str] = False,
        baseline: str | None = None,
        evaluator_model: ModelLike | str | None = None,
        judge: ModelLike | str | None = None,
        gateway: Gateway | None = None,
    ) -> None:
        self.folder = Path(folder).expanduser()
        self._gateway = gateway or Gateway()
        if not isinstance(domain, Domain):
            domain = as_domain(domain, "a sweep's task")()
        seeds = list(range(seeds) if isinstance(seeds, int) else dict.fromkeys(seeds))
        if problems is None and isinstance(domain, Seeded):
            self._problems, repeats = _distinct(Problem(seed, id=str(seed)) for seed in seeds)
            self._runs = list(zip(seeds, self._problems, strict=True))
        else:
            self._problems, repeats = _distinct(domain.examples() if problems is None else problems)
            self._runs = list(product(seeds, self._problems))
        find = ModelFinder(self._gateway)
        self._models = find(model)
        parts = {"method": methods, "model": self._models, "seed": seeds, "problem": self._problems}
        for part, given in parts.items():
            if not given:
                raise InputError(f"a sweep needs at least one {part}")

        roles = {"judge": self._models[0] if judge is None else find(judge)[0]}
        if evaluator_model is not None:
            (roles["evaluator_model"],) = find(evaluator_model)
        compared = [{"model": each, **roles} for each in self._models]
        parsed = [Method.parse(each) if isinstance(each, str) else each for each in methods]
        example = self._problems[0]
        self._setups: list[Setup] = []
        for first in make_setups(domain, example, parsed, settings or {}, compared, find):
            for setup in (first, *first.rivals(equal_cost, self._problems)):
                setup.build(example)  # so that a bad one fails here
                self._setups.append(replace(setup, position=len(self._setups)))
        if equal_cost and not any(setup.equal_cost_of for setup in self._setups):
            raise InputError("equal_cost needs a search among the methods, such as bfs")
        labels = Counter(setup.label for setup in self._setups)
        if twins := [label for label, count in labels.items() if count > 1]:
            raise InputError(f"two methods would be called {twins[0]!r}; drop or label one")
        for setup, problem in product(self._setups, self._problems):
            require_grader(setup, problem)
        self._baseline = find_method(baseline, list(labels))
        self._notes = [*repeats, *key_notes(domain, self._problems)]
        self._repeats = len(self._runs) // len(self._problems)

    def __len__(self) -> int:
        return len(self._runs) * len(self._setups)

    def forecast(self) -> list[Forecast]:
        """Tell the most that `run` can do, without a call. A judge's calls are not counted."""
        forecasts = []
        for setup in self._setups:
            calls = self._repeats * sum(map(setup.most_calls, self._problems))
            most = int(calls) if calls < math.inf else None
            forecasts.append(Forecast(setup.label, len(self._runs), most))
        return forecasts

    def most_spent(self) -> tuple[float, float]:
        """Return the most tokens and dollars that the searches' limits allow; infinite if none."""
        amounts = (setup.most_spent(each) for setup, each in product(self._setups, self._problems))
        tokens, dollars = (self._repeats * sum(each) for each in zip(*amounts, strict=True))
        return tokens, dollars

    async def check(self) -> list[str]:
        """Return what to know before paying, such as that rows were merged. It makes no call.

        Raises:
            InputError: The domain's grader needs an answer key that a problem lacks.
        """
        await require_needed_key(self._setups[0].domain, self._problems)
        return list(self._notes)

    async def run(
        self,
        *,
        max_cost: float | None = None,
        jobs: int | None = None,
        scheduler: str | None = None,
        progress: bool = False,
    ) -> Report:
        """Run every trial. Replies in the cache are free, so a second run resumes the first.

        Args:
            max_cost: The most dollars that this and earlier runs in the folder really pay.
                At the cap, the report of the finished trials comes back.
            jobs: The most trials at once; by default, as many as the models take calls.
            scheduler: The address of a Dask scheduler, whose workers then run the trials.
            progress: Show a bar on stderr.

        Raises:
            InputError: A setting or the folder cannot be used, or a problem cannot be graded.
            ModelError: A model failed for good. The finished trials are kept.
        """
        max_cost = check("max_cost", max_cost, Number | None)
        jobs = check("jobs", jobs, Count | None) or sum(each.concurrency for each in self._models)
        notes = await self.check()
        async with AsyncExitStack() as exits:
            log, cap = exits.enter_context(open_folder(self.folder, max_cost))
            for model in dict.fromkeys(m for each in self._setups for m in each.models.values()):
                await exits.enter_async_context(model)
                await model.open_clients.current.open()
                model.open_clients.current.require_price(cap.limit)
            await self._require_named_models()
            run_trial: RunTrial = PendingTrial.run
            if scheduler:
                from tot.bench.cluster import connect

                run_trial = await exits.enter_async_context(connect(scheduler, self._setups))
            runner = TrialRunner(run_trial, self._gateway, log, cap, jobs, len(self._setups))
            await runner.run(self._pending(), len(self), progress)
            missing, spent = len(self) - runner.done, Spent.of(cap.spending)
            trials = read_trials(self.folder) if runner.done else ()  # else they are an old run's
            return make_report(add_up(trials), self._baseline, spent, missing, notes)

    async def _require_named_models(self) -> None:
        """Refuse a misspelt `model=` or `escalate=` before other methods have spent anything."""
        given = {model.name for model in self._models}
        named = (each.models.get(role) for each in self._setups for role in MODELS)
        for model in dict.fromkeys(named):
            if isinstance(model, OpenAIModel) and model.name not in given:
                await model.require_listed(beside=self._models[0])

    def _pending(self) -> Iterator[list[PendingTrial]]:
        """Go problem by problem, so that a sweep cut short has treated all methods alike."""
        for seed, problem in self._runs:
            for _, setups in groupby(self._setups, lambda each: each.equal_cost_of or each.label):
                yield [PendingTrial(setup, problem, seed) for setup in setups]


def _distinct(problems: Iterable[Any]) -> tuple[list[Problem], list[str]]:
    """Give each problem an id of its own, merge equal ones, and note any that were merged."""
    distinct: dict[bytes, Problem] = {}
    ids = {""}
    repeats = []
    for number, problem in enumerate(problems, 1):
        if isinstance(problem, InputError):  # as `Domain.read` gives for a bad row
            raise problem
        if not isinstance(problem, Problem):
            problem = Problem(problem)
        if problem.id in ids:
            problem = replace(problem, id=f"{problem.id}#{number}")
        ids.add(problem.id)
        try:
            content = to_json((problem.input, problem.expected), fallback=id, bytes_mode="hex")
        except PydanticSerializationError as error:
            raise InputError(f"problem {problem.id} cannot be stored: {error!s:.200}") from None
        if (first := distinct.setdefault(content, problem)) is not problem:
            repeats.append(f"{problem.id} repeats {first.id}")
    note = f"Merged {plural(len(repeats), 'duplicate problem')}: {shorten(', '.join(repeats), 100)}"
    return list(distinct.values()), [f"{note}."] if repeats else []
