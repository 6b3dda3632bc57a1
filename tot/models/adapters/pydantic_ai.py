"""A pydantic-ai model as a `Model`."""

from asyncio import AbstractEventLoop
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import zip_longest
from typing import Any, Unpack, cast

from pydantic_ai import Agent
from pydantic_ai import messages as ai
from pydantic_ai.direct import model_request
from pydantic_ai.models import Model as TheirModel
from pydantic_ai.models import ModelRequestParameters
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.models.wrapper import WrapperModel
from pydantic_ai.output import OutputObjectDefinition
from pydantic_ai.settings import ModelSettings
from pydantic_ai.tools import ToolDefinition

from tot.base.errors import ModelError
from tot.base.threads import Slots, current_loop
from tot.core.calls import (
    Completion,
    Message,
    Reply,
    Request,
    TokenLogprob,
    text_of,
    with_tool_calls,
)
from tot.core.usage import Usage
from tot.models.adapters.adapter import ANTHROPIC, Adapter, Provider, sample_seed
from tot.models.base import ModelOptions
from tot.models.identity import deciding_settings
from tot.models.openai.replies import read_logprobs
from tot.models.prices import Tariff, named_tier, published_tariff
from tot.models.sending.failures import Cause, Failure
from tot.models.sending.fitting import merge_extra

_LOGPROB_APIS = {"openai", "google", "huggingface", "xai"}
_RETRYING_APIS = {"openai", "anthropic", "groq", "cohere", "bedrock", "xai"}
_HOLDERS = (FallbackModel, WrapperModel)  # which leave the answer to other models
_OWN_TURN = "pydantic_ai"  # the key under which a reply keeps its signed parts
_OWN_FIELDS = {"kind", "parts", "model_name", "provider_name", "canonical_system"}


