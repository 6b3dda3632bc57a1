"""From the flags of `tot bench` to a Sweep."""

import argparse
from collections.abc import Iterable, Mapping
from itertools import islice
from pathlib import Path
from typing import Any

from tot.base.errors import InputError
from tot.bench import Method, Sweep
from tot.cli.columns import read_file, refuse_column_options
from tot.cli.console import tell
from tot.cli.options import FlaggedModels
from tot.core.usage import plural
from tot.methods import parse_setting
from tot.models.base import Model
from tot.problems.discovery import Seeded
from tot.problems.domain import Domain, Problem

EXAMPLES = 10

_SHORTHANDS = {
    "b": "b",
    "k": "k",
    "until": "until",
    "max_calls": "calls",
    "max_cost_each": "dollars",
}


def make_sweep(args: argparse.Namespace, models: FlaggedModels) -> Sweep:
    """Read the problems, make the models, and lay out the grid."""
    config, domain = args.config, args.domain
    given = [Method.parse(each) for text in args.methods or () for each in _split_methods(text)]
    settings = _shared_settings(args)
    is_seeded = isinstance(domain, Seeded) and not args.file
    problems = None if is_seeded else _choose_problems(args, domain)
    example = problems[0] if problems else Problem(0)
    # One run of one task could give no verdict.
    seeds = args.seeds or (args.limit or EXAMPLES if is_seeded and args.equal_cost else 1)
    methods = given or (config and config.methods) or _usual_methods(domain, example)
    # If every method names its model, there is no need to find a default one.
    named = [method.settings.get("model") for method in methods]
    is_named = all(named) and "model" not in type(domain).model_fields
    compared = _names(args.model) or [_first(named[0]) if is_named else ""]
    args.model = compared[0]
    roles: dict[str, Any] = {}
    for role in ("evaluator_model", "judge"):
        if len(names := _names(getattr(args, role))) > 1:
            settings[role] = names
        elif names:
            roles[role] = names[0]
    short_name = args.task.rpartition(":")[2]
    sweep = Sweep(
        domain,
        methods,
        model=compared,
        folder=args.out or Path("tot-bench", short_name),
        problems=problems,
        settings=settings,
        seeds=seeds,
        equal_cost=args.equal_cost,
        baseline=args.baseline,
        gateway=models.gateway,
        **roles,
    )
    _introduce(args, sweep, models.found)
    return sweep


def _shared_settings(args: argparse.Namespace) -> dict[str, Any]:
    settings = dict(args.config.settings if args.config else {})
    settings.update(map(parse_setting, args.set or ()))
    for flag, name in _SHORTHANDS.items():
        if (values := getattr(args, flag)) is not None:
            settings.update([parse_setting(f"{name}={values}")])
    if len(args.temperatures) > 1:
        settings["temperature"] = args.temperatures
    elif args.temperatures:
        (args.temperature,) = args.temperatures
    return settings


def _introduce(args: argparse.Namespace, sweep: Sweep, models: Mapping[str, Model]) -> None:
    if not args.quiet:
        used = ", ".join(model.name for model in models.values())
        tell(f"{plural(len(sweep), 'trial')} on {used}, kept in {sweep.folder}")
    shared = args.price.get("") if args.price else None
    if len(names := [each.name for each in models.values() if shared and each.price is shared]) > 1:
        tell(f"Note: {', '.join(names)} share one price. Give each its own: --price NAME=IN,OUT.")


def _first(values: object) -> str:
    return str(values[0] if isinstance(values, list) else values)


def _names(text: str | None) -> list[str]:
    return list(dict.fromkeys(filter(None, map(str.strip, (text or "").split(",")))))


def _usual_methods(domain: Domain, example: Problem) -> list[Method]:
    baselines = ["io", "cot"] if domain.task(example.input).direct else []
    return [Method(name) for name in (*baselines, "default")]


def _split_methods(text: str) -> list[str]:
    """Commas separate names, as in `io,cot`, until the first setting; after it, its values."""
    head, equals, tail = text.partition("=")
    *names, last = head.split(",")
    return [name for name in (*names, last + equals + tail) if name.strip()]


def _choose_problems(args: argparse.Namespace, domain: Domain) -> list[Problem]:
    source: Iterable[Problem | InputError]
    if args.file:
        source, notes = read_file(args, domain, args.file.expanduser())
        for note in notes:
            tell(f"Note: {note}")
    else:
        refuse_column_options(args)
        source = domain.examples()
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
