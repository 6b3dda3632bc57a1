"""Any server that speaks OpenAI's chat completions."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any, Unpack

import anyio
import anyio.to_thread

from tot.errors import ModelError
from tot.models.base import Model, ModelOptions
from tot.models.calls import Completion, Reply, Request
from tot.models.prices import Tariff, published_tariff
from tot.usage import Usage

if TYPE_CHECKING:
    from openai import AsyncOpenAI

OPENAI_URL = "https://api.openai.com/v1"


class OpenAIModel(Model):
    """A model behind an OpenAI-compatible server."""

    def __init__(
        self,
        name: str,
        *,
        base_url: str | None = None,
        api_key: str | None = None,
        timeout: float = 300.0,
        **options: Unpack[ModelOptions],
    ) -> None:
        super().__init__(name, **options)
        self.base_url = (base_url or os.environ.get("OPENAI_BASE_URL") or OPENAI_URL).rstrip("/")
        self.timeout = timeout
        self._api_key = api_key or os.environ.get("OPENAI_API_KEY") or "none"
        self._sdk: AsyncOpenAI | None = None

    def identity(self) -> dict[str, Any]:
        """Return the endpoint and the name."""
        return {"endpoint": self.base_url, "model": self.name}

    def tariff(self) -> Tariff | None:
        """Return the user's price, else the published one."""
        return self.price or published_tariff(self.name, self.base_url)

    async def complete(self, request: Request) -> Reply:
        """Send one chat completion request."""
        if self._sdk is None:
            sdk = await anyio.to_thread.run_sync(self._connect)
            self._sdk = self._sdk or sdk
        import openai

        body: dict[str, Any] = {"model": self.name, "messages": request.messages}
        body["max_tokens"] = request.max_tokens
        if request.n > 1:
            body["n"] = request.n
        if request.temperature is not None:
            body["temperature"] = request.temperature
        try:
            with anyio.fail_after(self.timeout):
                data: Any = await self._sdk.post("/chat/completions", body=body, cast_to=object)
        except (openai.APIError, TimeoutError) as error:
            raise ModelError(f"{self.name}: {error}") from None
        counts = data["usage"]
        return Reply(
            [
                Completion(
                    choice["message"]["content"] or "",
                    truncated=choice.get("finish_reason") == "length",
                )
                for choice in data["choices"]
            ],
            usage=Usage(
                prompt_tokens=counts["prompt_tokens"], completion_tokens=counts["completion_tokens"]
            ),
        )

    async def aclose(self) -> None:
        """Close the connections."""
        sdk, self._sdk = self._sdk, None
        if sdk is not None:
            await sdk.close()

    def _connect(self) -> AsyncOpenAI:
        import openai  # over a second of CPU, which a fully cached run never pays

        return openai.AsyncOpenAI(
            base_url=self.base_url,
            api_key=self._api_key,
            timeout=None,
            http_client=openai.DefaultAioHttpClient(),
        )