class PydanticAIModel(Adapter):
    """Sends requests with `pydantic_ai.direct`. The model stays its owner's to close."""

    def __init__(self, model: TheirModel, **options: Unpack[ModelOptions]) -> None:
        self.model = model
        self._loop: object = None
        self._replacing = Slots(1)
        self._members = [m for m in _layers(model) if not isinstance(m, _HOLDERS)]
        self._providers = list(map(_provider, self._members))
        apis = list(map(_apis, self._members))
        self.provider = self._providers[0]
        if any({"function", "test"} & each for each in apis):  # whose names tell nothing
            options.setdefault("cache", options.get("cache_dir") is not None)
        is_anthropic = all("anthropic" in each for each in apis)
        self._ignored = {name for each in self._members for name in each.unsupported_settings}
        offered = {
            "tools": True,
            "prefill": is_anthropic,
            "logprobs": any(each & _LOGPROB_APIS for each in apis),
            "top_p": "top_p" not in self._ignored,
            "extra": "extra_body" not in self._ignored,
        }
        super().__init__(model.model_name, ANTHROPIC if is_anthropic else {}, offered, options)

    def identity(self) -> dict[str, Any]:
        """Return the provider, endpoint, name and settings of each model that may answer."""
        models = [
            {
                "provider": member.system,
                "endpoint": provider.identity,
                "model": member.model_name,
                "settings": deciding_settings(_own_settings(member)),
            }
            for member, provider in zip(self._members, self._providers, strict=True)
        ]
        kinds = map(type, _layers(self.model))  # the user's own code may change a reply
        own = [k.__qualname__ for k in kinds if not k.__module__.startswith("pydantic_ai.")]
        return {"library": "pydantic-ai", "models": models, **({"classes": own} if own else {})}

    def tariff(self) -> Tariff | None:
        """Return the user's price, else the published one; of a fallback's models, the highest."""
        if self.price or len(self._members) == 1:
            return super().tariff()
        names = (member.model_name for member in self._members)
        found = list(map(published_tariff, names, (each.url for each in self._providers)))
        known = list(filter(None, found))
        return (lambda usage: max(each(usage) for each in known)) if known == found else None

    async def send(self, request: Request, turns: list[dict[str, Any]]) -> Reply:
        """Make one model request."""
        await self._replace_old_connections()
        response = await model_request(
            self.model,
            _history(turns),
            model_settings=self._settings(request),
            model_request_parameters=self._parameters(request),
        )
        details = response.provider_details or {}
        if response.finish_reason == "content_filter":
            raise Failure(Cause.FILTERED, str(details.get("refusal") or "a content filter"))
        if response.finish_reason == "error":
            raise Failure(Cause.OUTAGE, "the reply broke off")
        counts = response.usage
        usage = Usage(
            prompt_tokens=counts.input_tokens,
            completion_tokens=counts.output_tokens,
            cached_tokens=counts.cache_read_tokens,
            cache_write_tokens=counts.cache_write_tokens,
            reasoning_tokens=counts.output_reasoning_tokens,
            service_tier=named_tier(details.get("service_tier")),
        )
        return Reply(
            [_completion(request, response)],
            usage=usage if usage.prompt_tokens else None,
            cost=self._cost(response),
        )

    async def _replace_old_connections(self) -> None:
        """Begin an agent's run, which replaces connections left by an earlier event loop.

        So would `async with model`, but its exit would close them under an agent that called us.
        """
        async with self._replacing:
            if self._loop is not (loop := current_loop()) and isinstance(loop, AbstractEventLoop):
                async with Agent(self.model).iter(""):
                    self._loop = loop

    def _settings(self, request: Request) -> ModelSettings:
        own = self._members[0].settings or {}
        own_body: Any = own.get("extra_body") or {}
        settings: dict[str, Any] = {
            "max_tokens": request.max_tokens,
            "temperature": request.temperature,
            "top_p": request.top_p,
            "stop_sequences": list(request.stop) or None,
            "extra_body": merge_extra(own_body, request.extra) if request.extra else None,
            "seed": None if own.get("seed") is None else sample_seed(own["seed"], request),
        }
        if request.logprobs is not None:
            for api in _LOGPROB_APIS:  # a model reads only its own
                settings[f"{api}_logprobs"] = True
                settings[f"{api}_top_logprobs"] = request.logprobs
        given = {k: v for k, v in settings.items() if v is not None and k not in self._ignored}
        return cast(ModelSettings, given)

    def _parameters(self, request: Request) -> ModelRequestParameters:
        parameters = ModelRequestParameters(function_tools=list(map(_tool, request.tools)))
        if request.json_schema is None:
            return parameters
        options: dict[str, Any] = {"name": "reply", **(request.schema_options or {})}
        native = all(each.profile.get("supports_json_schema_output") for each in self._members)
        return replace(
            parameters,
            output_mode="native" if native else "prompted",
            output_object=OutputObjectDefinition(dict(request.json_schema), **options),
        )

    def _cost(self, response: ai.ModelResponse) -> float | None:
        """Return the provider's figure, or in a fallback, the price of the model that answered."""
        if response.usage.cost is not None:
            return float(response.usage.cost)
        if len(self._members) > 1:
            with suppress(LookupError, ValueError):
                return float(response.cost().total_price)
        return None


def _layers(model: TheirModel) -> Iterator[TheirModel]:
    """Yield a model and all those inside it."""
    yield model
    if isinstance(model, WrapperModel):
        yield from _layers(model.wrapped)
    elif isinstance(model, FallbackModel):
        for inner in model.models:
            yield from _layers(inner)


def _apis(model: TheirModel) -> set[str]:
    """Name the modules of `pydantic_ai.models` that a model derives from, importing none."""
    paths = (kind.__module__.split(".") for kind in type(model).__mro__)
    return {path[2] for path in paths if path[:2] == ["pydantic_ai", "models"] and path[2:]}


def _own_settings(model: TheirModel) -> dict[str, Any]:
    headers = getattr(getattr(model, "client", None), "default_headers", None)
    return {**(model.settings or {}), "max_tokens": None, "default_headers": headers}


def _provider(model: TheirModel) -> Provider:
    key = getattr(getattr(model, "client", None), "api_key", None)
    retries = bool(_apis(model) & _RETRYING_APIS) or "max_retries" in (model.settings or {})
    return Provider(model.base_url, key, retries=retries)


