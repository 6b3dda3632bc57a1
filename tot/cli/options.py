"""The flags that choose and set up a model, which several commands share."""

import argparse
import json
import math
from collections.abc import Callable
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any, Self

from tot.base.threads import current_loop
from tot.cli.console import tell
from tot.models.base import Model, ModelOptions
from tot.models.default import find_model
from tot.models.gateway import Gateway
from tot.models.prices import Price

_KEYWORDS = (
    *("base_url", "cache", "cache_dir", "offline", "small", "concurrency", "max_tokens"),
    *("temperature", "timeout", "retries", "requests_per_minute", "tokens_per_minute"),
    *("extra", "quirks"),
)


def add_model_options(parser: argparse.ArgumentParser, *, temperature: bool = True) -> None:
    """Add the flags that `FlaggedModels` reads. A command may have its own `--temperature`."""
    add = parser.add_argument_group("model").add_argument
    add("--model", metavar="NAME", help="a server's model, or 'local' for the embedded one")
    add("--base-url", metavar="URL", help="an OpenAI-compatible server; the key is OPENAI_API_KEY")
    add("--cache-dir", metavar="DIR", type=Path, help="where replies are kept")
    add("--no-cache", dest="cache", action="store_false", default=None, help="keep no replies")
    add("--offline", action="store_true", default=None, help="use only the cache; a miss fails")
    add(
        "--price",
        metavar="[NAME=]IN,OUT[,CACHED]",
        type=_price,
        action=_Merge,
        help="dollars for a million tokens, of every model or of the one named; repeatable",
    )
    add(
        "--small",
        action=argparse.BooleanOptionalAction,
        help="use the tasks' presets for small models; by default the model's name decides",
    )
    add("--concurrency", metavar="N", type=whole(1), help="the most calls in flight")
    add("--max-tokens", metavar="N", type=whole(1), help="the longest reply, reasoning included")
    parser.set_defaults(temperature=None)
    if temperature:
        add("--temperature", metavar="T", type=amount, help="overrides what the task asks for")
    add("--timeout", metavar="SECONDS", type=amount, help="the deadline of one request")
    add("--retries", metavar="N", type=whole(0), help="how often a failed request is sent again")
    for flag, what in (("--rpm", "requests"), ("--tpm", "tokens")):
        add(flag, dest=f"{what}_per_minute", metavar="N", type=whole(1), help=f"{what} a minute")
    add(
        "--extra",
        metavar="KEY=VALUE",
        type=_pairs,
        action=_Merge,
        help="a field for every request, as in reasoning_effort=low, or a JSON object; repeatable",
    )
    add(
        "--quirk",
        dest="quirks",
        metavar="KEY=VALUE",
        type=_pairs,
        action=_Merge,
        help="a way in which the server differs, as in max_samples=1; repeatable",
    )


class FlaggedModels:
    """A command's models. All get the same flags, and are open until the command's block ends.

    Attributes:
        found: The models so far, by the names typed; "" stands for the default one.
        gateway: Gives a search these models, when its task names one.
    """

    def __init__(self, args: argparse.Namespace) -> None:
        self.found: dict[str, Model] = {}
        self.gateway = Gateway(self.find)
        self._args = args
        self._exits = AsyncExitStack()
        self._loop = current_loop()

    async def find(self, name: str | None = None) -> Model:
        """Return the model of this name; by default, that of `--model`."""
        if (name := name or self._args.model or "") not in self.found:
            self.found.setdefault(name, await self.make(name))
            if current_loop() is self._loop:  # a task's `solve_sync` has a loop of its own
                await self._exits.enter_async_context(self.found[name])
        return self.found[name]

    async def make(self, name: str, **own: Any) -> Model:
        """Make a model that is the caller's to open. Its `own` settings replace the flags."""
        args, prices = self._args, self._args.price or {}
        given = {key: getattr(args, key) for key in _KEYWORDS}
        if name != args.model and name.partition(":")[0] == "local":  # beside a server's model
            given = {key: given[key] for key in given.keys() & ModelOptions.__optional_keys__}
        model = await find_model(name, **given | {"price": prices.get(name, prices.get(""))} | own)
        if "price" not in own:
            model.price = prices.get(model.name, model.price)  # its name may be known only now
        return model

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        await self._exits.aclose()
        used = {model.name for model in self.found.values()}
        # Only now is it known which models the tasks name.
        if used and (unused := set(self._args.price or ()) - {"", *self.found, *used}):
            names = ", ".join(sorted(used))
            tell(f"Note: --price names {min(unused)!r}, but this run used only {names}.")


def whole(least: int) -> Callable[[str], int]:
    """Make an argparse type for whole numbers from `least` up."""

    def read(text: str) -> int:
        digits = text.replace("_", "")
        if not digits.isdecimal() or len(digits) > 18 or int(digits) < least:
            raise argparse.ArgumentTypeError(
                f"expected a whole number, {least} or more, not {text!r}"
            )
        return int(digits)

    return read


def amount(text: str) -> float:
    """An argparse type for dollars, seconds and the like."""
    try:
        value = float(text.strip().removeprefix("$"))
    except ValueError:
        value = math.nan
    if not 0 <= value < math.inf:
        raise argparse.ArgumentTypeError(f"expected a number such as 0.5, 0 or more, not {text!r}")
    return value


def _price(text: str) -> dict[str, Price]:
    """Read a price by its model's name, which is "" for every model."""
    name, _, numbers = text.rpartition("=")
    rates = numbers.replace("/", ",").split(",")
    if len(rates) not in (2, 3):
        raise argparse.ArgumentTypeError(
            f"expected dollars for a million tokens in and out, as in 0.4,1.6, not {text!r}"
        )
    return {name.strip(): Price(*map(amount, rates))}


def json_or_text(text: str) -> Any:
    """Read a value that may be JSON."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text


def _pairs(text: str) -> dict[str, Any]:
    if isinstance(pairs := json_or_text(text), dict):
        return pairs
    key, equals, value = text.partition("=")
    if not key or not equals or "{" in key:
        raise argparse.ArgumentTypeError(f"expected KEY=VALUE or a JSON object, not {text!r}")
    return {key: json_or_text(value)}


class _Merge(argparse.Action):
    def __call__(
        self, parser: object, namespace: argparse.Namespace, values: Any, option: object = None
    ) -> None:
        setattr(namespace, self.dest, {**(getattr(namespace, self.dest) or {}), **values})
