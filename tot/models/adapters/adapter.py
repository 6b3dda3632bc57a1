"""What the adapters share."""

import re
from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Unpack

from tot.base.errors import ModelError
from tot.core.calls import Reply, Request
from tot.models.adapters.errors import read_error
from tot.models.adapters.identity import Connection
from tot.models.base import ModelOptions
from tot.models.prices import Tariff, published_tariff
from tot.models.sending.failures import Failure
from tot.models.sending.model import AdaptiveModel
from tot.models.sending.quirks import Quirks
from tot.models.sending.retries import Sender
from tot.models.size import is_small

ANTHROPIC = {"dialect": "anthropic", "prefill": "automatic", "stop": "visible"}
_RETRIES = 2  # as in the providers' own clients


class Adapter(AdaptiveModel[Request]):
    """Another library's model. One call gives one sample, so samples are parallel calls."""

    def __init__(
        self,
        name: str,
        connection: Connection,
        usual: Mapping[str, Any],
        **options: Unpack[ModelOptions],
    ) -> None:
        sender = Sender(_RETRIES, client_retries=connection.retries)
        super().__init__(name, sender, usual={"max_samples": 1, **usual}, **options)
        self.small = is_small(name)
        self.connection = connection

    @abstractmethod
    async def send(self, request: Request) -> Reply:
        """Make one call through the library, whose exceptions may pass."""

    def tariff(self) -> Tariff | None:
        """Return the user's price, else the published one."""
        return self.price or published_tariff(self.name, self.connection.url)

    def _encode(self, request: Request, quirks: Quirks) -> tuple[Request, list[str]]:
        return (request if quirks.json == "schema" else replace(request, json_schema=None)), []

    async def _attempt(self, payload: Request) -> Reply:
        try:
            return await self.send(payload)
        except (Failure, ModelError):
            raise
        except Exception as error:
            if failure := read_error(error):
                raise failure from None
            reason = self.connection.redact(f"{type(error).__name__}: {error}")
            raise ModelError(f"{self.name} failed with {reason}") from error

    def _explain(self, failure: Failure) -> ModelError:
        remedy = ""
        if failure.cause == "rate":
            remedy = "Lower its concurrency with as_model(model, concurrency=...)."
        elif re.search(r"max_\w*tokens", failure.message):
            remedy = "Set the limit with as_model(model, max_tokens=...)."
        return failure.explain(self.name, self.connection.redact, remedy)


def chat_messages(request: Request) -> list[dict[str, Any]]:
    """Return a request's turns, and its prefill. Anthropic refuses one that ends in whitespace."""
    prefill = (request.prefill or "").rstrip()
    return request.messages + [{"role": "assistant", "content": prefill}] * bool(prefill)


def continuation(request: Request, text: str) -> str:
    """Take off the whitespace that `chat_messages` held back, which the model writes again."""
    prefill = request.prefill or ""
    return text.removeprefix(prefill[len(prefill.rstrip()) :])


def sample_seed(seed: int, request: Request) -> int:
    """Vary a model's fixed seed, with which all samples of a prompt would be the same."""
    return (seed + request.index + 1_000_003 * request.seed) % 2**31
