"""Solving the problems, several at once, within the command's limits."""

import argparse
import os
from collections.abc import Awaitable, Callable
from dataclasses import replace
from urllib.parse import urlsplit

import anyio

from tot.base.concurrency import gather
from tot.base.errors import TotError
from tot.base.progress import Bar
from tot.cli.console import tell
from tot.cli.options import FlaggedModels
from tot.cli.solve.entries import ProblemEntry
from tot.cli.solve.report import Reporter
from tot.core.budget import Budget
from tot.core.usage import Usage
from tot.engine.cap import SpendCap
from tot.engine.ledger import NOTHING, Amount
from tot.events import CallFinished
from tot.methods import Method
from tot.models.base import Model
from tot.models.openai import OpenAIModel
from tot.run import SolveOptions, stream
from tot.runner import Run

# A wrong key or a missing price fails every problem alike, so there is no point in trying all.
_MAX_FAILURES = 5  # in a row
_MARGIN = 2  # for problems that cost more than any so far


async def solve_entries(
    args: argparse.Namespace, method: Method, report: Reporter, cap: SpendCap | None
) -> None:
    """Solve the report's entries. Each keeps what was found, even if this is cancelled."""
    async with FlaggedModels(args) as models:
        name = method.settings.get("model")
        model, judge = await models.find(name), await models.find(args.evaluator_model or name)
        if not args.quiet:
            is_named = name or args.model or os.environ.get("TOT_MODEL")
            tell(f"Model: {_introduce(model)}{'' if is_named else '; --model chooses another'}")
            if judge is not model:
                tell(f"Evaluator: {_introduce(judge)}")
        budget = Budget(
            calls=args.max_calls,
            dollars=args.max_cost_each,
            seconds=args.max_seconds,
            nodes=args.max_nodes,
            evaluations=args.max_evaluations,
        )
        if cap is None:
            dollars = min({args.max_cost, args.max_cost_each} - {None}, default=None)
            budget = replace(budget, dollars=dollars, tokens=args.max_total_tokens)
        else:
            for client in (model.open_clients.current, judge.open_clients.current):
                await client.open()
                client.require_price(cap.limit)
        options = SolveOptions(
            strategy=method,
            model=model,
            evaluator_model=judge,
            budget=budget,
            seed=args.seed,
            gateway=replace(models.gateway, send=cap.send) if cap else models.gateway,
        )
        if args.quiet or len(report.entries) > 1:
            await _solve_at_once(report, options, model, cap, quiet=args.quiet)
        else:
            from tot.view import watch

            await _search(report.entries[0], options, watch)


async def _solve_at_once(
    report: Reporter, options: SolveOptions, model: Model, cap: SpendCap | None, *, quiet: bool
) -> None:
    waiting, total = iter(report.entries), len(report.entries)
    failures, billed = 0, Usage()
    largest, cost_is_known = NOTHING, anyio.Event()

    def describe(done: int) -> str:
        return f"{done:,}/{total:,} problems; billed {billed}"

    async def follow(run: Run) -> None:
        nonlocal billed
        async for event in run:
            if isinstance(event, CallFinished):
                billed += event.call.billed
                bar.advance(0)

    def has_room(worker: int) -> bool:
        """Near the cap, fewer problems run at once, so that those that start can finish."""
        if cap is None or worker == 0:
            return not (cap and cap.reached)
        return not cap.reached and cap.left.share(_MARGIN * (worker + 1)).covers(largest)

    async def work(worker: int) -> None:
        nonlocal failures, largest
        if worker and cap:
            await cost_is_known.wait()
        while failures < _MAX_FAILURES and has_room(worker) and (entry := next(waiting, None)):
            await _search(entry, options, follow)
            if entry.result is not None:
                largest = Amount(*map(max, largest, Amount.of(entry.result.usage)))
                cost_is_known.set()
            # Offline, a miss in the cache says nothing of the next problem.
            if entry.task is not None and not model.offline:
                failures = failures + 1 if isinstance(entry.error, TotError) else 0
            bar.advance()
            if report.is_behind:
                with bar.paused():
                    report.catch_up()
        cost_is_known.set()

    with Bar("Solving", total, describe, quiet=quiet) as bar:
        await gather(work, range(min(model.concurrency, total)))


async def _search(
    entry: ProblemEntry, options: SolveOptions, follow: Callable[[Run], Awaitable[object]]
) -> None:
    if entry.task is None:
        return
    run = None
    try:
        async with stream(entry.task, **options) as run:
            await follow(run)
    except BrokenPipeError:
        raise
    except Exception as error:  # one bad problem loses no other
        entry.error = error
    finally:
        entry.result = None if run is None else run.result


def _introduce(model: Model) -> str:
    place = "on this machine"
    if isinstance(model, OpenAIModel):  # only the host: the rest of an address may hold a secret
        place = f"at {urlsplit(model.base_url).netloc.rpartition('@')[2]}"
    return f"{model.name} {place}{', from the cache only' if model.offline else ''}"
