"""The model: its settings, and what it finds out about its server."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from difflib import get_close_matches
from typing import TYPE_CHECKING, Any, Unpack
from urllib.parse import quote

from pydantic import PositiveFloat

from tot.base.checks import Whole, check
from tot.base.errors import InputError, ModelError
from tot.base.threads import Slots, current_loop
from tot.core.calls import Reply, Request
from tot.models.base import ALL_FEATURES, Model, ModelOptions, is_small
from tot.models.openai import replies
from tot.models.openai.connection import Connection
from tot.models.openai.endpoint import Endpoint
from tot.models.prices import PublishedTariff, Tariff, cost_now, named_tier, published_tariff
from tot.models.requests import RewardRequest, check_extra
from tot.models.sending.failures import Cause, Failure
from tot.models.sending.fitting import merge_extra
from tot.models.sending.model import AdaptiveModel
from tot.models.sending.quirks import Dialect, Quirks, check_quirks, describe
from tot.models.sending.retries import RateLimit, Sender, before_sending
from tot.models.text_tools import involves_tools

if TYPE_CHECKING:
    from openai import AsyncOpenAI

_CUT = "Ollama read only part of it. Raise OLLAMA_CONTEXT_LENGTH"
_SECONDS_TO_ASK = 10.0
# What a dialect changes in the defaults of `Quirks`.
_USUAL_QUIRKS: Mapping[Dialect | None, Mapping[str, Any]] = {
    "openai": {"token_field": "max_completion_tokens"},
    "deepseek": {"prefill": "prefix", "calls_need": "reasoning"},
    "gemini": {"calls_need": "signature"},
    "llama.cpp": {"prefill": "continue_final_message", "grammar": True},
    "vllm": {"prefill": "continue_final_message"},
    "sglang": {"prefill": "continue_final_message"},
}

Body = dict[str, Any]


class OpenAIModel(AdaptiveModel):
    """A model behind an OpenAI-compatible server. It adapts to what the server rejects.

    Args:
        name: The server's name for the model; on Azure, the deployment's.
        base_url: By default `OPENAI_BASE_URL`, else OpenAI's.
        api_key: By default `OPENAI_API_KEY`, unless `OPENAI_BASE_URL` names another server;
            on Azure, `AZURE_OPENAI_API_KEY` first. `""` for none.
        timeout: The seconds that one attempt may take, from start to end.
        retries: How many more attempts a call gets after a failure that may pass.
        requests_per_minute: A limit over all searches on this model.
        tokens_per_minute: Likewise.
        extra: More fields for every request, such as `{"reasoning_effort": "low"}`.
        headers: More HTTP headers for every request.
        quirks: What the server accepts, such as `{"max_samples": 1}`, instead of finding out.
        small: Whether tasks should use their presets for small models. By default they do if the
            name tells of fewer than 7 billion parameters.
        client: Your own `AsyncOpenAI` or `AsyncAzureOpenAI`, in place of `base_url` and `api_key`.
            Its retries are not used, and it is left open.
        **options: The settings of every `Model`.
    """

    supports = ALL_FEATURES | {"reward"}

    def __init__(
        self,
        name: str,
        *,
        base_url: str | None = None,
        api_key: str | None = None,
        timeout: float = 300.0,
        retries: int = 5,
        requests_per_minute: float | None = None,
        tokens_per_minute: float | None = None,
        extra: Mapping[str, Any] | None = None,
        headers: Mapping[str, str] | None = None,
        quirks: Mapping[str, Any] | None = None,
        small: bool | None = None,
        client: AsyncOpenAI | None = None,
        **options: Unpack[ModelOptions],
    ) -> None:
        if not isinstance(name, str) or not name.strip():
            raise InputError("a model needs a name; find_model() picks a default one")
        timeout = check("timeout", timeout, PositiveFloat | None) or math.inf
        limit = RateLimit(
            check("requests_per_minute", requests_per_minute, PositiveFloat | None),
            check("tokens_per_minute", tokens_per_minute, PositiveFloat | None),
        )
        if client is None:
            self._endpoint = Endpoint(base_url, api_key, headers)
        elif base_url is None and api_key is None:
            self._endpoint = Endpoint.of_client(client, name, headers)
        else:
            raise InputError("a client has its own base_url and api_key; leave those out")
        super().__init__(
            name,
            Sender(check("retries", retries, Whole), limit),
            usual={},
            chosen=check_quirks(quirks or {}),
            extra=check_extra(extra or {}),
            **options,
        )
        self.small = is_small(name) if small is None else check("small", small, bool)
        self._timeout = timeout
        self._client = client
        self._connections: dict[object, Connection] = {}
        self._published: PublishedTariff | None = None
        self._asking = Slots(1)
        self._answers: dict[str, dict[str, Any]] = {}
        self._recognise(self._quirks.dialect or self._endpoint.service)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_connections": {}}

    @property
    def base_url(self) -> str:
        """The server's address, without any credentials."""
        return str(self._endpoint)

    def identity(self) -> dict[str, Any]:
        """Return the endpoint, the name and the extra fields; never a quirk."""
        extra = {"extra": self._extra} if self._extra else {}
        return {"endpoint": self._endpoint.identity, "model": self.name, **extra}

    def tariff(self) -> Tariff | None:
        """Return the user's price, else the published one."""
        if self.price is not None:
            return self.price
        tier = named_tier(self._extra.get("service_tier"))
        self._published = published_tariff(self.name, self.base_url, tier)
        return self._published

    async def complete(self, request: Request) -> Reply:
        """Send one chat completion request, in another form if the server rejects the first."""
        if self._endpoint.is_openai and self._endpoint.key_setting is None:
            raise self._explain(Failure(Cause.KEY, "none is set"))
        with before_sending():
            await self._connection.open()
            if request.prefill or request.grammar or involves_tools(request):
                await self._ask_server(about_tools=involves_tools(request))
        if isinstance(request, RewardRequest):
            return await self._ask_for_rewards(request)
        reply = await super().complete(request)
        if self._quirks.dialect == "ollama" and replies.was_cut(request, reply.usage):
            failure = Failure(Cause.TOO_LONG, _CUT)
            failure.usage = reply.usage and replace(reply.usage, cost=reply.cost)
            raise self._explain(failure)
        notes = []
        if "tools" in self._usual.keys() - self._chosen.keys() and involves_tools(request):
            notes.append(f"{self.name} {describe('tools', 'text')}.")
        cost = cost_now(self._published, reply.usage) if reply.cost is None else reply.cost
        return replace(reply, cost=cost, notes=(*reply.notes, *notes))

    async def served_version(self) -> dict[str, Any] | None:
        """Return what the server lists of the weights. A known hosted service lists nothing."""
        if self._endpoint.service:
            return None
        self._answers = {}
        listing = await self._get_once("models")
        dialect = replies.dialect_of_listing(listing)
        self._recognise(self._quirks.dialect or dialect)
        tags = await self._get_once("../api/tags") if dialect == "ollama" else {}
        return replies.listed_version(self.name, listing, tags)

    async def require_listed(self, beside: Model) -> None:
        """Refuse a name that the server does not list, if it does list `beside`'s.

        Many servers list only some of their models, or none, so that is all that can be told.
        """
        if self.offline or not isinstance(beside, OpenAIModel) or beside.base_url != self.base_url:
            return
        names = replies.listed_models(await self._get_once("models"))
        # An alias leaves out a date or a tag, and a router's name may add a variant.
        stem = self.name.partition(":")[0]
        is_known = any(re.fullmatch(rf"{re.escape(stem)}(:.*|-[\d-]{{4,}})?", n) for n in names)
        if beside.name in names and not is_known:
            near = self._endpoint.redact(", ".join(get_close_matches(self.name, names, cutoff=0)))
            raise InputError(f"{self.base_url} has no model {self.name!r:.60}; it has {near:.200}")

    async def aclose(self) -> None:
        """Close this event loop's connections."""
        if connection := self._connections.pop(current_loop(), None):
            await connection.aclose()

    @property
    def _connection(self) -> Connection:
        if (loop := current_loop()) not in self._connections:
            self._connections[loop] = Connection(self._endpoint, self._client)
        return self._connections[loop]

    async def _attempt(self, request: Request, quirks: Quirks) -> Reply:
        own, extra = _build_body(self.name, request, quirks), dict(request.extra or {})
        data = await self._post("chat/completions", own | extra)
        reply = replies.read_reply(data, self._endpoint.redact_reply, extra.get("service_tier"))
        served = len(data["choices"])
        if self._most_served <= served < request.n:  # it ignores n, or lowers it
            self.open_clients.learn({"max_samples": served})
        self._most_served = max(self._most_served, served)
        if self._quirks.dialect is None:
            self._recognise(replies.dialect_of_reply(data))
        notes = [
            f"{self.name} is sent the {field} in extra, in place of the request's own."
            for field in sorted(own.keys() & extra.keys())
            if own[field] != extra[field]
        ]
        return replace(reply, notes=(*notes, *reply.notes)) if notes else reply

    async def _post(self, route: str, body: Body) -> Body:
        return await self._connection.request(route, body, self._timeout)

    def _explain(self, failure: Failure) -> ModelError:
        return self._endpoint.explain(failure, self.name)

    async def _ask_for_rewards(self, request: RewardRequest) -> Reply:
        """Use the routes that vLLM has for reward models."""
        route = "../pooling" if request.reward == "steps" else "../classify"
        body: Body = {"model": self.name, "messages": request.messages}
        if request.reward == "steps":
            body["task"] = "token_classify"
        body |= merge_extra(self._extra, request.extra or {})

        async def attempt() -> Reply:
            return replies.read_rewards(request, await self._post(route, body))

        try:
            return await self._send(attempt, request)
        except Failure as failure:
            raise self._explain(failure) from None

    async def _ask_server(self, *, about_tools: bool) -> None:
        """Find out what the server is. The cache does not keep that: tomorrow it may be another."""
        if self._quirks.dialect is None:
            self._recognise(replies.dialect_of_listing(await self._get_once("models")))
        if about_tools and self._quirks.dialect == "llama.cpp":
            props = await self._get_once(f"../props?model={quote(self.name)}")
            if not replies.template_has_tools(props):
                self._usual["tools"] = "text"
                self._update_quirks()

    async def _get(self, route: str) -> dict[str, Any]:
        await self._connection.open()
        return await self._connection.request(route, None, min(self._timeout, _SECONDS_TO_ASK))

    async def _get_once(self, route: str) -> dict[str, Any]:
        """Return the JSON object at a route, or an empty one if the server does not give it."""
        async with self._asking:
            if (answer := self._answers.get(route)) is None:
                answer = {}
                with suppress(Failure):
                    answer = await self._get(route)
                self._answers[route] = answer
            return answer

    def _recognise(self, dialect: Dialect | None) -> None:
        if dialect:
            self._usual |= {"dialect": dialect, **_USUAL_QUIRKS.get(dialect, {})}
            self._update_quirks()


