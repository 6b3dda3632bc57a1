"""A model's size, as far as its name tells."""

import re

SMALL_BILLIONS = 7
"""A model with fewer billions of parameters than this gets the presets for small models."""

_PARAMETERS = re.compile(r"(?<![a-z\d.])(?:(\d+)x)?(\d+(?:\.\d+)?)([mb])(?![a-z\d])", re.IGNORECASE)


def billions_of_parameters(name: str) -> float | None:
    """Read the count of parameters from a name such as `Qwen3-30B-A3B` or `Mixtral-8x7B`."""
    counts = [
        int(experts or 1) * float(count) / (1000 if unit in "mM" else 1)
        for experts, count, unit in _PARAMETERS.findall(name)
    ]
    # "1M" after a name is a context length: no chat model has under ten million parameters.
    return max((count for count in counts if count >= 0.01), default=None)


def is_small(name: str, *, if_unknown: bool = False) -> bool:
    """Tell whether a name tells of a small model."""
    billions = billions_of_parameters(name)
    return if_unknown if billions is None else billions < SMALL_BILLIONS
