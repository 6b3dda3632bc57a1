"""`tot bench`."""

import argparse
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import anyio

from tot.base.errors import InputError, missing_extra
from tot.bench import Method, Report, Sweep
from tot.bench.config import PAPERS, read_config
from tot.bench.grid import listed
from tot.bench.plotting import can_plot, check_plot
from tot.bench.tables import is_by_metric
from tot.bench.thresholds import require_accuracy
from tot.bench.trials import EARLIER_FILE, SPEND_FILE, TRIALS_FILE
from tot.cli.bench import output
from tot.cli.columns import add_column_options, read_file, refuse_column_options
from tot.cli.console import Status, tell
from tot.cli.options import FlaggedModels, add_model_options, amount, whole
from tot.cli.settings import add_settings, domain_from
from tot.core.usage import plural
from tot.methods import METHODS, parse_setting
from tot.problems.datasets import GITHUB, data_folder, fetch
from tot.problems.discovery import Seeded, installed_tasks, load_domain
from tot.problems.domain import Problem

EXAMPLES = 10

_SHORTHANDS = {
    "-b": ("b", "N,N", "a strategy's breadth"),
    "-k": ("k", "N,N", "a baseline's samples"),
    "--until": ("until", "P,P", "how sure a vote must be"),
    "--max-calls": ("calls", "N,N", "a limit on each trial"),
    "--max-cost-each": ("dollars", "USD,USD", "a limit on each trial"),
}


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
    for flag, (name, metavar, what) in _SHORTHANDS.items():
        text, as_setting = f"{what}; the same as --set {name}=", f"{name}={{}}".format
        add(flag, metavar=metavar, dest="set", action="append", type=as_setting, help=text)
    add(
        "--temperature",
        dest="temperatures",
        metavar="T,T",
        type=lambda text: list(map(amount, text.split(","))),
        default=[],
        help="overrides what the task asks for; several are compared",
    )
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
        sweep = _make_sweep(args, models)
        _introduce(args, sweep, models)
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


def _make_sweep(args: argparse.Namespace, models: FlaggedModels) -> Sweep:
    """Read the problems, make the models, and lay out the grid."""
    config, domain = args.config, args.domain
    given = [Method.parse(each) for text in args.methods or () for each in _split_methods(text)]
    settings: dict[str, Any] = dict(config.settings if config else {})
    settings.update(map(parse_setting, args.set or ()))
    if len(args.temperatures) > 1:
        settings["temperature"] = args.temperatures
    elif args.temperatures:
        (args.temperature,) = args.temperatures
    roles: dict[str, Any] = {}
    for role in ("evaluator_model", "judge"):
        if len(names := _names(getattr(args, role))) > 1:
            settings[role] = names
        elif names:
            roles[role] = names[0]
    is_seeded = isinstance(domain, Seeded) and not args.file
    problems = None if is_seeded else _choose_problems(args)
    if not (methods := given or (config and config.methods)):
        has_direct = domain.task(problems[0].input if problems else 0).direct
        methods = list(map(Method, ["io", "cot", "default"] if has_direct else ["default"]))
    # If every method names its model, there is no need to find a default one.
    named = [method.settings.get("model") for method in methods]
    is_named = all(named) and "model" not in type(domain).model_fields
    compared = _names(args.model) or [str(listed(named[0])[0]) if is_named else ""]
    args.model = compared[0]
    return Sweep(
        domain,
        methods,
        model=compared,
        folder=args.out or Path("tot-bench", args.task.rpartition(":")[2]),
        problems=problems,
        settings=settings,
        # One run of one task could give no verdict.
        seeds=args.seeds or (args.limit or EXAMPLES if is_seeded and args.equal_cost else 1),
        equal_cost=args.equal_cost,
        baseline=args.baseline,
        gateway=models.gateway,
        **roles,
    )


def _introduce(args: argparse.Namespace, sweep: Sweep, flagged: FlaggedModels) -> None:
    models = flagged.found.values()
    if not args.quiet:
        used = ", ".join(model.name for model in models)
        tell(f"{plural(len(sweep), 'trial')} on {used}, kept in {sweep.folder}")
    shared = args.price.get("") if args.price else None
    if len(names := [each.name for each in models if shared and each.price is shared]) > 1:
        tell(f"Note: {', '.join(names)} share one price. Give each its own: --price NAME=IN,OUT.")
    if args.config and args.config.published:
        output.show_most_spent(sweep, args.max_cost)


def _names(text: str | None) -> list[str]:
    return list(dict.fromkeys(filter(None, map(str.strip, (text or "").split(",")))))


def _split_methods(text: str) -> list[str]:
    """Commas separate names, as in `io,cot`, until the first setting; after it, its values."""
    head, equals, tail = text.partition("=")
    *names, last = head.split(",")
    return [name for name in (*names, last + equals + tail) if name.strip()]


def _choose_problems(args: argparse.Namespace) -> list[Problem]:
    if args.file:
        source, notes = read_file(args, args.domain, args.file.expanduser())
        for note in notes:
            tell(f"Note: {note}")
    else:
        refuse_column_options(args)
        source = args.domain.examples()
    limit = args.limit or (None if args.file or args.range else EXAMPLES)
    chosen = list(islice(islice(source, *args.range or [None]), limit))
    if faults := [each for each in chosen if isinstance(each, InputError)]:
        more = f" ({plural(len(faults) - 1, 'more bad problem')} after it)" if faults[1:] else ""
        raise InputError(f"{faults[0]}{more}")
    if not chosen:
        where = args.file or f"the examples of {args.task}"
        advice = " in that range" if args.range else "" if args.file else "; give some with --file"
        raise InputError(f"there are no problems in {where}{advice}")
    return [each for each in chosen if isinstance(each, Problem)]


def _range(text: str) -> tuple[int | None, ...]:
    parts = [part.strip() for part in text.split(":")]
    if len(parts) not in (2, 3):
        raise argparse.ArgumentTypeError(f"expected START:END, as in 900:1000, not {text!r}")
    pairs = zip(parts, (0, 0, 1), strict=False)
    return tuple(whole(least)(part) if part else None for part, least in pairs)
