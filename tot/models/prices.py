"""Dollars from tokens. Published prices are those of genai-prices, which is imported late."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from tot.base.errors import InputError
from tot.core.usage import Usage

if TYPE_CHECKING:
    from genai_prices.types import ModelPrice, PriceCalculation

Tariff: TypeAlias = Callable[[Usage], float]

_STANDARD_TIERS = ("", "auto", "default", "standard", "on_demand")
# OpenAI's tiers against its standard price, for the models whose tiers the table lacks.
_OPENAI_TIERS = {"priority": Decimal(2), "flex": Decimal("0.5")}


@dataclass(frozen=True, slots=True)
class Price:
    """Dollars for a million tokens.

    Attributes:
        input: Of prompt.
        output: Of completion, reasoning included.
        cached_input: Of prompt that the server had cached. By default, the same as `input`.
    """

    input: float
    output: float
    cached_input: float | None = None

    def __post_init__(self) -> None:
        if not all(0 <= rate < math.inf for rate in (self.input, self.output, self._cached_rate)):
            raise InputError(f"a price must be a finite number, 0 or more: {self}")

    @property
    def _cached_rate(self) -> float:
        return self.input if self.cached_input is None else self.cached_input

    def __call__(self, usage: Usage) -> float:
        """Return the cost of `usage` in dollars."""
        return (
            (usage.prompt_tokens - usage.cached_tokens) * self.input
            + usage.cached_tokens * self._cached_rate
            + usage.completion_tokens * self.output
        ) / 1e6


def named_tier(tier: object) -> str | None:
    """Return a request's or a reply's `service_tier`, or None if it means the standard one."""
    return tier if isinstance(tier, str) and tier not in _STANDARD_TIERS else None


class _Band(NamedTuple):
    """What a call costs if its prompt has more than `start` tokens."""

    start: int
    fee: float
    price: Price
    write_surcharge: float  # dollars a token, on top of the price of input


@dataclass(frozen=True, slots=True)
class PublishedTariff:
    """A model's published price. Where that follows the time of day, a call gives the highest.

    Attributes:
        name: The model's name in the table.
        provider_url: Its provider's address, or None to go by the name alone.
        usual_tier: The service tier that the model asks for.
        changes: The moments of one day at which the price changes, else any one moment.
    """

    name: str
    provider_url: str | None
    usual_tier: str | None
    changes: tuple[datetime, ...]

    def __call__(self, usage: Usage) -> float:
        """Return the cost of `usage` in dollars."""
        if len(self.changes) == 1:
            return self.at(self.changes[0], usage)
        return max(self.at(moment, usage) for moment in self.changes)

    def at(self, moment: datetime, usage: Usage) -> float:
        """Return the cost of `usage` at one moment."""
        for band in _bands(self.name, self.provider_url, usage.service_tier, moment):
            if usage.prompt_tokens > band.start:
                break
        writes = band.write_surcharge * usage.cache_write_tokens
        return band.fee * usage.calls + band.price(usage) + writes


def published_tariff(name: str, base_url: str, tier: str | None = None) -> PublishedTariff | None:
    """Find a model at its provider if the URL is known, else by its name. This blocks."""
    from genai_prices.types import TimeOfDateConstraint

    name = name.removeprefix("models/")  # Gemini lists its models so
    now = _this_minute()
    for url in (base_url, None):
        try:
            prices = _look_up(name, url, None, now).model.prices
        except LookupError:
            continue
        constraints = [each.constraint for each in prices] if isinstance(prices, list) else []
        hours = [each for each in constraints if isinstance(each, TimeOfDateConstraint)]
        times = [time for each in hours for time in (each.start_time, each.end_time)]
        changes = [datetime.combine(now, time, time.tzinfo or UTC) for time in times]
        return PublishedTariff(name, url, tier, tuple(changes or [now]))
    return None


def cost_now(tariff: PublishedTariff | None, usage: Usage | None) -> float | None:
    """Return a new reply's cost if it depends on the hour, which a rerun could not tell."""
    if tariff is None or usage is None or len(tariff.changes) == 1:
        return None
    return tariff.at(_this_minute(), usage)


def _this_minute() -> datetime:
    return datetime.now(UTC).replace(second=0, microsecond=0)


def _look_up(name: str, url: str | None, tier: str | None, moment: datetime) -> PriceCalculation:
    import genai_prices

    return genai_prices.calc_price(
        genai_prices.Usage(),
        name,
        provider_api_url=url,
        genai_request_timestamp=moment,
        price_context={"service_tier": tier} if tier else None,
    )


@lru_cache(maxsize=256)
def _bands(name: str, url: str | None, tier: str | None, moment: datetime) -> list[_Band]:
    """Return plain rates, longest prompts first: the library is slow to price each call."""
    found = _look_up(name, url, tier, moment)
    prices = found.model_price
    factor: Decimal | int = 1
    if tier and found.provider.id in ("openai", "azure"):
        is_listed = prices != _look_up(name, url, None, moment).model_price
        factor = 1 if is_listed else _OPENAI_TIERS.get(tier, 1)
    starts = {each.start for price in vars(prices).values() for each in getattr(price, "tiers", ())}
    return [_band(prices, start, factor) for start in sorted({0, *starts}, reverse=True)]


def _band(prices: ModelPrice, start: int, factor: Decimal | int) -> _Band:
    import genai_prices

    def cost(input_tokens: int = start + 1, **tokens: int) -> Decimal:
        usage = genai_prices.Usage(input_tokens=input_tokens, **tokens)
        return factor * prices.calc_price(usage)["total_price"]

    least = cost()
    per_input = cost(start + 2) - least
    per_output = cost(output_tokens=1) - least
    per_cached = cost(cache_read_tokens=1) - least + per_input
    price = Price(*(float(rate * 10**6) for rate in (per_input, per_output, per_cached)))
    fee = least - (start + 1) * per_input
    return _Band(start, float(fee), price, float(cost(cache_write_tokens=1) - least))
