"""The latest runs, kept in memory for their pages."""

from cachetools import TTLCache

from tot.result import Result

MAX_RUNS = 256
MAX_BYTES = 128_000_000

_BYTES_A_NODE = 1_000


class Runs:
    """Keeps a run for so many seconds, unless later ones need its room."""

    def __init__(self, seconds: float) -> None:
        self._runs = TTLCache[str, tuple[Result, int]](
            MAX_BYTES, seconds, getsizeof=lambda entry: entry[1]
        )
        self._seconds = seconds

    def keep(self, name: str, result: Result, request_bytes: int) -> None:
        """Store a run. Each of its calls holds its own copy of the conversation."""
        size = (len(result.calls) + 1) * request_bytes + _BYTES_A_NODE * len(result.nodes)
        for call in result.calls:
            size += sum(len(reply.text) + len(reply.reasoning) for reply in call.completions)
        if self._seconds and size <= MAX_BYTES:
            self._runs[name] = result, max(size, MAX_BYTES // MAX_RUNS)

    def get(self, name: str) -> Result | None:
        """Return a run, if it is still kept."""
        entry = self._runs.get(name)
        return entry[0] if entry else None
