"""A LangChain chat model as a `Model`."""

import asyncio
import re
from collections.abc import Iterable, Mapping
from copy import deepcopy
from dataclasses import replace
from typing import Any, Unpack

from langchain_core.globals import get_llm_cache
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.runnables import Runnable, RunnableBinding
from pydantic_core import to_jsonable_python

from tot.base.errors import ModelError
from tot.base.threads import current_loop
from tot.core.calls import Completion, Reply, Request, with_tool_calls
from tot.core.usage import Usage
from tot.models.adapters.adapter import ANTHROPIC, Adapter, Provider, sample_seed
from tot.models.base import ModelOptions
from tot.models.identity import deciding_settings
from tot.models.openai.model import schema_format
from tot.models.openai.replies import read_cost, read_logprobs
from tot.models.prices import named_tier
from tot.models.sending.failures import Cause, Failure
from tot.models.sending.fitting import merge_extra

# LangChain has no common names for these, so each is looked for among a model's fields.
_NAME_FIELDS = ("model_name", "model", "model_id", "deployment_name")
_LIMIT_FIELDS = ("max_tokens", "max_output_tokens", "num_predict", "max_new_tokens")
_URL_FIELD = re.compile(r"(api_base|api_url|base_url|endpoint|endpoint_url)$")
_FINISH_KEYS = ("normalized_finish_reason", "finish_reason", "stop_reason", "done_reason")

_OWN_TURN = "langchain"  # the key under which a reply keeps its signed parts


class LangChainModel(Adapter):
    """Sends requests with `ainvoke`. The user's object is never changed."""

    def __init__(self, model: Runnable[Any, Any], **options: Unpack[ModelOptions]) -> None:
        self.model = model  # kept alive, since `as_model` knows it by its id
        bound = model.bound if isinstance(model, RunnableBinding) else model
        if not isinstance(bound, BaseChatModel):
            raise TypeError(
                f"expected a LangChain chat model, not {type(model).__name__}. "
                "Pass the model itself, without a prompt, parser, retries or fallbacks."
            )
        self._chat = chat = bound
        self._bound = model.kwargs if isinstance(model, RunnableBinding) else {}
        self._config = model.config if isinstance(model, RunnableBinding) else None
        self._fields = fields = type(chat).model_fields
        packages = {kind.__module__.partition(".")[0] for kind in type(chat).__mro__}
        self._is_anthropic = "langchain_anthropic" in packages
        self._is_openai = "langchain_openai" in packages
        self._by_loop: dict[object, tuple[BaseChatModel, Any]] = {}
        client = getattr(chat, "root_async_client", None)  # it knows the environment's URL
        url = getattr(client, "base_url", None) or self._first(filter(_URL_FIELD.search, fields))
        key = self._first(name for name in fields if name.endswith("api_key"))
        self.provider = Provider(url, key, retries="max_retries" in fields)
        name = self._bound.get("model") or self._first(_NAME_FIELDS) or type(chat).__name__
        usual = ANTHROPIC if self._is_anthropic else {} if self._is_openai else {"json": "none"}
        offered = {
            "tools": type(chat).bind_tools is not BaseChatModel.bind_tools,
            "prefill": self._is_anthropic,
            # LangChain drops those of OpenAI's Responses API.
            "logprobs": "top_logprobs" in fields and not self._own("use_responses_api"),
            "top_p": "top_p" in fields,
            "extra": "extra_body" in fields or self._is_anthropic,
        }
        super().__init__(name, usual, offered, options)

    def identity(self) -> dict[str, Any]:
        """Return the class, the endpoint, and every setting that differs from its default."""
        chat, kind = self._chat, type(self._chat)
        settings = {
            name: getattr(chat, name)
            for name, field in self._fields.items()
            if name not in BaseChatModel.model_fields
            and name not in _LIMIT_FIELDS
            and not _URL_FIELD.search(name)
            and (name in _NAME_FIELDS or getattr(chat, name) != field.default)
        }
        if not kind.__module__.startswith("langchain_"):
            settings |= chat.asdict()  # where a user's own class says what identifies it
        return {
            "library": "langchain",
            "provider": kind.__qualname__,
            "endpoint": self.provider.identity,
            "settings": deciding_settings(settings | dict(self._bound)),
        }

    async def send(self, request: Request, turns: list[dict[str, Any]]) -> Reply:
        """Invoke the model with the request's settings."""
        if not isinstance(loop := current_loop(), asyncio.AbstractEventLoop):
            raise ModelError("a LangChain model needs asyncio")
        if loop not in self._by_loop:
            self._by_loop[loop] = self._copy_for_loop()
        chat, settings = self._by_loop[loop][0], self._settings(request)
        # Many models ignore arguments, so settings go into a copy's fields. ChatAnthropic reads
        # them, and each copy of it would open new connections.
        as_fields = () if self._is_anthropic else self._fields
        changed = {k: v for k, v in settings.items() if k in as_fields and getattr(chat, k) != v}
        chat = chat.model_copy(update=changed) if changed else chat
        arguments = {k: v for k, v in self._bound.items() if k not in settings}
        arguments |= {k: v for k, v in settings.items() if k not in as_fields}
        if request.stop:
            arguments["stop"] = list(request.stop)
        runnable: Runnable[Any, AIMessage] = chat
        if request.tools:
            runnable = chat.bind_tools(list(map(dict, request.tools)))
            arguments.pop("tools", None)
        message = await runnable.ainvoke(list(map(_turn, turns)), self._config, **arguments)
        notes = [
            f"{self.name} has no setting for {setting}, so calls go without it."
            for setting, names in (("max_tokens", _LIMIT_FIELDS), ("temperature", ["temperature"]))
            if getattr(request, setting) is not None and self._fields.keys().isdisjoint(names)
        ]
        cost = read_cost({"usage": message.response_metadata.get("token_usage")})
        return Reply([_completion(request, message)], usage=_usage(message), cost=cost, notes=notes)

    async def aclose(self) -> None:
        """Close the connections that were opened here for this event loop."""
        _, client = self._by_loop.pop(current_loop(), (None, None))
        if client is not None:
            await client.close()

    def _copy_for_loop(self) -> tuple[BaseChatModel, Any]:
        """Return the model for this event loop, and any client that was made for it."""
        chat, client = self._chat, None
        update: dict[str, Any] = {}
        if chat.cache is not None or get_llm_cache() is not None:
            update["cache"] = False  # it would give every sample of a prompt the same reply
        shared = self._own("root_async_client") if self._is_openai else None
        if shared and not (self._own("http_async_client") or self._own("openai_proxy")):
            from openai import DefaultAsyncHttpxClient

            # Its own connections would fail once the loop that opened them has closed.
            client = shared.with_options(http_client=DefaultAsyncHttpxClient())
            update |= {"root_async_client": client, "async_client": client.chat.completions}
        return (chat.model_copy(update=update) if update or self._is_anthropic else chat), client

    def _settings(self, request: Request) -> dict[str, Any]:
        """Return what a request changes: the model's fields, and arguments for the call."""
        seed = self._own("seed")
        wanted: dict[str, Any] = dict.fromkeys(_LIMIT_FIELDS, request.max_tokens) | {
            "temperature": request.temperature,
            "top_p": request.top_p,
            "n": 1 if self._own("n") else None,
            "seed": None if seed is None else sample_seed(seed, request),
        }
        if request.logprobs is not None:
            wanted |= {"logprobs": True, "top_logprobs": request.logprobs}
        settings = {k: v for k, v in wanted.items() if v is not None and k in self._fields}
        body = dict(request.extra or {})
        if request.json_schema is not None:
            form = {"response_format": schema_format(request)}
            # As an argument, it would make OpenAI's client throw away a truncated reply.
            takes_argument = self._is_anthropic or self._own("use_responses_api")
            (settings if takes_argument else body).update(form)
        if body:
            settings["extra_body"] = merge_extra(self._own("extra_body") or {}, body)
        return settings

    def _own(self, name: str) -> Any:
        return self._bound.get(name, getattr(self._chat, name, None))

    def _first(self, fields: Iterable[str]) -> Any:
        return next(filter(None, (getattr(self._chat, name, None) for name in fields)), None)


