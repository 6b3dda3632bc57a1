"""The model: its settings, and what it learns about its server."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, Unpack

from tot.base.checks import require_type
from tot.base.errors import InputError, ModelError
from tot.core.calls import Completion, Reply, Request, is_empty
from tot.models.base import ALL_FEATURES, Model, ModelOptions
from tot.models.openai.advice import explain
from tot.models.openai.body import build_body, merge_extra
from tot.models.openai.choices import fit_to_request
from tot.models.openai.endpoint import Endpoint
from tot.models.openai.failures import Failure
from tot.models.openai.profile import Profile
from tot.models.openai.quirks import Quirks, adapt
from tot.models.openai.rate_limit import RateLimit
from tot.models.openai.replies import was_cut
from tot.models.openai.rewards import read_rewards, reward_body, reward_route
from tot.models.openai.sending import Sender
from tot.models.prices import PublishedTariff, Tariff, cost_now, named_tier, published_tariff
from tot.models.reasoning import set_reasoning_apart
from tot.models.requests import check_extra
from tot.models.samples import estimate_prompt
from tot.models.size import is_small
from tot.models.text_tools import read_calls, write_tools

if TYPE_CHECKING:
    from openai import AsyncOpenAI

_CUT = (
    "read only part of a long prompt: Ollama cuts what does not fit its context. Raise "
    "OLLAMA_CONTEXT_LENGTH, and use another seed or cache, which would give the same replies."
)
_TOOLS_AS_TEXT = "has a chat template with no place for tools, so they are written in the prompt."


class OpenAIModel(Model):
    """A model behind an OpenAI-compatible server. It adapts to what the server rejects.

    Args:
        name: The server's name for the model; on Azure, the deployment's.
        base_url: By default `OPENAI_BASE_URL`, else OpenAI's.
        api_key: By default `OPENAI_API_KEY`; on Azure, `AZURE_OPENAI_API_KEY` first. `""` for none.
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
        super().__init__(name, **options)
        if not isinstance(name, str) or not name.strip():
            raise InputError("a model needs a name; find_model() picks a default one")
        for setting, value in (
            ("timeout", timeout),
            ("requests_per_minute", requests_per_minute),
            ("tokens_per_minute", tokens_per_minute),
        ):
            if value is not None and not value > 0:
                raise InputError(f"{setting} must be more than 0, not {value}")
        if not 0 <= retries < math.inf:
            raise InputError(f"retries must be a whole number, 0 or more, not {retries}")
        require_type(bool | None, "True, False or None", small=small)
        self.small = is_small(name) if small is None else small
        if client is None:
            self._endpoint = Endpoint(base_url, api_key, headers)
        elif base_url is None and api_key is None:
            self._endpoint = Endpoint.of_client(client, name, headers)
        else:
            raise InputError("a client has its own base_url and api_key; leave those out")
        self._extra = check_extra(extra or {})
        self._profile = Profile(name, self._endpoint, quirks or {}, self.open_clients)
        self._published: PublishedTariff | None = None
        self._sender = Sender(
            self._endpoint,
            RateLimit(requests_per_minute, tokens_per_minute),
            concurrency=self.concurrency,
            timeout=timeout,
            retries=retries,
            client=client,
        )
        self.open_clients.on_learn = self._update_quirks
        self._update_quirks()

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
            raise explain(Failure("key", "none is set"), self._endpoint, self.name)
        has_tools = bool(request.tools) or any("tool_calls" in t for t in request.conversation)
        if has_tools or request.prefill or request.grammar:
            await self._profile.ask_server(self._sender, about_tools=has_tools)
        extra = merge_extra(self._extra, request.extra) if request.extra else self._extra
        if request.reward:
            return await self._ask_for_rewards(request, extra)
        if has_tools and self._profile.quirks.tools == "text":
            return await self._send_tools_as_text(replace(request, extra=extra))
        return await self._send(request, extra)

    async def aclose(self) -> None:
        """Close this event loop's connections."""
        await self._sender.aclose()

    async def _send(self, request: Request, extra: Mapping[str, Any]) -> Reply:
        profile = self._profile
        # A guess is kept only once it has worked, so that an unrelated complaint teaches nothing.
        guesses: dict[str, Any] = {}
        tried: list[dict[str, Any]] = []
        while True:
            quirks = profile.with_guesses(guesses)
            body, notes = build_body(self.name, request, quirks, extra)
            if body in tried:
                break
            tried.append(body)
            asked = body.get("n", 1)
            tokens = estimate_prompt(request) + asked * request.max_tokens
            try:
                reply, data = await self._sender.send(body, tokens)
            except Failure as caught:
                failure = caught
                if failure.cause == "rejected":
                    guesses |= adapt(body, failure.parameter, failure.message, profile.most_served)
                elif failure.was_alone and asked > 1:  # its own samples fill the server's memory
                    request = replace(request, n=asked // 2)
                else:
                    break
                continue
            may_drop_stop = "stop" in body and "stop" not in profile.chosen
            if may_drop_stop and any(map(_stopped_while_reasoning, reply.completions)):
                guesses["stop"] = "none"
                continue
            profile.learn(request, guesses, asked, data)
            return self._finish(request, reply, quirks, notes)
        # Raised outside the handler, so that it does not carry the failure, which may hold a key.
        raise self._give_up(failure, guesses, extra)

    async def _ask_for_rewards(self, request: Request, extra: Mapping[str, Any]) -> Reply:
        body, url = (
            {**reward_body(self.name, request), **extra},
            reward_route(self._endpoint.url, request),
        )
        try:
            reply, _ = await self._sender.send(
                body, estimate_prompt(request), url=url, read=partial(read_rewards, request)
            )
        except Failure as failure:
            raise explain(failure, self._endpoint, self.name) from None
        return reply

    async def _send_tools_as_text(self, request: Request) -> Reply:
        notes = [] if "tools" in self._profile.chosen else [f"{self.name} {_TOOLS_AS_TEXT}"]
        if request.tools and request.grammar:
            request = replace(request, grammar=None)
            notes.append(f"{self.name} takes no grammar beside tools, so it is left out.")
        written = write_tools(request)
        reply = await self._send(written, written.extra or {})
        # Calls that the model only considered, while reasoning, are not calls.
        answers = map(set_reasoning_apart, reply.completions)
        completions = [read_calls(each, request) if request.tools else each for each in answers]
        return replace(reply, completions=completions, notes=(*notes, *reply.notes))

    def _finish(self, request: Request, reply: Reply, quirks: Quirks, notes: list[str]) -> Reply:
        profile, completions = self._profile, reply.completions
        if request.prefill or any(each.logprobs for each in completions):
            # These servers never repeat a prefill, so a reply that starts like it means to.
            exact = quirks.prefill != "none" and quirks.dialect in ("vllm", "sglang", "deepseek")
            completions = [fit_to_request(c, request, may_repeat=not exact) for c in completions]
        if request.temperature is not None and not quirks.temperature:
            notes += profile.describe({"temperature": False})  # which is not always a lesson
        if profile.quirks.dialect == "ollama" and was_cut(request, reply.usage):
            notes.append(f"{self.name} {_CUT}")
        every_note = dict.fromkeys([*profile.notes, *notes, *reply.notes])
        cost = cost_now(self._published, reply.usage) if reply.cost is None else reply.cost
        return Reply(completions, usage=reply.usage, cost=cost, notes=tuple(every_note))

    def _update_quirks(self) -> None:
        self._profile.update()
        self.max_samples = self._profile.quirks.max_samples

    def _give_up(
        self, failure: Failure, guesses: Mapping[str, Any], extra: Mapping[str, Any]
    ) -> ModelError:
        error = explain(failure, self._endpoint, self.name)
        if failure.cause == "rejected":
            complaint = f"{failure.parameter} {failure.message}"
            for field in extra:
                if re.search(rf"\b{re.escape(field)}\b", complaint):
                    remedy = f"Change or remove {field!r} in extra."
                    return ModelError(f"{error} {remedy}", summary=f"rejected the field {field!r}")
            for quirk in guesses.keys() & self._profile.chosen.keys():
                remedy = f"Change or remove {quirk!r} in quirks."
                return ModelError(f"{error} {remedy}", summary=error.summary)
        return error


def _stopped_while_reasoning(completion: Completion) -> bool:
    """Some servers match stop strings in the reasoning too, and then no answer ever comes."""
    answer = set_reasoning_apart(completion)
    was_reasoning = bool(answer.reasoning) or answer is not completion
    return was_reasoning and is_empty(answer) and not answer.truncated
