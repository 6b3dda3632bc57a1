"""`tot serve`: search behind an OpenAI-compatible endpoint."""

import argparse
import logging
import os
import signal
from dataclasses import replace
from typing import Any
from urllib.parse import urlsplit

import anyio

from tot.base.errors import InputError, missing_extra
from tot.cli.console import tell
from tot.cli.options import FlaggedModels, add_model_options, amount, whole
from tot.core.budget import Budget
from tot.models.local import LocalModel
from tot.problems.discovery import load_domain
from tot.problems.domain import Domain

_EXTRA = ("cachetools", "starlette", "uvicorn")
_LIMITS = ("max_k", "max_searches", "max_body_bytes", "keep_seconds")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's flags."""
    add = parser.add_argument
    add("--host", default="127.0.0.1", help="default: 127.0.0.1; any other needs --api-key")
    add("--port", metavar="N", type=whole(0), default=8024, help="default: 8024; 0 for a free one")
    add("--api-key", metavar="KEY", help="what clients must send; also TOT_API_KEY")
    add(
        "--task",
        metavar="TASK",
        action="append",
        default=[],
        help="serve an installed task, or file.py:name, under its name too; repeatable",
    )
    add(
        "--grace-seconds",
        metavar="N",
        type=whole(0),
        default=5,
        help="how long searches may go on after SIGTERM (default: 5)",
    )

    add = parser.add_argument_group("budget", "Limits on each request.").add_argument
    add("--max-calls", dest="calls", metavar="N", type=whole(0), help="default: 200")
    add("--max-cost", dest="dollars", metavar="USD", type=amount)
    add("--max-total-tokens", dest="tokens", metavar="N", type=whole(0))
    add("--max-seconds", dest="seconds", metavar="SECONDS", type=amount, help="default: 540")
    add("--max-k", metavar="N", type=whole(1), help="the largest k or b (default: 64)")
    add("--max-body-bytes", metavar="N", type=whole(1), help="default: 8000000")

    add = parser.add_argument_group("server", "Limits on all requests together.").add_argument
    add("--cap-cost", metavar="USD", type=amount, help="what the server may spend until it ends")
    add("--cap-tokens", metavar="N", type=whole(0), help="the same, for a model with no price")
    add("--max-searches", metavar="N", type=whole(1), help="in flight at once (default: 256)")
    add("--keep-seconds", metavar="N", type=amount, help="a run's page is served (default: 3600)")
    add_model_options(parser)


def run(args: argparse.Namespace) -> int:
    """Serve until SIGTERM or Ctrl-C."""
    try:
        import tot.serve.server  # noqa: F401
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] not in _EXTRA:
            raise
        raise InputError(missing_extra("serve", "tot serve")) from None
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    anyio.run(_serve, args)
    return 0


async def _serve(args: argparse.Namespace) -> None:
    async with FlaggedModels(args) as models:
        await _serve_models(args, models)


async def _serve_models(args: argparse.Namespace, models: FlaggedModels) -> None:
    from tot.serve.access import is_loopback
    from tot.serve.app import REQUEST_BUDGET, App
    from tot.serve.server import Server, listen

    key = (os.environ.get("TOT_API_KEY") or None) if args.api_key is None else args.api_key
    if key is None and not is_loopback(args.host):
        raise InputError(f"on {args.host!r} others could spend through this server; add --api-key")
    tasks = {spec.rpartition(":")[2]: _domain(spec) for spec in args.task}
    if len(tasks) < len(set(args.task)):
        raise InputError("two of the tasks have the same name")
    model = await models.find()
    upstream = urlsplit(getattr(model, "base_url", ""))
    if upstream.port == args.port and is_loopback(upstream.hostname or ""):
        raise InputError("the model's address (--base-url, OPENAI_BASE_URL) is this server's own")
    app = App(
        model,
        tasks=tasks,
        api_key=key,
        budget=replace(REQUEST_BUDGET, **_given(args, "calls", "dollars", "tokens", "seconds")),
        cap=Budget(dollars=args.cap_cost, tokens=args.cap_tokens),
        gateway=models.gateway,
        **_given(args, *_LIMITS),
    )
    with listen(args.host, args.port) as listener:
        if isinstance(model, LocalModel) and not model.offline:
            await model.download()  # or the first request would wait for gigabytes
        async with app:
            host, port = listener.getsockname()[:2]
            server = Server(app, args.grace_seconds)
            # Uvicorn sends the signal again when it is done, which would skip closing the cache.
            signal.signal(signal.SIGTERM, lambda *_: setattr(server, "should_exit", True))
            tell(f"Serving {model.name} at http://{f'[{host}]' if ':' in host else host}:{port}/v1")
            try:
                await server.serve([listener])
            finally:
                tell(f"Stopped after {app.spent}.")


def _given(args: argparse.Namespace, *names: str) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(args, name)) is not None}


def _domain(spec: str) -> Domain:
    kind = load_domain(spec)
    if needed := [name for name, field in kind.model_fields.items() if field.is_required()]:
        raise InputError(
            f"{spec} needs its setting {needed[0]!r}; name a Domain object that has it"
        )
    return kind()
