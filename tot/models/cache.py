"""The reply cache: JSON text under hash keys, on disk, never evicted."""

import hashlib
import json
import os
from pathlib import Path
from typing import Any

import anyio
import anyio.to_thread
import diskcache
import platformdirs

FORMAT_VERSION = 1


def default_cache_dir() -> Path:
    """Return `TOT_CACHE_DIR`, else a folder in the user's cache."""
    return Path(os.environ.get("TOT_CACHE_DIR") or platformdirs.user_cache_path("tot") / "replies")


def cache_key(*parts: object) -> str:
    """Hash JSON values, with the format version."""
    return hashlib.sha256(json.dumps([FORMAT_VERSION, *parts], sort_keys=True).encode()).hexdigest()


class _TextOnlyDisk(diskcache.Disk):  # type: ignore[misc]
    """People share cache folders, and diskcache would unpickle whatever it found in one."""

    def get(self, key: Any, raw: bool) -> Any:
        if not raw:
            raise ValueError("its key is pickled")
        return key

    def fetch(self, mode: int, filename: str | None, value: Any, read: bool) -> str:
        if mode != diskcache.core.MODE_RAW or not isinstance(value, str):
            raise ValueError("it is pickled or not text")
        return value


class Cache:
    """One cache folder. Reads are quick enough for the event loop; writes go to a thread."""

    def __init__(self, directory: Path) -> None:
        """Open the folder. This blocks."""
        self.directory = directory
        self._disk = diskcache.Cache(
            str(directory), disk=_TextOnlyDisk, eviction_policy="none", disk_min_file_size=2**40
        )
        self._unwritten: dict[str, str] = {}
        self._writing = anyio.Lock()

    def get(self, key: str) -> Any:
        """Return the JSON value under `key`, or None."""
        text = self._unwritten.get(key) or self._disk.get(key)
        return None if text is None else json.loads(text)

    async def put(self, entries: dict[str, Any]) -> None:
        """Store JSON values. If this is cancelled, `aclose` still writes them."""
        self._unwritten.update((key, json.dumps(value)) for key, value in entries.items())
        async with self._writing:
            # Whoever held the lock took along everything that was waiting, in one transaction.
            if not self._unwritten.keys().isdisjoint(entries):
                await self._flush()

    async def aclose(self) -> None:
        """Write what is left, and close."""
        async with self._writing:
            if self._unwritten:
                await self._flush()
        self._disk.close()

    async def _flush(self) -> None:
        batch = dict(self._unwritten)
        await anyio.to_thread.run_sync(self._write, batch)
        for key in batch:
            del self._unwritten[key]

    def _write(self, batch: dict[str, str]) -> None:
        with self._disk.transact(retry=True):
            for key, text in batch.items():
                self._disk.set(key, text)
