"""Dollars from tokens."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import TypeAlias

from tot.errors import InputError
from tot.usage import Usage

Tariff: TypeAlias = Callable[[Usage], float]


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


@cache
def published_tariff(name: str, base_url: str | None) -> Tariff | None:
    """Look a model up in genai-prices: at its provider if the URL is known, else by name."""
    import genai_prices  # loading its table takes half a second

    for url in (base_url, None):
        try:
            found = genai_prices.calc_price(genai_prices.Usage(), name, provider_api_url=url)
        except LookupError:
            continue
        break
    else:
        return None

    def tariff(usage: Usage) -> float:
        tokens = genai_prices.Usage(
            input_tokens=usage.prompt_tokens,
            cache_read_tokens=usage.cached_tokens,
            output_tokens=usage.completion_tokens,
        )
        return float(found.model_price.calc_price(tokens)["total_price"])

    return tariff
