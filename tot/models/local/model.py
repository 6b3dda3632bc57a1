"""The embedded model, as a search sees it."""

import json
import math
import threading
import zlib
from collections.abc import Callable
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar, Unpack

import anyio
import anyio.to_thread

from tot.base.errors import ModelError, missing_extra
from tot.base.text import encodable
from tot.core.calls import Reply, Request
from tot.models.base import ALL_FEATURES, Model, ModelOptions
from tot.models.local.runtime import Loaded, import_llama, load
from tot.models.local.source import Source, read_source
from tot.models.openai import OpenAIModel
from tot.models.prices import Price, Tariff
from tot.models.samples import count_images

T = TypeVar("T")


class LocalModel(Model):
    """A model that runs on this machine, with no key and at no cost. Needs the `local` extra.

    Nothing is downloaded or loaded until a reply is missing from the cache. The weights then stay
    in memory until the process ends, shared by every `LocalModel` of the same source.

    Args:
        source: A GGUF file, or a Hugging Face repository of GGUF files or of safetensors (Llama or
            SmolLM3). `"owner/name:Q8_0"` picks one GGUF file of several. By default,
            SmolLM2-1.7B-Instruct.
        small: Whether tasks should use their presets for tiny models. By default they do below
            7 billion parameters, as far as the name or the file's size tells.
        options: The settings of every `Model`.
    """

    # llama.cpp miscounts the tokens of several choices, and a repeated prompt costs it nothing.
    max_samples = 1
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
        """Get one sample, loading the model first if need be."""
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
        return await self._server.complete(replace(request, n=1, extra=extra))

    async def aclose(self) -> None:
        """Close the connection. The weights stay loaded for the next search."""
        if self._server is not None:
            await self._server.aclose()

    def _load(self, stop: threading.Event) -> Loaded:
        import_llama()  # fail before a download of gigabytes, not after it
        return load(self._source.fetch(stop))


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

    async def _attempt(self, payload: dict[str, Any]) -> Reply:
        # A prompt made from a file name can hold half a surrogate pair, which llama.cpp refuses.
        text = encodable(json.dumps(payload, ensure_ascii=False))
        return await super()._attempt(json.loads(text))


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
