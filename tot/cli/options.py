"""The flags that choose and set up a model, which several commands share."""

import argparse
import json
import math
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from tot.base.errors import InputError
from tot.models.base import Model
from tot.models.default import find_model
from tot.models.prices import Price

_KEYWORDS = (
    *("base_url", "cache", "cache_dir", "offline", "small", "concurrency", "max_tokens"),
    *("temperature", "timeout", "retries", "requests_per_minute", "tokens_per_minute"),
    *("extra", "quirks"),
)


def add_model_options(parser: argparse.ArgumentParser, *, temperature: bool = True) -> None:
    """Add the flags that `model_from` reads. A command may have its own `--temperature`."""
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


async def model_from(args: argparse.Namespace, name: str | None = None) -> Model:
    """Make the model that the flags describe; with `name`, that model with the same settings."""
    given = {key: value for key in _KEYWORDS if (value := getattr(args, key)) is not None}
    prices, name = args.price or {}, name or args.model
    model = await find_model(name, **given, price=prices.get(name or "", prices.get("")))
    model.price = prices.get(model.name, model.price)  # its name may be known only now
    return model


def require_priced_models(args: argparse.Namespace, models: Mapping[str, Model]) -> None:
    """Refuse a price for a model that is not among `models`, which are by the names typed."""
    used = {model.name for model in models.values()}
    if unknown := set(args.price or ()) - {"", *models, *used}:
        raise InputError(
            f"--price names {min(unknown)!r}, but this run uses {', '.join(sorted(used))}"
        )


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


def _pairs(text: str) -> dict[str, Any]:
    if text.lstrip().startswith("{"):
        try:
            return dict(json.loads(text))
        except (ValueError, RecursionError) as error:
            raise argparse.ArgumentTypeError(f"not valid JSON: {error}") from None
    key, equals, value = text.partition("=")
    if not key or not equals:
        raise argparse.ArgumentTypeError(f"expected KEY=VALUE or a JSON object, not {text!r}")
    try:
        return {key: json.loads(value)}
    except (ValueError, RecursionError):
        return {key: value}


class _Merge(argparse.Action):
    def __call__(
        self, parser: object, namespace: argparse.Namespace, values: Any, option: object = None
    ) -> None:
        setattr(namespace, self.dest, {**(getattr(namespace, self.dest) or {}), **values})
