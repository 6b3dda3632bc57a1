"""`tot solve`."""

import argparse
import os
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import urlsplit

import anyio

from tot.base.errors import InputError
from tot.cli.columns import add_column_options
from tot.cli.console import Status, tell
from tot.cli.options import FlaggedModels, add_model_options, amount, whole
from tot.cli.settings import add_settings, domain_from
from tot.cli.solve.entries import plan_saves, read_input
from tot.cli.solve.report import Report, show_inputs
from tot.cli.solve.runner import Runner
from tot.core.budget import Budget
from tot.methods import LIMITS, Method, one_method, pose
from tot.models.base import Model
from tot.problems.discovery import installed_tasks, load_domain
from tot.run import SolveOptions
from tot.strategies import STRATEGIES
from tot.vote.baselines import BASELINES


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
    add("-m", "--method", dest="strategy", metavar="METHOD", help='as in "default k=16 until=0.95"')
    add("--strategy", metavar="NAME", help=f"{', '.join(STRATEGIES)}; by default the task's own")
    add("-b", metavar="N", type=whole(1), help="the strategy's breadth")
    add(
        "--widen",
        action=argparse.BooleanOptionalAction,
        help="when the frontier dies, return to dropped states and sample again",
    )
    add("--baseline", metavar="KIND", help=f"use no tree: {', '.join(BASELINES)}")
    add(
        "-k",
        metavar="N",
        type=whole(1),
        help="the most samples, or revisions",
    )
    add(
        "--until",
        metavar="P",
        type=amount,
        help="stop a vote before -k once the leader is this sure, such as 0.95",
    )
    add("--seed", metavar="N", type=int, default=0, help="another seed gives other samples")
    add("--evaluator-model", metavar="NAME", help="another model to judge states")

    note = "Limits on each problem. Giving any replaces the whole default budget."
    add = parser.add_argument_group("budget", note).add_argument
    add("--max-calls", dest="most_calls", metavar="N", type=whole(0))
    add("--max-cost", dest="most_dollars", metavar="USD", type=amount)
    add("--max-total-tokens", dest="most_tokens", metavar="N", type=whole(0))
    add("--max-seconds", dest="most_seconds", metavar="SECONDS", type=amount)
    add("--max-nodes", dest="most_nodes", metavar="N", type=whole(0))
    add("--max-evaluations", dest="most_evaluations", metavar="N", type=whole(0))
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
    method = _method(args)
    for entry in entries:
        if entry.task is not None:
            pose(entry.task, method)
    if args.save is not None:
        plan_saves(entries, args.save.expanduser(), args.file)
    if args.dry_run:
        return show_inputs(entries, as_json=args.json)
    report = Report(args.domain, as_json=args.json, several=len(entries) > 1)
    runner = Runner(entries, report, quiet=args.quiet)
    try:
        if any(entry.task for entry in entries):
            anyio.run(_solve, args, method, runner, len(entries))
    except KeyboardInterrupt:  # the loop has cancelled the searches and closed the cache
        runner.finish()
        resume = "The same command resumes from the cache, and pays for no reply twice."
        tell(f"Interrupted. {'No replies were kept.' if args.cache is False else resume}")
        return Status.INTERRUPTED
    runner.finish()
    return report.status


def _method(args: argparse.Namespace) -> Method:
    """Join the flags that name a method, and those that are short for its settings."""
    if args.baseline and (args.strategy or args.b or args.widen):
        raise InputError("a baseline has no tree, so it takes no --strategy, -b or --widen")
    named = one_method(args.baseline or args.strategy)
    # Released commands could give these to any baseline.
    k = None if named.name in ("io", "cot") else args.k
    widen = args.widen or None if named.name in BASELINES else args.widen
    return one_method(named, b=args.b, widen=widen, k=k, until=args.until)


async def _solve(args: argparse.Namespace, method: Method, runner: Runner, count: int) -> None:
    async with FlaggedModels(args) as models:
        name = method.settings.get("model")
        model, judge = await models.find(name), await models.find(args.evaluator_model or name)
        if not args.quiet:
            is_named = name or args.model or os.environ.get("TOT_MODEL")
            tell(f"Model: {_introduce(model)}{'' if is_named else '; --model chooses another'}")
            if judge is not model:
                tell(f"Evaluator: {_introduce(judge)}")
        budget = Budget(**{limit: getattr(args, f"most_{limit}") for limit in LIMITS})
        options = SolveOptions(
            strategy=method,
            model=model,
            evaluator_model=judge,
            budget=None if budget == Budget() else budget,
            seed=args.seed,
            gateway=models.gateway,
        )
        if count == 1:
            await runner.run_one(options)
        else:
            await runner.run_all(options, at_once=model.concurrency, offline=model.offline)


def _introduce(model: Model) -> str:
    url = getattr(model, "base_url", None)
    # Only the host: the rest of an address may hold a secret.
    place = f"at {urlsplit(url).netloc.rpartition('@')[2]}" if url else "on this machine"
    return f"{model.name} {place}{', from the cache only' if model.offline else ''}"
