"""The embedded model, as a search sees it."""

from __future__ import annotations

import json
import threading
import zlib
from collections.abc import Callable
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, Unpack

import anyio
import anyio.to_thread

from tot.base.errors import ModelError, missing_extra
from tot.core.calls import Reply, Request
from tot.core.usage import Usage
from tot.models import text_tools
from tot.models.base import ALL_FEATURES, Model, ModelOptions
from tot.models.local.runtime import CONTEXT_TOKENS, connect, import_llama
from tot.models.local.source import Source, read_source
from tot.models.openai.choices import fit_to_request, read_choice
from tot.models.prices import Price, Tariff
from tot.models.samples import count_images

if TYPE_CHECKING:
    import httpx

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
        self._http: dict[int, httpx.AsyncClient] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_http": {}}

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
        notes = []
        if request.tools and (request.grammar or request.json_schema):
            request = replace(request, grammar=None, json_schema=None)
            notes.append(f"{self.name} takes no grammar or schema beside tools, so it is left out.")
        as_text = text_tools.involves_tools(request) and not await self._template_has_tools()
        sent = text_tools.write_tools(request) if as_text else request
        data = await self._call("POST", "/v1/chat/completions", _body(sent))
        completion = fit_to_request(read_choice(data["choices"][0], str), sent, may_repeat=True)
        if as_text and request.tools:
            completion = text_tools.read_calls(completion, request)
        usage = Usage(
            prompt_tokens=data["usage"]["prompt_tokens"],
            cached_tokens=data["timings"]["cache_n"],
            completion_tokens=data["usage"]["completion_tokens"],
        )
        return Reply([completion], usage=usage, notes=notes)

    async def aclose(self) -> None:
        """Close the connection. The weights stay loaded for the next search."""
        if http := self._http.pop(threading.get_ident(), None):
            await http.aclose()

    async def _template_has_tools(self) -> bool:
        """Tell whether the chat template shows both tools and earlier calls to the model."""
        abilities = (await self._call("GET", "/props"))["chat_template_caps"]
        return bool(abilities["supports_tools"] and abilities["supports_tool_calls"])

    async def _call(self, method: str, path: str, body: object = None) -> Any:
        loop = threading.get_ident()
        if loop not in self._http:
            self._http.setdefault(loop, await _in_thread(self._connect))
        import httpx

        # A prompt made from a file name can hold half a surrogate pair, which UTF-8 cannot.
        content = json.dumps(body, ensure_ascii=False).encode(errors="replace") if body else None
        try:
            response = await self._http[loop].request(method, path, content=content)
        except httpx.TransportError as error:
            raise ModelError(f"{self.name} stopped answering: {error!r}") from None
        if response.is_error:
            raise self._refusal(response.json()["error"])
        return response.json()

    def _connect(self, stop: threading.Event) -> httpx.AsyncClient:
        import_llama()  # fail before a download of gigabytes, not after it
        return connect(self._source.fetch(stop))

    def _refusal(self, error: dict[str, Any]) -> ModelError:
        reason = error["message"]
        if error.get("type") == "exceed_context_size_error":
            reason = (
                f"the prompt is too long: it has {error.get('n_prompt_tokens', 0):,} tokens, "
                f"and the context holds {error.get('n_ctx', CONTEXT_TOKENS):,}"
            )
        return ModelError(f"{self.name}: {reason}", kind="request")


async def _in_thread(work: Callable[[threading.Event], T]) -> T:
    """Run slow work off the loop. Cancellation returns at once, and tells the work to stop."""
    stop = threading.Event()
    try:
        return await anyio.to_thread.run_sync(work, stop, abandon_on_cancel=True)
    except ModuleNotFoundError as error:
        raise ModelError(missing_extra("local", "The embedded model")) from error
    finally:
        stop.set()


def _body(request: Request) -> dict[str, Any]:
    body: dict[str, Any] = {
        "messages": request.messages,
        "max_tokens": request.max_tokens,
        "stop": list(request.stop),
        "cache_prompt": True,
        "seed": sampling_seed(request),
    }
    if request.prefill:
        body["messages"].append({"role": "assistant", "content": request.prefill})
        body["echo"] = True  # some versions always repeat a prefill, so make all do
    if request.logprobs is not None:
        body.update(logprobs=True, top_logprobs=max(request.logprobs, 1))  # 0 would give none
    if request.tools:
        body["tools"] = list(request.tools)
    for setting in ("temperature", "top_p"):
        if (value := getattr(request, setting)) is not None:
            body[setting] = value
    if request.grammar is not None:
        body["grammar"] = request.grammar
    elif request.json_schema is not None:
        body["json_schema"] = dict(request.json_schema)
    return body | dict(request.extra or {})


def sampling_seed(request: Request) -> int:
    """Return a seed that differs between states, so that their samples are independent."""
    state = request.prompt
    if request.conversation or request.prefill:
        state = json.dumps([request.messages, request.prefill], sort_keys=True)
    return zlib.crc32(ascii((request.seed, request.index, state)).encode()) >> 1
