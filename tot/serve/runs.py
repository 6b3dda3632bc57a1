"""The latest runs, kept for their pages."""

import re
import time
from contextlib import suppress
from pathlib import Path

from cachetools import TTLCache

from tot.base.errors import InputError
from tot.base.threads import in_thread
from tot.result import Result
from tot.serve.errors import log

MAX_RUNS = 256
MAX_BYTES = 128_000_000

_BYTES_A_NODE = 1_000
_NAME = re.compile(r"[a-z]{1,16}[-_][0-9a-f]{24}")
_SUFFIX = ".run"
_SWEEP_SECONDS = 0.5
_NODES_SAVED_ON_THE_LOOP = 100


class Runs:
    """Keeps a run in memory for so many seconds, unless later ones need its room."""

    def __init__(self, seconds: float) -> None:
        self._runs = TTLCache[str, tuple[Result, int]](
            MAX_BYTES, seconds, getsizeof=lambda entry: entry[1]
        )
        self._seconds = seconds

    async def keep(self, name: str, result: Result, request_bytes: int) -> None:
        """Store a run."""
        if self._seconds and (size := _size(result, request_bytes)) <= MAX_BYTES:
            self._runs[name] = result, max(size, MAX_BYTES // MAX_RUNS)

    async def get(self, name: str) -> Result | None:
        """Return a run, if it is still kept."""
        entry = self._runs.get(name)
        return entry[0] if entry else None


class SharedRuns:
    """The same for several processes, as files that only this user can read."""

    def __init__(self, seconds: float, folder: Path) -> None:
        try:
            folder.mkdir(0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"cannot keep pages in {folder}: {error.strerror}") from None
        self._seconds = seconds
        self._folder = folder
        self._next_sweep = 0.0

    async def keep(self, name: str, result: Result, request_bytes: int) -> None:
        """Store a run. A full disk costs the page, and not the answer."""
        if not self._seconds or (size := _size(result, request_bytes)) > MAX_BYTES:
            return
        if size <= _NODES_SAVED_ON_THE_LOOP * _BYTES_A_NODE:  # a thread would take longer
            self._save(name, result)
        else:
            await in_thread(self._save, name, result)
        if time.monotonic() >= self._next_sweep:
            self._next_sweep = time.monotonic() + _SWEEP_SECONDS
            await in_thread(self.sweep)

    async def get(self, name: str) -> Result | None:
        """Return a run, if it is still kept."""
        path = self._folder / f"{name}{_SUFFIX}"
        with suppress(OSError, InputError):  # swept away
            if _NAME.fullmatch(name) and time.time() - path.stat().st_mtime < self._seconds:
                return await in_thread(Result.load, path)
        return None

    def sweep(self) -> None:
        """Delete the runs that are past their time, or whose room later ones need."""
        files = []
        for path in self._folder.glob(f"*{_SUFFIX}"):
            with suppress(FileNotFoundError):  # another process sweeps too
                files.append(((status := path.stat()).st_mtime, status.st_size, path))
        room = MAX_BYTES
        for written, size, path in sorted(files, reverse=True):
            room -= max(size, MAX_BYTES // MAX_RUNS)
            if room < 0 or time.time() - written >= self._seconds:
                with suppress(OSError):
                    path.unlink()

    def _save(self, name: str, result: Result) -> None:
        try:
            (path := self._folder / f"{name}{_SUFFIX}").touch(0o600, exist_ok=False)
            path.write_bytes(result.to_json().encode())
        except OSError as error:
            log.warning("A run's page could not be kept: %s", error)


def _size(result: Result, request_bytes: int) -> int:
    """Estimate a run's bytes. Each of its calls holds its own copy of the conversation."""
    size = (len(result.calls) + 1) * request_bytes + _BYTES_A_NODE * len(result.nodes)
    for call in result.calls:
        size += sum(len(reply.text) + len(reply.reasoning) for reply in call.completions)
    return size
