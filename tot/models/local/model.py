"""The embedded model: llama.cpp in this process, behind a loopback port with a random key."""

import atexit
import json
import math
import os
import secrets
import threading
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar, Unpack

import anyio
import anyio.to_thread

from tot.base.errors import ModelError, missing_extra
from tot.base.text import encodable
from tot.core.calls import Reply, Request
from tot.models.base import ALL_FEATURES, Model, ModelOptions
from tot.models.local.source import Source, read_source
from tot.models.openai import OpenAIModel
from tot.models.prices import Price, Tariff
from tot.models.samples import count_images, most_prompt_tokens

T = TypeVar("T")

_CONTEXT_TOKENS = 8192
_BATCH = 8
_PROMPT_CACHE_MIB = 1024
_SILENT = -1
_INSTALL_OPENMP = " Install OpenMP: `apt install libgomp1`, or on Fedora `dnf install libgomp`."


@dataclass(frozen=True, slots=True)
class Loaded:
    """A model's server. Calls use HTTP, because hanging up is what stops a generation."""

    server: object  # llama.cpp stops when this is collected
    url: str
    key: str = field(repr=False)


_loaded: dict[Path, Loaded] = {}
_loading = threading.Lock()


class LocalModel(Model):
    """A model that runs on this machine, with no key and at no cost. Needs the `local` extra.

    Nothing is downloaded or loaded until a reply is missing from the cache. The weights then stay
    in memory until the process ends, shared by every `LocalModel` of the same source.

    Args:
        source: A GGUF file, or a Hugging Face repository of GGUF files or of safetensors (Llama,
            Granite or SmolLM3). `"owner/name:Q8_0"` picks one GGUF file of several. By default,
            Granite-3.3-2B-Instruct.
        small: Whether tasks should use their presets for tiny models. By default they do below
            7 billion parameters, as far as the name or the file's size tells.
        options: The settings of every `Model`.
    """

    max_samples = _BATCH
    supports = ALL_FEATURES

    def __init__(
        self,
        source: str | PathLike[str] | None = None,
        *,
        small: bool | None = None,
        **options: Unpack[ModelOptions],
    ) -> None:
        self._source: Source = read_source(source)
        options.setdefault("concurrency", 1)  # calls that wait here are free to cancel
        super().__init__(self._source.name, **options)
        self.small = self._source.small if small is None else small
        self._server: _InProcess | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_server": None}

    def identity(self) -> dict[str, Any]:
        """Return what names the weights, wherever they are kept."""
        return {"endpoint": "embedded", "model": self._source.identity}

    def tariff(self) -> Tariff:
        """Return the user's price, else a price of nothing."""
        return self.price or Price(0, 0)

    async def download(self) -> Path:
        """Download and convert the model now, if that is still to do, and return its GGUF file."""
        return await _in_thread(self._source.fetch)

    async def complete(self, request: Request) -> Reply:
        """Get as many samples as fit in one batch, loading the model first if need be."""
        if count_images(request):
            raise ModelError(
                f"{self.name} is the embedded model, which reads no pictures", kind="request"
            )
        if self._server is None:
            loaded = await _in_thread(self._load)
            self._server = self._server or _InProcess(self.name, loaded)
        if request.json_schema is not None and (request.grammar or request.tools):
            request = replace(request, json_schema=None)  # llama.cpp takes only one of them
        extra = {"cache_prompt": True, "seed": sampling_seed(request), **(request.extra or {})}
        fit = (_CONTEXT_TOKENS - most_prompt_tokens(request)) // request.max_tokens
        n = max(1, min(request.n, _BATCH, fit))
        return await self._server.complete(replace(request, n=n, extra=extra))

    async def aclose(self) -> None:
        """Close the connection. The weights stay loaded for the next search."""
        if self._server is not None:
            await self._server.aclose()

    def _load(self, stop: threading.Event) -> Loaded:
        llama = _import_llama()  # fail before a download of gigabytes, not after it
        path = self._source.fetch(stop)
        with _loading:
            if path not in _loaded:
                _loaded[path] = _start(llama, path)
            return _loaded[path]


class _InProcess(OpenAIModel):
    """The llama.cpp server in this process."""

    def __init__(self, name: str, loaded: Loaded) -> None:
        super().__init__(
            name,
            base_url=f"{loaded.url}/v1",
            api_key=loaded.key,
            timeout=math.inf,
            retries=0,
            quirks={"dialect": "llama.cpp", "prefill": "automatic"},
        )
        self._endpoint.allows_proxy = False  # prompts must not leave the machine

    async def _post(self, route: str, body: dict[str, Any]) -> dict[str, Any]:
        # A prompt made from a file name can hold half a surrogate pair, which llama.cpp refuses.
        text = encodable(json.dumps(body, ensure_ascii=False))
        return await super()._post(route, json.loads(text))


async def _in_thread(work: Callable[[threading.Event], T]) -> T:
    """Run slow work off the loop. Cancellation returns at once, and tells the work to stop."""
    stop = threading.Event()
    try:
        return await anyio.to_thread.run_sync(work, stop, abandon_on_cancel=True)
    except ModuleNotFoundError as error:
        raise ModelError(missing_extra("local", "The embedded model")) from error
    finally:
        stop.set()


def sampling_seed(request: Request) -> int:
    """Return a seed that differs between states, so that their samples are independent."""
    state = request.prompt
    if request.conversation or request.prefill:
        state = json.dumps([request.messages, request.prefill], sort_keys=True)
    return zlib.crc32(ascii((request.seed, request.index, state)).encode()) >> 1


def _import_llama() -> Any:
    """Import the binding, or say what the machine lacks."""
    try:
        import xllamacpp
    except ModuleNotFoundError:
        raise
    except ImportError as error:
        advice = _INSTALL_OPENMP if "libgomp" in str(error) else ""
        raise ModelError(f"llama.cpp does not load on this machine: {error}.{advice}") from None
    return xllamacpp


def _start(llama: Any, path: Path) -> Loaded:
    key = secrets.token_urlsafe(32)
    params = llama.CommonParams()
    params.model.path = str(path)
    params.hostnames, params.port, params.api_keys = ["127.0.0.1"], 0, [key]
    params.ui = params.endpoint_slots = params.warmup = False
    params.verbosity = _SILENT
    # The slots are for one call's samples, which share their prompt. Calls at once would each read
    # a shared prefix again, and that costs a CPU more than batching saves it.
    params.n_parallel, params.kv_unified = _BATCH, True
    params.n_ctx = _CONTEXT_TOKENS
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
