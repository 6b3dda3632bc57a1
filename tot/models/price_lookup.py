"""Reads one model's rates from genai-prices. It imports nothing of ours, to run as a script."""

import json
import sys
from decimal import Decimal


def look_up(name: str, base_url: str) -> list[list[float]]:
    """Return `[prompt tokens above, per call, input, output, cached input]` for each tier.

    The model is sought at its provider if the URL is known, else by name. Rates are for a million
    tokens. An unknown model has no tier.
    """
    from genai_prices import Usage, calc_price

    for url in (base_url or None, None):
        try:
            prices = calc_price(Usage(), name, provider_api_url=url).model_price
        except LookupError:
            continue
        break
    else:
        return []

    def cost(prompt: int, *, output: int = 0, cached: int = 0) -> Decimal:
        usage = Usage(input_tokens=prompt, output_tokens=output, cache_read_tokens=cached)
        return prices.calc_price(usage)["total_price"]

    def tier(start: int) -> list[float]:
        least = start + 1
        per_input = cost(least + 1) - cost(least)
        per_output = cost(least, output=1) - cost(least)
        per_cached = cost(least, cached=1) - cost(least) + per_input
        rates = [float(rate * 10**6) for rate in (per_input, per_output, per_cached)]
        return [start, float(cost(least) - least * per_input), *rates]

    starts = {each.start for price in vars(prices).values() for each in getattr(price, "tiers", ())}
    return [tier(start) for start in sorted({0, *starts})]


if __name__ == "__main__":
    print(json.dumps(look_up(*sys.argv[1:])))
