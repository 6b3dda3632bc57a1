"""Typed answers: four fields from short orders, by one greedy reply and by the vote on fields.

Code writes the orders, so their fields are known. Each mentions a second person, quantity, city
and day, which are not the ones asked for.
"""

import sys
from pathlib import Path
from random import Random
from statistics import fmean
from typing import Literal, get_args

from pydantic import BaseModel

from benchmarks.live.common import require_replies
from benchmarks.replay import Figures
from tot import Model, Result, answer_task, baseline, solve
from tot.base.concurrency import gather
from tot.base.stats import mean_interval, wilson

_SAMPLES = 5
_AT_ONCE = 4

_Day = Literal["Monday", "Tuesday", "Wednesday", "Thursday", "Friday"]
_NAMES = ("Ana", "Ben", "Carla", "Dev", "Elif", "Femi", "Greta", "Hugo", "Ines", "Jon")
_CITIES = ("Leeds", "Lyon", "Oslo", "Porto", "Turin", "Ghent", "Bern", "Cork")
_GOODS = ("chairs", "lamps", "desks", "kettles", "rugs")
# A is the right value, and B the other one.
_SENTENCES = {
    "buyer": ("{B} took an order from {A}.", "{A} ordered from our clerk {B}."),
    "quantity": (
        "It was for {B} {goods}, but is now for {A}.",
        "It is for {A} {goods}; we have {B} in stock.",
    ),
    "to_city": ("They go from {B} to {A}.", "Send them to {A}, not to {B}."),
    "delivery_day": ("They leave on {B} and arrive on {A}.", "Deliver on {A}, as {B} is closed."),
}


class Order(BaseModel):  # noqa: D101 - a docstring would go into the prompt
    buyer: str
    quantity: int
    to_city: str
    delivery_day: _Day


def write_order(seed: int) -> tuple[str, Order]:
    """Return a document and its true fields."""
    dice = Random(seed)
    pools = (_NAMES, range(2, 60), _CITIES, get_args(_Day))
    goods, truth, sentences = dice.choice(_GOODS), {}, []
    for (field, forms), pool in zip(_SENTENCES.items(), pools, strict=True):
        truth[field], other = dice.sample(list(pool), 2)
        sentences.append(dice.choice(forms).format(A=truth[field], B=other, goods=goods))
    return " ".join(sentences), Order.model_validate(truth)


async def measure(data: Path, model: Model, count: int | None) -> Figures:
    """Extract every order in both ways. On a small model, the vote's first sample is the greedy."""

    async def extract(seed: int) -> tuple[Order, Result[Order], Result[Order]]:
        document, truth = write_order(seed)
        task = answer_task(f"Extract the order.\n\n{document}", output=Order, k=_SAMPLES)
        voted, single = (
            await solve(task, model=model),
            await solve(baseline(task, "cot"), model=model),
        )
        for result in voted, single:
            require_replies(result, str(seed))
        print(f"order {seed}: {voted.shares}", file=sys.stderr)
        return truth, single, voted

    runs = await gather(extract, range(count or 40), limit=_AT_ONCE)
    single = [_rights(truth, result) for truth, result, _ in runs]
    voted = [_rights(truth, result) for truth, _, result in runs]
    gains = [fmean(b.values()) - fmean(a.values()) for a, b in zip(single, voted, strict=True)]
    # Fields of one document are not independent, so the interval is over documents.
    gain = [100 * each for each in mean_interval(gains)]
    table = {
        "one greedy reply": _row(single, [run[1] for run in runs]),
        "vote on fields": _row(voted, [run[2] for run in runs])
        | dict(zip(("gain", "gain_low", "gain_high"), gain, strict=True)),
    }
    fields = [
        (result.shares.get(name) == 1, is_right)
        for rights, (*_, result) in zip(voted, runs, strict=True)
        for name, is_right in rights.items()
    ]
    for title, is_unanimous in ("its unanimous fields", True), ("its disputed fields", False):
        if own := [is_right for kind, is_right in fields if kind == is_unanimous]:
            value, low, high = (100 * each for each in wilson(sum(own), len(own)))
            table[title] = {"fields": len(own), "right_%": value, "low": low, "high": high}
    agreed, disputed = table.get("its unanimous fields"), table.get("its disputed fields")
    if agreed and disputed and agreed["right_%"] < 100:
        disputed["times_as_often_wrong"] = (100 - disputed["right_%"]) / (100 - agreed["right_%"])
    return table


def _rights(truth: Order, result: Result[Order]) -> dict[str, bool]:
    return {name: getattr(result.output, name, None) == value for name, value in truth}


def _row(rights: list[dict[str, bool]], results: list[Result[Order]]) -> dict[str, float]:
    return {
        "fields": sum(map(len, rights)),
        "right_%": 100 * fmean(right for each in rights for right in each.values()),
        "samples": fmean(result.usage.completions for result in results),
        "prompt_tokens": fmean(result.usage.prompt_tokens for result in results),
        "output_tokens": fmean(result.usage.completion_tokens for result in results),
    }
