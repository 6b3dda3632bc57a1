"""The limits on input, all well above real use."""

from tot.base.errors import InputError

MAX_BYTES = 64 * 2**20
"""Of a file, or of a workbook once it is unpacked."""

MAX_LINES = 1_000_000
"""The lines of a text, the rows of a table, or the entries of one JSON list or object."""

MAX_VALUES = 5_000_000
"""The cells of a table, or the values in a JSON file."""

MAX_PROBLEM = 131_072
"""The characters of one problem. The csv module has the same limit on a cell."""


def require_at_most(limit: int, count: int, what: str, source: object) -> None:
    """Refuse `source` if it has more than `limit` of something."""
    if count > limit:
        raise InputError(f"{source} is too large: it has more than {limit:,} {what}")
