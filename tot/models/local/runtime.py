"""llama.cpp in this process, behind a loopback port with a random key."""

import atexit
import os
import secrets
import threading
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType

from tot.base.errors import ModelError

CONTEXT_TOKENS = 8192

_PROMPT_CACHE_MIB = 1024
_SILENT = -1


@dataclass(frozen=True, slots=True)
class Loaded:
    """A model's server. Calls use HTTP, because hanging up is what stops a generation."""

    server: object  # llama.cpp stops when this is collected
    url: str
    key: str = field(repr=False)


_loaded: dict[Path, Loaded] = {}
_loading = threading.Lock()


def import_llama() -> ModuleType:
    """Import the binding, or say what the machine lacks."""
    try:
        import xllamacpp
    except ModuleNotFoundError:
        raise
    except ImportError as error:
        advice = (
            " Install the OpenMP runtime: `apt install libgomp1` on Debian and Ubuntu,"
            " `dnf install libgomp` on Fedora."
        )
        raise ModelError(
            f"llama.cpp does not load on this machine: {error}."
            + (advice if "libgomp" in str(error) else "")
        ) from None
    module: ModuleType = xllamacpp
    return module


def load(path: Path) -> Loaded:
    """Load a GGUF file, unless this process has. This blocks."""
    with _loading:
        if path not in _loaded:
            _loaded[path] = _load(path)
        return _loaded[path]


def _load(path: Path) -> Loaded:
    llama = import_llama()
    key = secrets.token_urlsafe(32)
    params = llama.CommonParams()
    params.model.path = str(path)
    params.hostnames, params.port, params.api_keys = ["127.0.0.1"], 0, [key]
    params.ui = params.endpoint_slots = params.warmup = False
    params.verbosity = _SILENT
    # One slot: each further one would read every shared prefix again, which costs a CPU more
    # than batching saves it.
    params.n_parallel = 1
    params.n_ctx = CONTEXT_TOKENS
    params.n_batch = params.n_ubatch = 128  # a cancellation is noticed between batches
    params.cache_ram_mib = _PROMPT_CACHE_MIB
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = _threads()
    try:
        server = llama.Server(params)
    except RuntimeError:
        raise ModelError(
            f"llama.cpp could not load {path}. The file may be cut short or damaged, of an "
            "architecture that this xllamacpp does not know, or too large for the memory."
        ) from None
    return Loaded(server, server.listening_address, key)


def _threads() -> int:
    """Count the cores that we may use. With more threads than cores, all of them wait."""
    if chosen := os.environ.get("TOT_THREADS"):
        if not chosen.isdecimal() or not int(chosen):
            raise ModelError(f"TOT_THREADS must be a whole number, 1 or more, not {chosen!r}")
        return int(chosen)
    from joblib import cpu_count  # it heeds affinity and a container's quota

    return int(cpu_count(only_physical_cores=True))


@atexit.register
def _unload() -> None:
    """Stop llama.cpp's threads before the libraries under them are torn down."""
    with _loading:
        _loaded.clear()