def _build_body(name: str, request: Request, quirks: Quirks) -> Body:
    """Return the body for a request that fits the quirks, without its `extra` fields."""
    optional = {
        "n": request.n if request.n > 1 else None,
        "temperature": request.temperature,
        "stop": list(request.stop) or None,
        "top_p": request.top_p,
        "tools": list(request.tools) or None,
        "grammar": request.grammar or None,
    }
    body: Body = {"model": name, quirks.token_field: request.max_tokens}
    body.update((field, value) for field, value in optional.items() if value is not None)
    if request.logprobs is not None:
        body.update(logprobs=True, top_logprobs=request.logprobs)
        if quirks.dialect == "openrouter" and "provider" not in (request.extra or ()):
            body["provider"] = {"require_parameters": True}  # else it may pick one that gives none
    if request.json_schema is not None and quirks.json != "none":
        is_object = quirks.json == "object"
        body["response_format"] = {"type": "json_object"} if is_object else schema_format(request)
    body["messages"] = request.messages
    if request.prefill:
        marks = {"prefix": True} if quirks.prefill == "prefix" else {}
        body["messages"].append({"role": "assistant", "content": request.prefill, **marks})
        if quirks.prefill == "continue_final_message":
            body.update(continue_final_message=True, add_generation_prompt=False)
        if quirks.dialect == "llama.cpp":
            body["echo"] = True  # some builds repeat a prefill unasked; now all do
    return body


def schema_format(request: Request) -> Body:
    """Return the `response_format` that asks for a request's JSON schema."""
    schema = {"name": "reply", **(request.schema_options or {}), "schema": request.json_schema}
    return {"type": "json_schema", "json_schema": schema}
