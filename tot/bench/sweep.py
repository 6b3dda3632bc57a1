"""A grid of methods, run on many problems."""

from __future__ import annotations

import math
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AsyncExitStack
from dataclasses import replace
from itertools import chain, product
from os import PathLike
from pathlib import Path
from textwrap import shorten
from typing import Any, NamedTuple

from pydantic_core import PydanticSerializationError, to_json

from tot.base.errors import InputError
from tot.base.progress import Bar
from tot.bench.folder import Spent, open_folder
from tot.bench.grading import (
    key_notes,
    require_grader,
    require_needed_key,
    uses_default_grader,
)
from tot.bench.methods import Setup, at_equal_cost, make_setups, most_spent
from tot.bench.models import ModelFinder, TrialModels
from tot.bench.report import Report, find_method, make_report
from tot.bench.runner import PendingTrial, TrialRunner
from tot.bench.tallies import Totals
from tot.bench.trials import Trial
from tot.core.usage import format_dollars, plural
from tot.engine.task import Task
from tot.methods import Method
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
        find = ModelFinder(self._gateway)
        self._models = find.several(model)
        if not isinstance(domain, Domain):
            domain = as_domain(domain, "a sweep's task")()
        self._seeds = list(range(seeds) if isinstance(seeds, int) else dict.fromkeys(seeds))
        self._is_seeded = problems is None and isinstance(domain, Seeded)
        if problems is None:
            problems = domain.examples()
        if self._is_seeded:
            problems = [Problem(seed, id=str(seed)) for seed in self._seeds]
        self._problems, repeats = _distinct(problems)
        parts = {
            "method": methods,
            "model": self._models,
            "problem": self._problems,
            "seed": self._seeds,
        }
        for part, given in parts.items():
            if not given:
                raise InputError(f"a sweep needs at least one {part}")
        evaluator = None if evaluator_model is None else find.one(evaluator_model)
        grader = self._models[0] if judge is None else find.one(judge)
        parsed = (Method.parse(each) if isinstance(each, str) else each for each in methods)
        example = self._problems[0]
        setups = make_setups(
            domain,
            [Method(m.name, label=m.label, **find.in_settings(m.settings, domain)) for m in parsed],
            find.in_settings(settings or {}, domain),
            [TrialModels(each, evaluator or each, grader, each) for each in self._models],
            example,
        )
        self._setups: list[Setup] = []
        self._models_by_setup: dict[str, TrialModels] = {}
        for first, models in setups:
            for setup in (first, *at_equal_cost(first, equal_cost, example)):
                setup.most_calls(example, models)  # which builds it, so a bad one fails here
                self._setups.append(setup)
                self._models_by_setup[setup.label] = models
        if equal_cost and len(self._setups) == len(setups):
            raise InputError("equal_cost needs a search among the methods, such as bfs")
        for setup, problem in product(self._setups, self._problems):
            require_grader(setup, problem)
        self._baseline = find_method(baseline, [setup.label for setup in self._setups])
        self._notes = [*repeats, *key_notes(domain, self._problems)]

    def __len__(self) -> int:
        return len(self._problems) * self._repeats * len(self._setups)

    @property
    def _repeats(self) -> int:
        return 1 if self._is_seeded else len(self._seeds)

    def forecast(self) -> list[Forecast]:
        """Tell the most that `run` can do, without a call. A judge's calls are not counted."""
        forecasts = []
        for setup in self._setups:
            models, repeats = self._models_by_setup[setup.label], self._repeats
            calls = [setup.most_calls(problem, models) for problem in self._problems]
            most = None if None in calls else repeats * sum(filter(None, calls))
            forecasts.append(Forecast(setup.label, repeats * len(calls), most))
        return forecasts

    def most_spent(self) -> tuple[float, float]:
        """Return the most tokens and dollars that the searches' limits allow; infinite if none."""
        amounts = [
            most_spent(setup, problem, self._models_by_setup[setup.label])
            for setup, problem in product(self._setups, self._problems)
        ]
        tokens, dollars = (self._repeats * sum(each) for each in zip(*amounts, strict=True))
        return tokens, dollars

    async def check(self) -> list[str]:
        """Return what to know before paying, such as that rows were merged. It makes no call.

        Raises:
            InputError: The domain's grader needs an answer key that a problem lacks.
        """
        keyless = next((each for each in self._problems if each.expected is None), None)
        if keyless is not None and not uses_default_grader(domain := self._setups[0].domain):
            await require_needed_key(domain, keyless)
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
        if max_cost is not None and not 0 <= max_cost < math.inf:
            raise InputError(f"a cap must be a finite number of dollars, 0 or more, not {max_cost}")
        if jobs is not None and jobs < 1:
            raise InputError(f"jobs must be 1 or more, not {jobs}")
        notes = await self.check()
        tallies = Totals()

        def record(trial: Trial) -> None:
            tallies.add(log.add(trial))
            bar.advance()

        def describe(done: int) -> str:
            limit = "" if max_cost is None else f" of {format_dollars(max_cost)}"
            errors = f"; {tallies.errors:,} failed" if tallies.errors else ""
            return f"{done:,}/{len(self):,} trials; billed {cap.spending.billed}{limit}{errors}"

        async def execute(pending: PendingTrial) -> Trial:
            return await run_trial(pending, self._models_by_setup[pending.setup.label], gateway)

        async with AsyncExitStack() as exits:
            log, cap = exits.enter_context(open_folder(self.folder, max_cost))
            gateway = replace(self._gateway, send=cap.send)
            for model in dict.fromkeys(chain(*self._models_by_setup.values())):
                await exits.enter_async_context(model)
                await model.open_clients.current.open()
                model.open_clients.current.require_price(cap.limit)
            await self._require_named_models()
            run_trial: Callable[..., Awaitable[Trial]] = PendingTrial.run
            if scheduler:
                from tot.bench.cluster import connect

                run_trial = await exits.enter_async_context(connect(scheduler, self._setups))
            bar = exits.enter_context(Bar("Running", len(self), describe, quiet=not progress))
            at_once = jobs or sum(model.concurrency for model in self._models)
            runner = TrialRunner(execute, record, cap, at_once=at_once, methods=len(self._setups))
            await runner.run(self._pending(), log)
        missing = len(self) - tallies.count
        return make_report(
            tallies, self._baseline, Spent.of(cap.spending), missing=missing, notes=notes
        )

    async def _require_named_models(self) -> None:
        """Refuse a misspelt `model=` or `escalate=` before other methods have spent anything."""
        given = {model.name for model in self._models}
        named = (
            m for each in self._models_by_setup.values() for m in (each.generator, each.second)
        )
        for model in dict.fromkeys(named):
            if isinstance(model, OpenAIModel) and model.name not in given:
                await model.require_listed(beside=self._models[0])

    def _pending(self) -> Iterator[PendingTrial]:
        """Go problem by problem, so that a sweep cut short has treated all methods alike."""
        grid: Iterable[tuple[int, Problem]] = product(self._seeds, self._problems)
        if self._is_seeded:
            grid = zip(self._seeds, self._problems, strict=True)
        for seed, problem in grid:
            trials = [self._trial(place, problem, seed) for place in range(len(self._setups))]
            for trial in trials:
                if not trial.setup.equal_cost_of:
                    rivals = [t for t in trials if t.setup.equal_cost_of == trial.setup.label]
                    yield replace(trial, rivals=rivals)

    def _trial(self, position: int, problem: Problem, seed: int) -> PendingTrial:
        setup = self._setups[position]
        blank = Trial(
            format=1,
            key=f"{position}-{problem.id}-{seed}",
            method=setup.label,
            position=position,
            is_baseline=setup.is_baseline,
            model=self._models_by_setup[setup.label].generator.name,
            problem=problem.id,
            seed=seed,
            correct=None,
            escalates_to=setup.second,
            equal_cost_of=setup.equal_cost_of,
        )
        return PendingTrial(setup, problem, blank)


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
