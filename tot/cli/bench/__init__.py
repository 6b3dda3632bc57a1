"""`tot bench`."""

import argparse
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import anyio

from tot.base.errors import InputError, missing_extra
from tot.bench import Report
from tot.bench.config import PAPERS, read_config
from tot.bench.folder import EARLIER_FILE, SPEND_FILE
from tot.bench.plotting import can_plot, check_plot
from tot.bench.tables import is_by_metric
from tot.bench.thresholds import require_accuracy
from tot.bench.trials import TRIALS_FILE
from tot.cli.bench import output
from tot.cli.bench.grid import EXAMPLES, make_sweep
from tot.cli.columns import add_column_options
from tot.cli.console import Status, tell
from tot.cli.options import FlaggedModels, add_model_options, amount, whole
from tot.cli.settings import add_settings, domain_from
from tot.methods import METHODS
from tot.problems.datasets import GITHUB, data_folder, fetch
from tot.problems.discovery import installed_tasks, load_domain


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the flags that every task has."""
    parser.usage = "%(prog)s TASK [options] | SWEEP.toml [options] | --report FOLDER"
    parser.epilog = (
        'Example: tot bench game24 -m io,cot -m "bfs b=1,5" --limit 20 --max-cost 1. Exit status: '
        "0 complete, 1 stopped by the cap, 2 bad input or usage, 3 a model or some trials failed."
    )
    add = parser.add_argument
    tasks = ", ".join(installed_tasks())
    add("task", metavar="TASK", nargs="?", help=f"{tasks}, file.py:name, or a TOML file of flags")
    add("--paper", action="store_true", help="run the paper's problems, methods and settings")
    add("--mirror", metavar="URL", default=GITHUB, help="where --paper fetches its data")
    add("--file", type=Path, help=f"problems; by default the task's first {EXAMPLES} examples")
    add(
        "--range", metavar="A:B[:STEP]", type=_range, help="problems from A up to B, counted from 0"
    )
    add("--limit", metavar="N", type=whole(1), help="at most so many problems")
    add_column_options(parser)

    add = parser.add_argument_group("grid").add_argument
    names = ", ".join(METHODS)
    add(
        *("-m", "--method", "--methods", "--strategy"),
        dest="methods",
        metavar="METHOD",
        action="append",
        help=f'{names}; with settings, "bfs b=1,5"; repeatable (default: io,cot,default)',
    )
    add("--set", metavar="NAME=V,V", action="append", help="for every method that has it")
    add("-b", metavar="N,N", help="the same as --set b=")
    add("-k", metavar="N,N", help="the same as --set k=")
    add("--until", metavar="P,P", help="the same as --set until=")
    add(
        "--temperature",
        dest="temperatures",
        metavar="T,T",
        type=lambda text: list(map(amount, text.split(","))),
        default=[],
        help="overrides what the task asks for; several are compared",
    )
    add("--max-calls", metavar="N,N", help="a limit on each trial; the same as --set calls=")
    add("--max-cost-each", metavar="USD,USD", help="the same as --set dollars=")
    add("--models", dest="model", metavar="NAME,NAME", help="several models to compare")
    add("--seeds", metavar="N", type=whole(1), help="repeats of each problem")
    add(
        "--equal-cost",
        action="store_true",
        help="give plain sampling what each search spent, and say whether the search paid",
    )
    add("--baseline", metavar="METHOD", help="what the others are compared with (default: first)")
    add(
        "--evaluator-model",
        metavar="NAME,NAME",
        help="another model to judge states; several are compared",
    )
    add("--judge", metavar="NAME,NAME", help="the model for graders that need one (default: first)")

    add = parser.add_argument_group("running").add_argument
    add("--max-cost", metavar="USD", type=amount, help="a cap on all that runs in --out really pay")
    add("--dry-run", action="store_true", help="count the trials and the most calls; send none")
    add("--jobs", metavar="N", type=whole(1), help="the most trials at once")
    add("--scheduler", metavar="ADDRESS", help="run the trials on this Dask scheduler's workers")

    add = parser.add_argument_group("output").add_argument
    add(
        "-o", "--out", metavar="FOLDER", type=Path, help="for the results (default: tot-bench/TASK)"
    )
    add("--csv", metavar="FILE", type=Path, help="the table (default: summary.csv in --out)")
    add("--plot", metavar="FILE", type=Path, help=".png or .svg (default: plot.png in --out)")
    add(
        "--accuracy",
        metavar="P",
        type=amount,
        help="give the lowest share of a vote at which answers are this accurate, such as 0.9",
    )
    add("--json", action="store_true", help="print the report as JSON")
    add("--report", metavar="FOLDER", type=Path, help="only report on a folder or trials file")
    add("-q", "--quiet", action="store_true", help="show no progress")
    add_model_options(parser, temperature=False)


def parse_arguments(parser: argparse.ArgumentParser, argv: Sequence[str]) -> argparse.Namespace:
    """Read a TOML file if one is named, add the task's flags, and then parse everything."""
    plain = [word for word in argv if word not in ("-h", "--help")]
    first = parser.parse_known_args(plain)[0]
    if (task := first.task) is None:
        return parser.parse_args(argv)
    if first.paper:
        papers = {path.stem: path for path in sorted(PAPERS.glob("*.toml"))}
        if task.lower() not in papers:
            raise InputError(f"--paper is for {', '.join(papers)}, not {task!r}")
        task = str(papers[task.lower()])
    config = read_config(Path(task)) if task.lower().endswith(".toml") else None
    name = config.task if config else task
    kind = load_domain(name)
    add_settings(parser, kind, name)
    flags = config.flags if config else []
    if config and (unknown := parser.parse_known_args(flags)[1]):
        key = unknown[0].lstrip("-").partition("=")[0].replace("-", "_")
        raise InputError(f"{task}: unknown key {key!r}; the keys are the flags of `tot bench`")
    args = parser.parse_args([*flags, *argv])
    if first.paper:
        args.out = args.out or Path("tot-bench", f"{name}-paper")
    if config and first.file:
        config = replace(config, data=None)
    args.task, args.domain, args.config = name, domain_from(args, kind), config
    return args


