"""The model: its settings, and what it learns about its server."""

import math
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Unpack

from tot.base.checks import require_type
from tot.base.errors import InputError, ModelError
from tot.core.calls import Completion, Reply, Request
from tot.models.base import Model, ModelOptions
from tot.models.openai.advice import explain
from tot.models.openai.endpoint import Endpoint
from tot.models.openai.failures import Failure
from tot.models.openai.quirks import Quirks, adapt, build_body, check_quirks, describe
from tot.models.openai.rate_limit import RateLimit
from tot.models.openai.sending import Sender
from tot.models.prices import Tariff, published_tariff
from tot.models.requests import check_extra
from tot.models.samples import estimate_prompt, set_reasoning_apart
from tot.models.size import is_small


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
        **options: The settings of every `Model`.
    """

    supports = ("history",)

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
        self._endpoint = Endpoint(base_url, api_key, headers)
        self._extra = check_extra(extra or {})
        self._chosen = check_quirks(quirks or {})
        self._served = 1
        self._sender = Sender(
            self._endpoint,
            RateLimit(requests_per_minute, tokens_per_minute),
            concurrency=self.concurrency,
            timeout=timeout,
            retries=retries,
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
        return self.price or published_tariff(self.name, self.base_url)

    async def complete(self, request: Request) -> Reply:
        """Send one chat completion request, in another form if the server rejects the first."""
        if self._endpoint.is_openai and not self._endpoint.headers:
            raise explain(Failure("key", "none is set"), self._endpoint, self.name)
        # A guess is kept only once it has worked, so that an unrelated complaint teaches nothing.
        guesses: dict[str, Any] = {}
        tried: list[dict[str, Any]] = []
        while (body := self._body(request, guesses)) not in tried:
            tried.append(body)
            tokens = estimate_prompt(request) + body.get("n", 1) * request.max_tokens
            try:
                reply, choices = await self._sender.send(body, tokens)
            except Failure as caught:
                failure = caught
                if failure.cause != "rejected":
                    break
                guesses |= adapt(body, failure.parameter, failure.message, self._served)
                continue
            may_drop_stop = "stop" in body and "stop" not in self._chosen
            if may_drop_stop and any(map(_stopped_while_reasoning, reply.completions)):
                guesses["stop"] = "none"
                continue
            if self._served <= choices < body.get("n", 1):
                guesses["max_samples"] = choices
            self._served = max(self._served, choices)
            if guesses:
                self.open_clients.learn(guesses)
            return replace(reply, notes=(*self._notes, *reply.notes))
        raise self._give_up(failure, guesses)

    async def aclose(self) -> None:
        """Close this event loop's connections."""
        await self._sender.aclose()

    def _update_quirks(self) -> None:
        learned = {k: v for k, v in self.open_clients.lessons.items() if k in Quirks.__slots__}
        is_official = self._endpoint.is_openai or self._endpoint.is_azure
        usual = Quirks(token_field="max_completion_tokens" if is_official else "max_tokens")
        self._quirks = replace(usual, **learned | self._chosen)
        self.max_samples = self._quirks.max_samples
        self._notes = [
            f"{self.name} {describe(quirk, value)}."
            for quirk, value in sorted(learned.items())
            if quirk not in self._chosen
        ]

    def _body(self, request: Request, guesses: dict[str, Any]) -> dict[str, Any]:
        quirks = replace(self._quirks, **guesses | self._chosen) if guesses else self._quirks
        return build_body(self.name, request, quirks) | self._extra

    def _give_up(self, failure: Failure, guesses: Mapping[str, Any]) -> ModelError:
        error = explain(failure, self._endpoint, self.name)
        if failure.cause == "rejected":
            complaint = f"{failure.parameter} {failure.message}"
            for field in self._extra:
                if re.search(rf"\b{re.escape(field)}\b", complaint):
                    return ModelError(f"{error} Change or remove {field!r} in extra.")
            for quirk in guesses.keys() & self._chosen.keys():
                return ModelError(f"{error} Change or remove {quirk!r} in quirks.")
        return error


def _stopped_while_reasoning(completion: Completion) -> bool:
    """Some servers match stop strings in the reasoning too, and then no answer ever comes."""
    answer = set_reasoning_apart(completion)
    was_reasoning = bool(answer.reasoning) or "<think>" in completion.text
    return was_reasoning and not answer.text.strip() and not answer.truncated
