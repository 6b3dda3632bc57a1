"""Dollars from tokens."""

import json
import math
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, TypeAlias

from tot.base.errors import InputError
from tot.core.usage import Usage
from tot.models import price_lookup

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


def published_tariff(name: str, base_url: str) -> Tariff | None:
    """Return a model's price in genai-prices, if it is there. This blocks."""
    if not base_url.startswith("https://"):
        base_url = ""  # no provider's, so one look-up serves all such servers
    tiers: list[tuple[float, float, Price]] = [
        (start, fee, Price(*rates)) for start, fee, *rates in _look_up(name, base_url)
    ]

    def tariff(usage: Usage) -> float:
        _, fee, price = [tier for tier in tiers if max(usage.prompt_tokens, 1) > tier[0]][-1]
        return fee * usage.calls + price(usage)

    return tariff if tiers else None


@cache
def _look_up(name: str, base_url: str) -> Any:
    # Loading the table can hold the interpreter's lock, and so the application's event loop, for
    # 400 ms even from a thread. So another process does it, unless there is no Python to start.
    if Path(sys.executable or "").name.startswith("python"):
        command = [sys.executable, "-P", price_lookup.__file__, name, base_url]
        with suppress(OSError, ValueError, subprocess.SubprocessError):
            return json.loads(subprocess.run(command, capture_output=True, timeout=60).stdout)
    return price_lookup.look_up(name, base_url)


def named_tier(tier: object) -> str | None:
    """Return a request's or a reply's `service_tier`, or None if it means the standard one."""
    is_named = isinstance(tier, str) and tier not in (
        "",
        "auto",
        "default",
        "standard",
        "on_demand",
    )
    return str(tier) if is_named else None
