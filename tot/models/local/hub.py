"""The first run: from a Hugging Face repository to one GGUF file."""

import re
import shutil
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any

import filelock
import httpx2
import huggingface_hub as hf
from huggingface_hub.errors import GatedRepoError, RepositoryNotFoundError
from rich.filesize import decimal
from tqdm import tqdm

from tot.base.errors import ModelError
from tot.base.progress import Bar
from tot.models.local.convert import Checkpoint, Unsupported

_PREFERRED = ("q4_k_m", "q4_0", "q4_k_s", "q5_k_m", "q8_0")
_SETTINGS = ("config.json", "tokenizer.json", "tokenizer_config.json", "chat_template.jinja")
_WEIGHTS = re.compile(r"model(-\d+-of-\d+)?\.safetensors")
_MOST_CONVERTED = 0.55  # of the weights' bytes: Q8_0 takes 8.5 bits for their 16
_SHARD = re.compile(r"-\d+-of-\d+\.gguf$")


class _Stopped(Exception):
    """Nobody waits for this work any more."""


def install(repository: str, variant: str | None, target: Path, stop: threading.Event) -> None:
    """Make `target`, which appears whole or not at all. One process does it; the others wait."""
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with _acquire(filelock.FileLock(target.with_suffix(".lock")), repository, stop):
            if not target.exists():
                _Installer(repository, target, stop).run(variant)
    except Unsupported as error:
        raise ModelError(
            f"cannot use {repository}: {error}. Name a GGUF file, or a repository of GGUF files."
        ) from None
    except GatedRepoError:
        raise ModelError(
            f"{repository} is gated: accept its terms on Hugging Face, then set HF_TOKEN"
        ) from None
    except RepositoryNotFoundError:
        raise ModelError(
            f"Hugging Face has no repository {repository}. If it is private, set HF_TOKEN."
        ) from None
    except (OSError, httpx2.HTTPError) as error:
        raise ModelError(f"could not put {repository} in {target.parent}: {error}") from None


def choose_gguf(names: Sequence[str], variant: str | None) -> str:
    """Pick the file with `variant` in its name, else the usual 4-bit one, else the only one."""
    for wanted in (variant.lower(),) if variant else (*_PREFERRED, ""):
        found = [name for name in names if wanted in name.lower()]
        if whole := [name for name in found if not _SHARD.search(name)]:
            if wanted or len(whole) == 1:
                return min(whole, key=len)
        elif found and variant:
            raise ModelError(f"{found[0]} is split: download every part, and name the first")
    raise ModelError(f"name one of these files, as in owner/name:Q4_K_M: {', '.join(names)}")


def _acquire(
    lock: filelock.BaseFileLock, repository: str, stop: threading.Event
) -> AbstractContextManager[object]:
    told = False
    while not stop.is_set():
        try:
            return lock.acquire(timeout=0.2)
        except filelock.Timeout:
            if not told:
                _say(f"Waiting for another run, which is setting up {repository}.")
                told = True
    raise _Stopped


class _Installer:
    def __init__(self, repository: str, target: Path, stop: threading.Event) -> None:
        self._repository = repository
        self._target = target
        self._stop = stop
        # A fixed name, so that the next run clears away what a killed one left.
        self._scratch = target.with_suffix(".partial")

    def run(self, variant: str | None) -> None:
        info = hf.model_info(self._repository)
        self._revision = info.sha
        names = [file.rfilename for file in info.siblings or ()]
        ggufs = [name for name in names if name.endswith(".gguf") and "mmproj" not in name]
        shutil.rmtree(self._scratch, ignore_errors=True)
        self._scratch.mkdir(exist_ok=True)
        try:
            if ggufs:
                (made,) = self._download([choose_gguf(ggufs, variant)], to_convert=False)
            elif variant:
                raise Unsupported(f"it has no GGUF file to match {variant!r}")
            else:
                made = self._convert(names)
            made.replace(self._target)
        finally:
            shutil.rmtree(self._scratch, ignore_errors=True)

    def _convert(self, names: Sequence[str]) -> Path:
        weights = sorted(filter(_WEIGHTS.fullmatch, names))
        if not weights:
            raise Unsupported("it has neither GGUF files nor model.safetensors")
        # The settings come first, so that a model we cannot convert costs no large download.
        checkpoint = Checkpoint({name: self._get(name) for name in _SETTINGS if name in names})
        files = self._download(weights, to_convert=True)
        made = self._scratch / self._target.name
        total = sum(file.stat().st_size for file in files)
        with self._progress("Converting", total) as advance:
            checkpoint.write_gguf(files, made, advance)
        _say(f"Saved {self._target} ({decimal(made.stat().st_size)}).")
        return made

    def _download(self, names: Sequence[str], *, to_convert: bool) -> list[Path]:
        """Fetch into the scratch folder. Weights in Hugging Face's cache are used in place."""
        files = [self._get(name, dry_run=True) for name in names]
        size = sum(file.file_size for file in files)
        missing = sum(file.file_size for file in files if file.will_download)
        needed = missing + int(size * _MOST_CONVERTED) if to_convert else size
        if needed > (free := shutil.disk_usage(self._scratch).free):
            raise OSError(
                f"it needs up to {decimal(needed)}, and the disk has {decimal(free)} free. "
                "Make room, or set TOT_MODEL_DIR to a folder on another disk."
            )
        state = "to download, once" if missing else "already downloaded"
        _say(f"Setting up the embedded model {self._repository}: {decimal(size)}, {state}.")
        with self._progress("Downloading", missing) if missing else nullcontext() as advance:
            bar, paths = _as_tqdm(advance), []
            for name, file in zip(names, files, strict=True):
                folder = None if to_convert and file.is_cached else self._scratch
                paths.append(Path(self._get(name, local_dir=folder, tqdm_class=bar)))
            return paths

    def _get(self, name: str, **options: Any) -> Any:
        options.setdefault("tqdm_class", _as_tqdm(None))
        return hf.hf_hub_download(self._repository, name, revision=self._revision, **options)

    @contextmanager
    def _progress(self, label: str, total: int) -> Iterator[Callable[[int], None]]:
        """Show a bar of bytes. The function that advances it raises once the work is to stop."""

        def advance(count: int) -> None:
            if self._stop.is_set():
                raise _Stopped
            bar.advance(count)

        with Bar(label, total, lambda done: f"{decimal(done)} of {decimal(total)}") as bar:
            yield advance


def _say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def _as_tqdm(advance: Callable[[int], None] | None) -> type:
    """The hub reports progress only to a tqdm class."""

    class Relay(tqdm):  # type: ignore[type-arg]
        def __init__(self, *args: Any, initial: int = 0, **options: Any) -> None:
            super().__init__(disable=True)
            self.update(initial)

        def update(self, n: float | None = 1) -> None:
            if advance:
                advance(int(n or 0))

        def update_transfer(self, *args: Any, **options: Any) -> None:
            """Without this, a Xet download opens a second bar and every byte counts twice."""

        set_transfer_postfix_str = update_transfer

    return Relay