def _turn(turn: dict[str, Any]) -> dict[str, Any]:
    """LangChain reads OpenAI's messages, if each has a content."""
    own = turn.pop(_OWN_TURN, {})
    return {"content": "", **turn, **deepcopy(own)}


def _completion(request: Request, message: AIMessage) -> Completion:
    metadata = message.response_metadata
    finish = str(next(filter(None, map(metadata.get, _FINISH_KEYS)), "")).lower()
    if finish in ("content_filter", "refusal", "safety"):
        raise Failure(Cause.FILTERED, message.additional_kwargs.get("refusal") or finish)
    blocks = message.content_blocks
    thoughts = [block.get("reasoning", "") for block in blocks if block["type"] == "reasoning"]
    completion = Completion(
        str(message.text),
        reasoning="\n\n".join(filter(None, thoughts)),
        truncated=finish in ("length", "max_tokens"),
        logprobs=None if request.logprobs is None else read_logprobs(metadata.get("logprobs")),
    )
    calls: list[Mapping[str, Any]] = [*message.tool_calls, *message.invalid_tool_calls]
    completion = with_tool_calls(completion, [(c["id"], c["name"], c["args"]) for c in calls])
    # A provider wants signed reasoning back with the results of the calls that it led to.
    signed = {k: v for k, v in message.additional_kwargs.items() if "signature" in k}
    if completion.tool_calls and (thoughts or signed):
        origin = {k: metadata[k] for k in ("model_provider", "output_version") if k in metadata}
        turn = {
            "content": message.content,
            "additional_kwargs": signed,
            "response_metadata": origin,
        }
        completion = replace(completion, provider_fields={_OWN_TURN: to_jsonable_python(turn)})
    return completion


def _usage(message: AIMessage) -> Usage | None:
    counts: Mapping[str, Any] = message.usage_metadata or {}
    if not counts.get("input_tokens"):
        return None

    def detail(side: str, name: str) -> int:  # a service tier's name may come before `name`
        details = counts.get(f"{side}_token_details") or {}
        return sum(count or 0 for key, count in details.items() if key.endswith(name))

    return Usage(
        prompt_tokens=counts["input_tokens"],
        completion_tokens=max(
            counts["output_tokens"], counts["total_tokens"] - counts["input_tokens"]
        ),
        cached_tokens=detail("input", "cache_read"),
        cache_write_tokens=detail("input", "cache_creation") or detail("input", "_input_tokens"),
        reasoning_tokens=detail("output", "reasoning"),
        service_tier=named_tier(message.response_metadata.get("service_tier")),
    )
