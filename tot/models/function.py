"""A function in place of a model."""

import inspect
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Unpack

from tot.models.base import Model, ModelOptions
from tot.models.calls import Completion, Reply, Request


class FunctionModel(Model):
    """A model for tests: `function(request)`, sync or async, gives the text of one sample.

    `request.index` tells the samples of one prompt apart. Tokens are estimated, and nothing is
    cached unless `cache_dir` is given.
    """

    def __init__(
        self,
        function: Callable[[Request], str | Awaitable[str]],
        *,
        name: str = "function",
        **options: Unpack[ModelOptions],
    ) -> None:
        options.setdefault("cache", options.get("cache_dir") is not None)
        super().__init__(name, **options)
        self.function = function

    async def complete(self, request: Request) -> Reply:
        """Call the function once for each sample."""
        completions = []
        for index in range(request.index, request.index + request.n):
            text = self.function(replace(request, n=1, index=index))
            completions.append(Completion(text if not inspect.isawaitable(text) else await text))
        return Reply(completions)
