"""`tot serve`: search behind an OpenAI-compatible endpoint."""

import argparse
import os
import socket
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from tot.base.errors import InputError, missing_extra
from tot.cli.console import tell
from tot.cli.options import FlaggedModels, add_model_options, amount, whole
from tot.core.budget import Budget
from tot.models.base import Model
from tot.models.local import LocalModel
from tot.problems.discovery import load_domain
from tot.problems.domain import Domain

if TYPE_CHECKING:
    from tot.serve import App

_LIMITS = ("max_k", "max_searches", "max_body_bytes", "keep_seconds")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's flags."""
    add = parser.add_argument
    add("--host", default="127.0.0.1", help="default: 127.0.0.1; any other needs --api-key")
    add("--port", metavar="N", type=whole(0), default=8024, help="default: 8024; 0 for a free one")
    add("--api-key", metavar="KEY", help="what clients must send; also TOT_API_KEY")
    add(
        "--config",
        metavar="FILE",
        type=Path,
        help="a TOML file of [models.NAME] and [methods]. Its first model is the default, unless "
        "--model names one; the model flags apply where it sets nothing",
    )
    add(
        "--task",
        metavar="TASK",
        action="append",
        default=[],
        help="serve an installed task, or file.py:name, under its name too; repeatable",
    )
    add(
        "--workers",
        metavar="N",
        type=whole(1),
        default=1,
        help="processes, which share the cap, the pages and the metrics (default: 1). "
        "--max-searches, --concurrency, --rpm and --tpm hold for each",
    )
    add("--quiet", action="store_true", help="print no line for each request")
    add(
        "--grace-seconds",
        metavar="N",
        type=whole(0),
        default=5,
        help="how long searches may go on after SIGTERM (default: 5)",
    )

    add = parser.add_argument_group("budget", "Limits on each request.").add_argument
    add("--max-calls", dest="calls", metavar="N", type=whole(0), help="default: 200")
    add("--max-cost", dest="dollars", metavar="USD", type=amount, help="see also --cap-cost")
    add("--max-total-tokens", dest="tokens", metavar="N", type=whole(0))
    add("--max-seconds", dest="seconds", metavar="SECONDS", type=amount, help="default: 540")
    add("--max-k", metavar="N", type=whole(1), help="the largest k, b or n (default: 64)")
    add("--max-body-bytes", metavar="N", type=whole(1), help="default: 8000000")

    add = parser.add_argument_group("server", "Limits on all requests together.").add_argument
    add("--cap-cost", metavar="USD", type=amount, help="what it may spend (default: --max-cost)")
    add("--cap-tokens", metavar="N", type=whole(0), help="the same, for a model with no price")
    add(
        "--cap-file",
        metavar="FILE",
        type=Path,
        help="count spending here, on a local disk, so that a restart does not renew the cap",
    )
    add("--max-searches", metavar="N", type=whole(1), help="in flight at once (default: 256)")
    add("--keep-seconds", metavar="N", type=amount, help="a run's page is served (default: 3600)")
    add_model_options(parser)


def run(args: argparse.Namespace) -> int:
    """Serve until SIGTERM or Ctrl-C."""
    try:
        from tot.serve.server import run_process
    except ModuleNotFoundError as error:
        raise InputError(f"{missing_extra('serve', 'tot serve')} ({error})") from None
    run_process(_main, args)
    return 0


async def _main(args: argparse.Namespace) -> None:
    from tot.serve.app import KEEP_SECONDS
    from tot.serve.runs import SharedRuns
    from tot.serve.server import Server, keep_workers, listen, private_folder, serve

    async with AsyncExitStack() as exits, AsyncExitStack() as opened:
        if args.workers > 1:
            folder = exits.enter_context(private_folder())
            args.cap_file = args.cap_file or folder / "cap"
        app, model = await opened.enter_async_context(_application(args))
        listener = exits.enter_context(listen(args.host, args.port))
        exits.callback(lambda: tell(f"Stopped after {app.spent}."))
        announce = partial(_announce, model, listener)
        if args.workers == 1:
            await serve(Server(app, args.grace_seconds), listener, announce, quiet=args.quiet)
        else:
            await opened.aclose()  # it has checked the flags once, for all the workers
            runs = SharedRuns(args.keep_seconds or KEEP_SECONDS, pages := folder / "pages")
            work = partial(_work, args, pages)
            await keep_workers(args.workers, work, listener, announce, runs.sweep)


async def _work(
    args: argparse.Namespace, pages: Path, listener: socket.socket, on_ready: Callable[[], object]
) -> None:
    from tot.serve.server import Server, serve

    async with _application(args, pages) as (app, _):
        await serve(Server(app, args.grace_seconds), listener, on_ready, quiet=args.quiet)


@asynccontextmanager
async def _application(
    args: argparse.Namespace, pages: Path | None = None
) -> AsyncIterator[tuple["App", Model]]:
    """Open the application that the flags describe, and give it with its default model."""
    from tot.serve.access import is_loopback
    from tot.serve.app import App
    from tot.serve.config import Config, read_config

    key = (os.environ.get("TOT_API_KEY") or None) if args.api_key is None else args.api_key
    if key is None and not is_loopback(args.host):
        raise InputError(f"on {args.host!r} others could spend through this server; add --api-key")
    tasks = {spec.rpartition(":")[2]: _domain(spec) for spec in args.task}
    if len(tasks) < len(set(args.task)):
        raise InputError("two of the tasks have the same name")
    config = read_config(args.config) if args.config else Config()
    async with FlaggedModels(args) as flagged:
        models = {}
        for name, upstream in config.models.items():
            try:
                models[name] = await flagged.make(upstream.model or name, **upstream.options())
            except InputError as error:
                raise InputError(f"{args.config}: models.{name}: {error}") from None
        served = models.get(args.model or next(iter(models), "")) or await flagged.find()
        for model in (served, *models.values()):
            address = urlsplit(getattr(model, "base_url", ""))
            if address.port == args.port and is_loopback(address.hostname or ""):
                raise InputError(f"the address of the model {model.name} is this server's own")
        # In no command does --max-cost alone let more than that be spent.
        total = args.dollars if args.cap_cost is None else args.cap_cost
        app = App(
            served,
            tasks=tasks,
            api_key=key,
            budget=Budget(**_given(args, "calls", "dollars", "tokens", "seconds")),
            cap=Budget(dollars=total, tokens=args.cap_tokens),
            models=models,
            methods=config.methods,
            cap_file=args.cap_file,
            pages_dir=pages,
            gateway=flagged.gateway,
            **_given(args, *_LIMITS),
        )
        for model in (served, *models.values()):
            if isinstance(model, LocalModel) and not model.offline:
                await model.download()  # or the first request would wait for gigabytes
        async with app:
            yield app, served


def _announce(model: Model, listener: socket.socket) -> None:
    host, port = listener.getsockname()[:2]
    tell(f"Serving {model.name} at http://{f'[{host}]' if ':' in host else host}:{port}/v1")


def _given(args: argparse.Namespace, *names: str) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(args, name)) is not None}


def _domain(spec: str) -> Domain:
    kind = load_domain(spec)
    if needed := [name for name, field in kind.model_fields.items() if field.is_required()]:
        raise InputError(
            f"{spec} needs its setting {needed[0]!r}; name a Domain object that has it"
        )
    return kind()
