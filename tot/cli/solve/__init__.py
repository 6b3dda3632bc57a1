"""`tot solve`."""

import argparse
import os
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import urlsplit

import anyio

from tot.base.errors import InputError
from tot.base.text import snake_case
from tot.cli.columns import add_column_options
from tot.cli.console import Status, tell
from tot.cli.options import FlaggedModels, add_model_options, amount, whole
from tot.cli.settings import add_settings, domain_from
from tot.cli.solve.entries import Entry, plan_saves, read_input
from tot.cli.solve.report import Report, show_inputs
from tot.cli.solve.runner import Runner
from tot.core.budget import Budget
from tot.models.base import Model
from tot.problems.discovery import installed_tasks, load_domain
from tot.run import SolveOptions
from tot.strategies import STRATEGIES, choose_strategy
from tot.vote.baselines import BASELINES, baseline


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the flags that every task has."""
    parser.usage = "%(prog)s TASK [INPUT ... | --file FILE] [options]"
    parser.epilog = (
        "`tot solve TASK --help` adds that task's own flags. Exit status: 0 answered, "
        "1 no answer found, 2 bad input or usage, 3 a model or tool failed."
    )
    add = parser.add_argument
    add("task", metavar="TASK", help=f"{', '.join(installed_tasks())}, or file.py:name")
    add("input", metavar="INPUT", nargs="*", default=[], help="one problem")
    add("--file", help="a file of problems, or - for stdin")
    add("--dry-run", action="store_true", help="show how the input is understood; call no model")
    add("--json", action="store_true", help="print one JSON object a problem, one a line")
    add("--save", metavar="FILE", type=Path, help="keep the whole run, for `tot view`")
    add("-q", "--quiet", action="store_true", help="show no progress")
    add_column_options(parser)

    add = parser.add_argument_group("search").add_argument
    add("--strategy", metavar="NAME", help=f"{', '.join(STRATEGIES)}; by default the task's own")
    add("-b", metavar="N", type=whole(1), help="the strategy's breadth")
    add(
        "--widen",
        action=argparse.BooleanOptionalAction,
        help="when the frontier dies, return to dropped states and sample again",
    )
    add("--baseline", metavar="KIND", help=f"use no tree: {', '.join(BASELINES)}")
    add("-k", metavar="N", type=whole(1), help="a baseline's samples or revisions (default: 5)")
    add(
        "--until",
        metavar="P",
        type=amount,
        help="for self_consistency: stop before -k once the leader is this sure, such as 0.95",
    )
    add("--seed", metavar="N", type=int, default=0, help="another seed gives other samples")
    add("--evaluator-model", metavar="NAME", help="another model to judge states")

    note = "Limits on each problem. Giving any replaces the whole default budget."
    add = parser.add_argument_group("budget", note).add_argument
    add("--max-calls", metavar="N", type=whole(0))
    add("--max-cost", metavar="USD", type=amount)
    add("--max-total-tokens", metavar="N", type=whole(0))
    add("--max-seconds", metavar="SECONDS", type=amount)
    add("--max-nodes", metavar="N", type=whole(0))
    add_model_options(parser)


def parse_arguments(parser: argparse.ArgumentParser, argv: Sequence[str]) -> argparse.Namespace:
    """Find the task, add its flags, and then parse everything."""
    # argparse drops a "--" between the two passes of intermixed parsing.
    end = argv.index("--") if "--" in argv else len(argv)
    argv, literal = argv[:end], argv[end + 1 :]
    plain = [word for word in argv if word not in ("-h", "--help")]
    if not plain:
        parser.parse_args(argv)  # prints the help, or says that TASK is missing
    name = parser.parse_known_args(plain)[0].task if plain[0].startswith("-") else plain[0]
    kind = load_domain(name)
    add_settings(parser, kind, name)
    args = parser.parse_intermixed_args(argv)
    args.input = [*args.input, *literal]
    args.domain = domain_from(args, kind)
    return args


def run(args: argparse.Namespace) -> int:
    """Check everything that can be checked for free, then search."""
    entries = read_input(args, args.domain)
    _apply_method(args, entries)
    if args.save is not None:
        plan_saves(entries, args.save.expanduser(), args.file)
    if args.dry_run:
        return show_inputs(entries, as_json=args.json)
    report = Report(as_json=args.json, several=len(entries) > 1)
    runner = Runner(entries, report, quiet=args.quiet)
    try:
        if any(entry.task for entry in entries):
            anyio.run(_solve, args, runner, len(entries))
    except KeyboardInterrupt:  # the loop has cancelled the searches and closed the cache
        runner.finish()
        resume = "The same command resumes from the cache, and pays for no reply twice."
        tell(f"Interrupted. {'No replies were kept.' if args.cache is False else resume}")
        return Status.INTERRUPTED
    runner.finish()
    return report.status


def _apply_method(args: argparse.Namespace, entries: Sequence[Entry]) -> None:
    """Turn the tasks into baselines, or make sure that the strategy takes the settings given."""
    kind = args.baseline
    if kind is None and snake_case(args.strategy or "") in BASELINES:
        kind, args.strategy = args.strategy, None
    if kind is None and args.k is not None:
        raise InputError("-k counts a baseline's samples; a strategy's breadth is -b")
    if kind is None and args.until is not None:
        raise InputError("--until ends a vote early, so it needs --baseline self_consistency")
    if kind is not None and (args.strategy or args.b or args.widen):
        raise InputError("a baseline has no tree, so it takes no --strategy, -b or --widen")
    settings = {
        name: value for name in ("k", "until") if (value := getattr(args, name)) is not None
    }
    for entry in entries:
        if entry.task is None:
            continue
        if kind is None:
            preferred = (entry.task.tree or entry.task).strategy
            choose_strategy(args.strategy, preferred, b=args.b, widen=args.widen)
        else:
            entry.task = baseline(entry.task, kind, **settings)


async def _solve(args: argparse.Namespace, runner: Runner, count: int) -> None:
    async with FlaggedModels(args) as models:
        model, judge = await models.find(), await models.find(args.evaluator_model)
        if not args.quiet:
            is_named = args.model or os.environ.get("TOT_MODEL")
            tell(f"Model: {_introduce(model)}{'' if is_named else '; --model chooses another'}")
            if judge is not model:
                tell(f"Evaluator: {_introduce(judge)}")
        options = SolveOptions(
            strategy=args.strategy,
            b=args.b,
            widen=args.widen,
            model=model,
            evaluator_model=judge,
            budget=_budget(args),
            seed=args.seed,
            gateway=models.gateway,
        )
        if count == 1:
            await runner.run_one(options)
        else:
            await runner.run_all(options, at_once=model.concurrency, offline=model.offline)


def _budget(args: argparse.Namespace) -> Budget | None:
    budget = Budget(
        calls=args.max_calls,
        tokens=args.max_total_tokens,
        dollars=args.max_cost,
        seconds=args.max_seconds,
        nodes=args.max_nodes,
    )
    return None if budget == Budget() else budget


def _introduce(model: Model) -> str:
    url = getattr(model, "base_url", None)
    # Only the host: the rest of an address may hold a secret.
    place = f"at {urlsplit(url).netloc.rpartition('@')[2]}" if url else "on this machine"
    return f"{model.name} {place}{', from the cache only' if model.offline else ''}"