def _tool(schema: Message) -> ToolDefinition:
    function = schema["function"]
    return ToolDefinition(
        name=function["name"],
        description=function.get("description"),
        parameters_json_schema=function.get("parameters") or {"type": "object", "properties": {}},
        strict=function.get("strict"),
    )


def _history(turns: Sequence[Message]) -> list[ai.ModelMessage]:
    history: list[ai.ModelMessage] = []
    names: dict[str, str] = {}  # some providers want a tool's name with its result
    for turn in turns:
        part: ai.ModelRequestPart
        match turn["role"]:
            case "assistant":
                history.append(response := _response(turn))
                names |= {call.tool_call_id: call.tool_name for call in response.tool_calls}
                continue
            case "tool":
                if (call_id := turn.get("tool_call_id", "")) not in names:
                    raise ModelError(f"a tool's result names no earlier call: {call_id!r}")
                part = ai.ToolReturnPart(names[call_id], text_of(turn), call_id)
            case "user":
                content = turn["content"]
                part = ai.UserPromptPart(
                    content if isinstance(content, str) else list(map(_content, content))
                )
            case _:
                part = ai.SystemPromptPart(text_of(turn))
        if history and isinstance(last := history[-1], ai.ModelRequest):
            last.parts = [*last.parts, part]
        else:
            history.append(ai.ModelRequest([part]))
    return history


def _content(part: Message) -> ai.UserContent:
    if "text" in part:
        return str(part["text"])
    if "image_url" not in part:
        raise ModelError(f"a message's part must be text or image_url, not {part.get('type')!r}")
    url = part["image_url"]["url"]
    return ai.BinaryContent.from_data_uri(url) if url.startswith("data:") else ai.ImageUrl(url)


def _response(turn: Message) -> ai.ModelResponse:
    if _OWN_TURN in turn:
        (response,) = ai.ModelMessagesTypeAdapter.validate_python([turn[_OWN_TURN]])
        return cast(ai.ModelResponse, response)
    calls = [
        ai.ToolCallPart(call["function"]["name"], call["function"]["arguments"], call["id"])
        for call in turn.get("tool_calls") or ()
    ]
    return ai.ModelResponse([ai.TextPart(text), *calls] if (text := text_of(turn)) else calls)


def _completion(request: Request, response: ai.ModelResponse) -> Completion:
    completion = Completion(
        response.text or "",
        reasoning=response.thinking or "",
        truncated=response.finish_reason == "length",
        logprobs=None if request.logprobs is None else _logprobs(response),
    )
    calls = response.tool_calls
    completion = with_tool_calls(completion, [(c.tool_call_id, c.tool_name, c.args) for c in calls])
    # A provider wants its reasoning and signatures back with the calls that they led to.
    reasoned = any(isinstance(part, ai.ThinkingPart) for part in response.parts)
    if completion.tool_calls and (reasoned or any(call.provider_details for call in calls)):
        whole = {call.id for call in completion.tool_calls}
        broken = [call for call in calls if call.tool_call_id not in whole]
        parts = [part for part in response.parts if part not in broken]
        (kept,) = ai.ModelMessagesTypeAdapter.dump_python(
            [replace(response, parts=parts)], mode="json", include={0: _OWN_FIELDS}
        )
        completion = replace(completion, provider_fields={_OWN_TURN: kept})
    return completion


def _logprobs(response: ai.ModelResponse) -> tuple[TokenLogprob, ...] | None:
    """Find the logprobs, which each API keeps in its own place and form."""
    details = [part.provider_details for part in response.parts if isinstance(part, ai.TextPart)]
    tokens = []
    for given in filter(None, [response.provider_details, *details]):
        match given.get("logprobs"):
            case [*found] | {"content": [*found]}:
                tokens += found
            case {"chosen_candidates": [*chosen], "top_candidates": tops}:
                for each, top in zip_longest(chosen, tops or ()):
                    tokens.append(_from_google(each, (top and top.get("candidates")) or ()))
    return read_logprobs(tokens)


def _from_google(candidate: Message, others: Sequence[Message] = ()) -> dict[str, Any]:
    return {
        "token": candidate.get("token"),
        "logprob": candidate.get("log_probability") or 0.0,
        "top_logprobs": list(map(_from_google, others)),
    }
