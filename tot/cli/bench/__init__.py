"""`tot bench`."""

import argparse
from collections.abc import Sequence
from importlib.util import find_spec
from itertools import islice
from pathlib import Path

import anyio

from tot.base.errors import InputError, missing_extra
from tot.bench import Method, Report, Sweep
from tot.bench.config import read_config
from tot.bench.methods import parse_setting
from tot.bench.plotting import check_plot
from tot.cli.bench.output import show_forecast, show_report, write_files, writing
from tot.cli.console import Status, tell
from tot.cli.options import add_model_options, amount, model_from, whole
from tot.cli.settings import add_settings, domain_from
from tot.core.usage import plural
from tot.problems.discovery import installed_tasks, load_domain
from tot.problems.domain import Domain, Problem
from tot.strategies import STRATEGIES
from tot.thinking.baselines import BASELINES

_EXAMPLES = 10
_SHORTHANDS = {"b": "b", "k": "k", "max_calls": "calls"}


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
    add("--file", type=Path, help=f"problems; by default the task's first {_EXAMPLES} examples")
    add("--range", metavar="A:B", type=_range, help="problems from A up to B, counted from 0")
    add("--limit", metavar="N", type=whole(1), help="at most so many problems")

    add = parser.add_argument_group("grid").add_argument
    names = ", ".join([*BASELINES, "default", *STRATEGIES])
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
    add("--max-calls", metavar="N,N", help="a limit on each trial; the same as --set calls=")
    add("--models", dest="model", metavar="NAME,NAME", help="several models to compare")
    add("--seeds", metavar="N", type=whole(1), default=1, help="repeats of each problem")
    add("--baseline", metavar="METHOD", help="what the others are compared with (default: first)")
    add("--evaluator-model", metavar="NAME", help="another model to judge states")
    add("--judge", metavar="NAME", help="the model for graders that need one (default: first)")

    add = parser.add_argument_group("running").add_argument
    add("--max-cost", metavar="USD", type=amount, help="a cap on all that runs in --out really pay")
    add("--dry-run", action="store_true", help="count the trials and calls to come; send none")
    add("--jobs", metavar="N", type=whole(1), help="the most trials at once")
    add("--scheduler", metavar="ADDRESS", help="run the trials on this Dask scheduler's workers")

    add = parser.add_argument_group("output").add_argument
    add(
        "-o", "--out", metavar="FOLDER", type=Path, help="for the results (default: tot-bench/TASK)"
    )
    add("--csv", metavar="FILE", type=Path, help="the table (default: summary.csv in --out)")
    add("--plot", metavar="FILE", type=Path, help=".png or .svg (default: plot.png in --out)")
    add("--json", action="store_true", help="print the report as JSON")
    add("--report", metavar="FOLDER", type=Path, help="only report on a folder or trials file")
    add("-q", "--quiet", action="store_true", help="show no progress")
    add_model_options(parser)


def parse_arguments(parser: argparse.ArgumentParser, argv: Sequence[str]) -> argparse.Namespace:
    """Read a TOML file if one is named, add the task's flags, and then parse everything."""
    plain = [word for word in argv if word not in ("-h", "--help")]
    task = parser.parse_known_args(plain)[0].task
    if task is None:
        return parser.parse_args(argv)
    config = read_config(Path(task)) if task.lower().endswith(".toml") else None
    name = config.task if config else task
    kind = load_domain(name)
    add_settings(parser, kind, name)
    flags = config.flags if config else []
    if config and (unknown := parser.parse_known_args(flags)[1]):
        key = unknown[0].lstrip("-").partition("=")[0].replace("-", "_")
        raise InputError(f"{task}: unknown key {key!r}; the keys are the flags of `tot bench`")
    args = parser.parse_args([*flags, *argv])
    args.task, args.domain, args.config = name, domain_from(args, kind), config
    return args


def run(args: argparse.Namespace) -> int:
    """Run a sweep, or only report on one."""
    if args.plot:
        check_plot(args.plot)
    if args.report:
        report = Report.load(args.report, baseline=args.baseline)
        show_report(report, as_json=args.json)
        write_files(report, args.csv, args.plot, args.quiet)
        return Status.ANSWERED
    if args.task is None:
        raise InputError("name a task or a TOML file, as in: tot bench game24")
    try:
        return anyio.run(_bench, args)
    except KeyboardInterrupt:
        tell("Interrupted. The same command goes on from here.")
        return Status.INTERRUPTED


