"""`tot solve`."""

import argparse
import os
from collections.abc import Sequence
from pathlib import Path

import anyio

from tot.base.errors import InputError
from tot.base.outputs import check_destination
from tot.cli.columns import add_column_options
from tot.cli.console import Status, tell
from tot.cli.options import add_model_options, amount, whole
from tot.cli.settings import add_settings, domain_from
from tot.cli.solve.entries import ProblemEntry, read_input
from tot.cli.solve.report import Reporter, show_inputs
from tot.cli.solve.runner import solve_entries
from tot.core.budget import Budget
from tot.engine.cap import SpendCap
from tot.methods import build, one_method
from tot.problems.discovery import installed_tasks, load_domain
from tot.strategies import STRATEGIES
from tot.vote.baselines import BASELINES


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the flags that every task has."""
    parser.usage = "%(prog)s TASK [INPUT ...] [--file FILE] [options]"
    parser.epilog = (
        "`tot solve TASK --help` adds that task's own flags. Exit status: 0 answered, "
        "1 no answer found, 2 bad input or usage, 3 a model or tool failed."
    )
    add = parser.add_argument
    add("task", metavar="TASK", help=f"{', '.join(installed_tasks())}, or file.py:name")
    add(
        "input",
        metavar="INPUT",
        nargs="*",
        default=[],
        help="one problem; with --file, {NAME} in it stands for each row's column",
    )
    add("--file", help="a file of problems, or - for stdin")
    add("--dry-run", action="store_true", help="show how the input is understood; call no model")
    add("--json", action="store_true", help="print one JSON object a problem, one a line")
    add("--csv", metavar="FILE", type=_home_path, help="write each row of --file with its answer")
    add("--save", metavar="FILE", type=_home_path, help="keep the whole run, for `tot view`")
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
    add("-k", metavar="N", type=whole(1), help="the most samples, or revisions")
    add(
        "--until",
        metavar="P",
        type=amount,
        help="stop a vote before -k once the leader is this sure, such as 0.95",
    )
    add("--seed", metavar="N", type=int, default=0, help="another seed gives other samples")
    add("--evaluator-model", metavar="NAME", help="another model to judge states")

    add = parser.add_argument_group("spending", "Limits on the whole command.").add_argument
    add("--max-cost", metavar="USD", type=amount)
    add("--max-total-tokens", metavar="N", type=whole(0))

    note = "Limits on each problem. The task's limits of other kinds still hold."
    add = parser.add_argument_group("budget", note).add_argument
    add("--max-cost-each", metavar="USD", type=amount)
    add("--max-calls", metavar="N", type=whole(0))
    add("--max-seconds", metavar="SECONDS", type=amount)
    add("--max-nodes", metavar="N", type=whole(0))
    add("--max-evaluations", metavar="N", type=whole(0))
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
    flags = [word.partition("=")[0] for word in argv]
    for flag in ("--file", *add_settings(parser, kind, name)):
        if flags.count(flag) > 1:
            raise InputError(f"{flag} takes one value, and was given {flags.count(flag)} times")
    args = parser.parse_intermixed_args(argv)
    _refuse_stray_values(argv, name, args.input)
    args.input = [*args.input, *literal]
    args.domain = domain_from(args, kind)
    return args


def _refuse_stray_values(argv: Sequence[str], task: str, words: list[str]) -> None:
    """In `--start a.py b.py`, the second file must not become part of the problem."""
    advice = (
        "A flag takes one value: repeat the flag for more, or put quotes around one with spaces. "
        "INPUT goes in one piece, right after TASK or after --"
    )
    starts = [place for place in range(len(argv)) if argv[place : place + len(words)] == words]
    if not words or any(argv[place - 1] == task for place in starts):
        return
    if not starts:
        raise InputError(f"flags stand between {words[0]!r:.40} and {words[-1]!r:.40}. {advice}")
    suffix = Path(argv[starts[-1] - 1]).suffix
    is_alike = suffix[1:].isalpha() and words[0].endswith(suffix) and " " not in words[0]
    if is_alike or (suffix and os.path.exists(words[0])):  # noqa: PTH110 - Path's fails on long text
        raise InputError(f"{words[0]} looks like a second file. {advice}")


def run(args: argparse.Namespace) -> int:
    """Check everything that can be checked for free, then search."""
    entries = read_input(args, args.domain)
    if args.baseline and args.strategy:
        raise InputError("a baseline has no tree, so it takes no --strategy or --method")
    settings = {"b": args.b, "widen": args.widen, "k": args.k, "until": args.until}
    method = one_method(args.baseline or args.strategy, **settings)
    for entry in entries:
        if entry.task is not None:
            build(entry.task, method)
    _plan_outputs(args, entries)
    if args.dry_run:
        return show_inputs(entries, as_json=args.json)
    report = Reporter(args, entries)
    total = Budget(dollars=args.max_cost, tokens=args.max_total_tokens)
    # A lone problem's budget is enough, unless the method's own limits would replace it.
    needs_cap = len(entries) > 1 or method.settings.keys() & {"dollars", "tokens"}
    cap = SpendCap(total) if needs_cap and total != Budget() else None
    resume = "The same command resumes from the cache, and pays for no reply twice."
    if args.cache is False:
        resume = "No replies were kept."
    try:
        if any(entry.task for entry in entries):
            anyio.run(solve_entries, args, method, report, cap)
    except KeyboardInterrupt:  # the loop has cancelled the searches and closed the cache
        report.finish()
        tell(f"Interrupted. {resume}")
        return Status.INTERRUPTED
    report.finish()
    if cap and cap.reached:
        tell(f"Stopped at the limit on the whole command, after {cap.total}.")
        tell(f"A call starts only if its longest reply fits; --max-tokens sets that. {resume}")
        return max(report.status, Status.NO_ANSWER)
    return report.status


def _plan_outputs(args: argparse.Namespace, entries: Sequence[ProblemEntry]) -> None:
    """Name each entry's saved run. No output may replace an input, even one that we wrote."""
    named = [args.file and Path(args.file)]
    for value in dict(args.domain).values():
        named += value if isinstance(value, list | tuple) else [value]
    taken = [each.expanduser() for each in named if isinstance(each, Path)]
    if args.csv:
        check_destination(args.csv, taken)
        taken.append(args.csv)
    if path := args.save:
        is_numbered, digits = len(entries) > 1 and not path.is_dir(), len(str(len(entries)))
        for place, entry in enumerate(entries, 1):
            entry.save = path.with_stem(f"{path.stem}-{place:0{digits}}") if is_numbered else path
            check_destination(entry.save, taken)


def _home_path(text: str) -> Path:
    return Path(text).expanduser()