def run(args: argparse.Namespace) -> int:
    """Run a sweep, or only report on one."""
    if args.plot:
        check_plot(args.plot)
    if args.accuracy is not None:
        require_accuracy(args.accuracy)
    if args.report:
        report = Report.load(args.report, baseline=args.baseline)
        output.check_files([args.csv, args.plot], [args.report])
        output.show_report(report, args.accuracy, None, as_json=args.json)
        output.write_files(report, args.csv, args.plot, args.quiet)
        return Status.ANSWERED
    if args.task is None:
        raise InputError("name a task or a TOML file, as in: tot bench game24")
    if args.paper and not args.quiet:
        tell(f"To change this sweep, copy {PAPERS / args.task}.toml")
    if args.config and (data := args.config.data):
        tell(f"Data: {data.credit} Licence: {data.licence}")
        with output.writing():
            list(fetch(data, data_folder(), args.mirror))
    try:
        return anyio.run(_bench, args)
    except KeyboardInterrupt:
        tell("Interrupted. The same command goes on, from the cached replies.")
        return Status.INTERRUPTED


async def _bench(args: argparse.Namespace) -> int:
    async with FlaggedModels(args) as models:
        sweep = make_sweep(args, models)
        if args.config and args.config.published:
            output.show_most_spent(sweep, args.max_cost)
        if args.dry_run:
            output.show_forecast(sweep, await sweep.check(), as_json=args.json)
            return Status.ANSWERED
        csv = args.csv or sweep.folder / output.SUMMARY_FILE
        plot = args.plot or (sweep.folder / output.PLOT_FILE if can_plot() else None)
        own = [sweep.folder / name for name in (TRIALS_FILE, EARLIER_FILE, SPEND_FILE)]
        with output.writing():
            output.adopt_outputs(sweep.folder)
            output.check_files([csv, plot], [args.file, *own])
            report = await sweep.run(
                max_cost=args.max_cost,
                jobs=args.jobs,
                scheduler=args.scheduler,
                progress=not args.quiet,
            )
    output.show_report(report, args.accuracy, args.config, as_json=args.json)
    output.write_files(report, csv, args.plot if is_by_metric(report) else plot, args.quiet)
    if not can_plot() and not args.quiet:
        tell(missing_extra("plot", "The plot"))
    if any(row.errors for row in report.rows):
        return Status.FAILED
    return Status.NO_ANSWER if report.missing else Status.ANSWERED


def _range(text: str) -> tuple[int | None, ...]:
    parts = [part.strip() for part in text.split(":")]
    if len(parts) not in (2, 3):
        raise argparse.ArgumentTypeError(f"expected START:END, as in 900:1000, not {text!r}")
    pairs = zip(parts, (0, 0, 1), strict=False)
    return tuple(whole(least)(part) if part else None for part, least in pairs)