async def _bench(args: argparse.Namespace) -> int:
    sweep = await _make_sweep(args)
    if args.dry_run:
        show_forecast(sweep, as_json=args.json)
        return Status.ANSWERED
    with writing():
        report = await sweep.run(
            max_cost=args.max_cost,
            jobs=args.jobs,
            scheduler=args.scheduler,
            progress=not args.quiet,
        )
    show_report(report, as_json=args.json)
    can_plot = find_spec("matplotlib") is not None
    plot = args.plot or (sweep.folder / "plot.png" if can_plot else None)
    write_files(report, args.csv or sweep.folder / "summary.csv", plot, args.quiet)
    if not can_plot and not args.quiet:
        tell(missing_extra("plot", "The plot"))
    if any(row.errors for row in report.rows):
        return Status.FAILED
    return Status.NO_ANSWER if report.missing else Status.ANSWERED


async def _make_sweep(args: argparse.Namespace) -> Sweep:
    config = args.config
    given = [Method.parse(each) for text in args.methods or () for each in _split_methods(text)]
    settings = dict(config.settings if config else {}) | dict(map(parse_setting, args.set or ()))
    for flag, name in _SHORTHANDS.items():
        if (values := getattr(args, flag)) is not None:
            settings.update([parse_setting(f"{name}={values}")])
    problems = _choose_problems(args, args.domain)
    names = [name.strip() for name in (args.model or "").split(",")]
    models = {name: await model_from(args, name) for name in names}
    for name in filter(None, (args.evaluator_model, args.judge)):
        models[name] = models.get(name) or await model_from(args, name)
    file, _, short_name = args.task.rpartition(":")
    sweep = Sweep(
        args.domain,
        given or (config and config.methods) or _usual_methods(args.domain, problems[0]),
        model=[models[name] for name in dict.fromkeys(names)],
        folder=args.out or Path("tot-bench", short_name),
        problems=problems,
        settings=settings,
        seeds=args.seeds,
        baseline=args.baseline,
        evaluator_model=models[args.evaluator_model] if args.evaluator_model else None,
        judge=models[args.judge] if args.judge else None,
        # A plain function has no class whose file a sweep could read.
        revision=short_name + (Path(file).expanduser().read_bytes().hex() if file else ""),
    )
    if not args.quiet:
        used = ", ".join(model.name for model in models.values())
        tell(f"{plural(len(sweep), 'trial')} on {used}, kept in {sweep.folder}")
    return sweep


def _usual_methods(domain: Domain, example: Problem) -> list[str]:
    return ["io", "cot", "default"] if domain.task(example.input).direct else ["default"]


def _split_methods(text: str) -> list[str]:
    """Commas part names, as in `io,cot`, until settings begin, whose values they part."""
    head, equals, tail = text.partition("=")
    *names, last = head.split(",")
    return [name for name in (*names, last + equals + tail) if name.strip()]


def _choose_problems(args: argparse.Namespace, domain: Domain) -> list[Problem]:
    source = domain.read(args.file.expanduser()) if args.file else domain.examples()
    limit = args.limit or (None if args.file or args.range else _EXAMPLES)
    chosen = list(islice(islice(source, *args.range or [None]), limit))
    if faults := [each for each in chosen if isinstance(each, InputError)]:
        more = f" ({plural(len(faults) - 1, 'more bad problem')} after it)" * (len(faults) > 1)
        raise InputError(f"{faults[0]}{more}")
    if not chosen:
        where = args.file or f"the examples of {args.task}"
        advice = " in that range" if args.range else "" if args.file else "; give some with --file"
        raise InputError(f"there are no problems in {where}{advice}")
    return [each for each in chosen if isinstance(each, Problem)]


def _range(text: str) -> tuple[int, int | None]:
    start, colon, end = text.partition(":")
    if not colon:
        raise argparse.ArgumentTypeError(f"expected START:END, as in 900:1000, not {text!r}")
    return whole(0)(start.strip() or "0"), whole(0)(end.strip()) if end.strip() else None
