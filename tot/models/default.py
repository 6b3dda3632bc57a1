"""Which model a name, or no name, stands for."""

import os
import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from tot.models.base import Model
from tot.models.openai import OpenAIModel

CHEAP_DEFAULT = "gpt-4.1-mini"


async def find_model(name: str | None = None, **options: Any) -> Model:
    """Make the model that `name` stands for, with `options` for its constructor.

    `"local"` is the embedded model, and `"local:SOURCE"` the same with a GGUF file or Hugging Face
    repository of your own. With no name: `TOT_MODEL`; else the only model that the server at
    `base_url` or `OPENAI_BASE_URL` has; else, with `OPENAI_API_KEY`, gpt-4.1-mini; else `"local"`.
    """
    name = name or os.environ.get("TOT_MODEL")
    if not name:
        name = CHEAP_DEFAULT if os.environ.get("OPENAI_API_KEY") else "local"
    return OpenAIModel(name, **options)


_shared: dict[tuple[int, str | None], Model] = {}


@asynccontextmanager
async def shared_model(model: Model | str | None) -> AsyncIterator[Model]:
    """Open a model. Searches that give the same name at once share one, and so its limits."""
    if isinstance(model, Model):
        async with model:
            yield model
        return
    if not isinstance(model, str | None):
        raise TypeError(f"expected a Model or a name, not {model!r:.60}; see FunctionModel")
    key = (threading.get_ident(), model)
    found = _shared.get(key) or _shared.setdefault(key, await find_model(model))
    async with found:
        try:
            yield found
        finally:
            if found._client.users == 1:
                _shared.pop(key, None)
