"""What the adapters share."""

import re
from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from pydantic import SecretStr

from tot.base.errors import ModelError
from tot.core.calls import Reply, Request, without_prefill
from tot.models.base import ModelOptions, is_small
from tot.models.identity import is_complete
from tot.models.openai.endpoint import Endpoint
from tot.models.prices import Tariff, published_tariff
from tot.models.sending.failures import Cause, Failure, classify
from tot.models.sending.model import AdaptiveModel
from tot.models.sending.quirks import Quirks
from tot.models.sending.retries import Sender

ANTHROPIC = {"dialect": "anthropic", "prefill": "automatic", "stop": "visible"}
_RETRIES = 2  # as in the providers' own clients
# For an error with no HTTP status: the names that libraries give their exception classes.
_CLASS_NAMES: dict[Cause, str] = {
    Cause.TOO_LONG: r"ContextOverflow|ContextWindow",
    Cause.FILTERED: r"ContentFilter|Refusal",
    Cause.QUOTA: r"Quota",
    Cause.KEY: r"Authentication|PermissionDenied",
    Cause.NOT_FOUND: r"ModelNotFound",
    Cause.RATE: r"RateLimit|Throttling",
    Cause.UNREACHABLE: r"Connect|Timeout|TransportError",
    Cause.GARBLED: r"JSONDecode|(Empty|Invalid)Response|IncompleteStream|UnexpectedModelBehavior",
    Cause.REJECTED: r"Rejected|InvalidRequest",
    Cause.OUTAGE: r"ModelAPIError",
}
# LangChain raises built-in exceptions for a 200 that is no chat completion.
_NO_COMPLETION = re.compile(r"'choices'|Unexpected response type")


class Provider:
    """Where a wrapped model's requests go.

    Attributes:
        url: The address without credentials; empty if the library gives none.
        identity: The same, as cache keys hold it.
        retries: Whether the provider's client retries a failed request itself.
    """

    def __init__(self, url: object, key: object, *, retries: bool) -> None:
        key = key.get_secret_value() if isinstance(key, SecretStr) else key
        self._key = key if isinstance(key, str) else ""
        self.url = self.identity = str(url or "")
        self.retries = retries
        self._endpoint = None
        if self.url.startswith(("http://", "https://")):
            self._endpoint = Endpoint(self.url, self._key, environment=False)
            self.url, self.identity = str(self._endpoint), self._endpoint.identity

    def redact(self, message: str) -> str:
        """Take the credentials out of an error message."""
        if self._endpoint is not None:
            return self._endpoint.redact(message)
        return message.replace(self._key, "[hidden]") if self._key else message


class Adapter(AdaptiveModel):
    """Another library's model. One call gives one sample, so samples are parallel calls."""

    provider: Provider

    def __init__(
        self, name: str, usual: Mapping[str, Any], offered: Mapping[str, Any], options: ModelOptions
    ) -> None:
        is_known = is_complete(self.identity())
        options.setdefault("cache", is_known or options.get("cache_dir") is not None)
        sender = Sender(_RETRIES, client_retries=self.provider.retries)
        super().__init__(name, sender, usual={"max_samples": 1, **usual}, **options)
        self.small = is_small(name)
        self.supports = {"history", *filter(offered.get, offered)}

    @abstractmethod
    async def send(self, request: Request, turns: list[dict[str, Any]]) -> Reply:
        """Send `turns` with the request's settings through the library, whose errors may pass."""

    def tariff(self) -> Tariff | None:
        """Return the user's price, else the published one."""
        return self.price or published_tariff(self.name, self.provider.url)

    async def _attempt(self, request: Request, quirks: Quirks) -> Reply:
        if quirks.json != "schema":
            request = replace(request, json_schema=None)
        # Anthropic refuses a prefill that ends in whitespace, so the model is left to write that.
        turns, prefill = request.messages, request.prefill or ""
        if start := prefill.rstrip():
            turns.append({"role": "assistant", "content": start})
        try:
            reply = await self.send(request, turns)
        except (Failure, ModelError):
            raise
        except Exception as error:
            if failure := _read_error(error):
                raise failure from None
            reason = self.provider.redact(f"{type(error).__name__}: {error}")
            raise ModelError(f"{self.name} failed with {reason}") from error
        completion = without_prefill(reply.completions[0], prefill.removeprefix(start))
        return replace(reply, completions=[completion])

    def _explain(self, failure: Failure) -> ModelError:
        remedy = ""
        if failure.cause is Cause.RATE:
            remedy = "Lower its concurrency with as_model(model, concurrency=...)."
        elif re.search(r"max_\w*tokens", failure.message):
            remedy = "Set the limit with as_model(model, max_tokens=...)."
        return failure.explain(self.name, self.provider.redact, remedy)


def _read_error(error: BaseException) -> Failure | None:
    """Return what a library's exception says of the call, or None if it is not about the call."""
    if isinstance(error, ExceptionGroup):  # every model of a fallback failed
        failures = list(filter(None, map(_read_error, error.exceptions)))
        return max(failures, key=lambda failure: failure.may_pass, default=None)
    response = getattr(error, "response", None)
    status = getattr(error, "status_code", None) or getattr(response, "status_code", None)
    body = getattr(error, "body", None) or (error.args and error.args[0])
    fields = body.get("error", body) if isinstance(body, dict) else None
    if isinstance(status, int) and status >= 400:
        headers = getattr(error, "headers", None) or getattr(response, "headers", None)
        return classify(fields or str(error), status, headers or {})
    if isinstance(fields, Mapping) and "message" in fields:  # an error inside a 200
        failure = classify(fields, 200, {})
        failure.status = None
        return failure
    names = " ".join(kind.__name__ for kind in type(error).__mro__)
    for cause, pattern in _CLASS_NAMES.items():
        if re.search(pattern, names):
            failure = Failure(cause, str(error) or type(error).__name__)
            failure.may_be_billed |= "Timeout" in names
            return failure
    if isinstance(error, TypeError) and "unexpected keyword argument" in str(error):
        return Failure(Cause.REJECTED, str(error))  # the provider's client has no such setting
    return Failure(Cause.GARBLED, str(error)) if _NO_COMPLETION.search(str(error)) else None


def sample_seed(seed: int, request: Request) -> int:
    """Vary a model's fixed seed, with which all samples of a prompt would be the same."""
    return (seed + request.index + 1_000_003 * request.seed) % 2**31
