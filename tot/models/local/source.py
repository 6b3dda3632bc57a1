"""Where weights come from. A source names its weights without downloading or loading them."""

import hashlib
import os
import re
import threading
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TypeAlias

import platformdirs

from tot.base.errors import InputError
from tot.models.base import is_small

DEFAULT_REPOSITORY = "ibm-granite/granite-3.3-2b-instruct"

CONVERSION_VERSION = 1
"""Part of file names and cache keys. Raise it when a repository would give other weights."""

_REPOSITORY = re.compile(r"(?:https://huggingface\.co/)?(\w[\w.-]*/\w[\w.-]*)/?(?::([\w.-]+))?")
_SMALL_BYTES = 3.5e9  # a little under 7 billion parameters at 4 bits
_SAMPLES, _SAMPLE_BYTES = 64, 4096


def model_dir() -> Path:
    """Return `TOT_MODEL_DIR`, else a folder in the user's cache, apart from the replies."""
    folder = os.environ.get("TOT_MODEL_DIR") or platformdirs.user_cache_path("tot") / "models"
    return Path(folder).expanduser().absolute()


class GGUFFile:
    """The user's own file."""

    def __init__(self, path: Path) -> None:
        self.path = path.resolve()
        self.name = path.stem
        try:
            size = self.path.stat().st_size
            with self.path.open("rb") as file:
                if file.read(4) != b"GGUF":
                    raise InputError(f"{path} is not a GGUF file: it does not start with 'GGUF'")
                # Hashing gigabytes takes seconds. Pieces from all over tell fine-tunes apart.
                digest = hashlib.sha256(str(size).encode())
                for piece in range(_SAMPLES):
                    file.seek(size * piece // _SAMPLES)
                    digest.update(file.read(_SAMPLE_BYTES))
        except OSError as error:
            raise InputError(f"cannot read the GGUF file {path}: {error.strerror}") from None
        self.identity = digest.hexdigest()
        self.small = is_small(self.name, if_unknown=size < _SMALL_BYTES)

    def fetch(self, stop: threading.Event) -> Path:
        """Return the file."""
        return self.path


@dataclass(frozen=True, slots=True)
class Repository:
    """A Hugging Face repository, with a part of a file's name if it has several GGUF files."""

    id: str
    variant: str | None = None

    @property
    def name(self) -> str:
        """The model's name for people."""
        return self.id.partition("/")[2] + (f":{self.variant}" if self.variant else "")

    @property
    def identity(self) -> str:
        """What stands for the weights in cache keys and file names."""
        parts = [*self.id.split("/"), self.variant, f"v{CONVERSION_VERSION}"]
        return "--".join(filter(None, parts))

    @property
    def small(self) -> bool:
        """Whether the model is small; one whose name does not tell is taken to be."""
        return is_small(self.name, if_unknown=True)

    def fetch(self, stop: threading.Event) -> Path:
        """Return the GGUF file, making it on the first run. Setting `stop` abandons that."""
        path = model_dir() / f"{self.identity}.gguf"
        if not path.exists():
            from tot.models.local.hub import install

            install(self.id, self.variant, path, stop)
        return path


Source: TypeAlias = GGUFFile | Repository


def read_source(source: str | PathLike[str] | None) -> Source:
    """Tell a file from a repository."""
    if source is None:
        return Repository(DEFAULT_REPOSITORY)
    path = Path(source).expanduser()
    match = _REPOSITORY.fullmatch(source) if isinstance(source, str) else None
    if path.is_file() or (path.suffix.lower() == ".gguf" and not (match and match[2])):
        return GGUFFile(path)
    if match is None:
        raise InputError(
            f"{str(source)!r} is neither a GGUF file nor a Hugging Face repository (owner/name)"
        )
    return Repository(match[1], match[2])
