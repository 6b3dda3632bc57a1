"""A function in place of a model."""

from collections.abc import Callable
from dataclasses import replace
from typing import Unpack

from tot.base.callbacks import Callback, MaybeAwaitable
from tot.base.concurrency import gather
from tot.base.threads import Slots
from tot.core.calls import Completion, Reply, Request
from tot.models.base import ALL_FEATURES, Model, ModelOptions


class FunctionModel(Model):
    """A model for tests: `function(request)`, sync or async, gives one sample.

    It returns text, or a `Completion` to give logprobs or tool calls too. `request.index` tells
    the samples of one prompt apart. Tokens are estimated, and nothing is cached unless
    `cache_dir` is given.
    """

    supports = ALL_FEATURES

    def __init__(
        self,
        function: Callable[[Request], MaybeAwaitable[str | Completion]],
        *,
        name: str = "function",
        **options: Unpack[ModelOptions],
    ) -> None:
        options.setdefault("cache", options.get("cache_dir") is not None)
        super().__init__(name, **options)
        self.function = function
        self._callback = Callback[str | Completion](function)
        self._running = Slots(self.concurrency)

    async def complete(self, request: Request) -> Reply:
        """Call the function once for each sample; an async one, for all of them at once."""
        if self._callback.function is not self.function:
            self._callback = Callback(self.function)
        indices = range(request.index, request.index + request.n)
        singles = [replace(request, n=1, index=index) for index in indices]
        return Reply(await gather(self._sample, singles, limit=self.concurrency))

    async def _sample(self, request: Request) -> Completion:
        async with self._running:
            reply = await self._callback(request)
        if not isinstance(reply, str | Completion):
            raise TypeError(f"a model's function must give text or a Completion, not {reply!r:.60}")
        return Completion(reply) if isinstance(reply, str) else reply
