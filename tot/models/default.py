"""Which model a name, or no name, stands for."""

import inspect
import os
from pathlib import Path
from typing import Any

from tot.base.errors import InputError
from tot.models.base import Model, ModelOptions
from tot.models.cache import cache_key
from tot.models.openai import OpenAIModel
from tot.models.openai.replies import listed_models
from tot.models.prices import Price
from tot.models.sending.failures import Cause, Failure

CHEAP_DEFAULT = "gpt-5.4-mini"  # it does not reason unless asked, so tasks' token limits suit it

_PREFERRED = (CHEAP_DEFAULT, "gpt-4.1-mini")  # a gateway may list only the older one
_NAME_IT = "Name one with --model, TOT_MODEL or model=."
_COMMON_OPTIONS = ModelOptions.__optional_keys__ | {"small"}
_SERVER_OPTIONS = inspect.signature(OpenAIModel).parameters.keys() - {"name", "options", "small"}


async def find_model(name: str | None = None, **options: Any) -> Model:
    """Make the model that `name` stands for, with `options` for its constructor.

    `"local"` is the embedded model, and `"local:SOURCE"` the same with a GGUF file or Hugging Face
    repository of your own. With no name: `TOT_MODEL`; else the only model that the server at
    `base_url` or `OPENAI_BASE_URL` has; else, with `OPENAI_API_KEY`, gpt-5.4-mini; else `"local"`.
    """
    options = {option: value for option, value in options.items() if value is not None}
    if unknown := options.keys() - _SERVER_OPTIONS - _COMMON_OPTIONS:
        raise InputError(f"a model has no setting named {min(unknown)!r}")
    name = (name or os.environ.get("TOT_MODEL") or "").strip()
    if not name and "client" in options:
        raise InputError(f"a client needs the name of a model. {_NAME_IT}")
    has_server = bool(options.get("base_url") or os.environ.get("OPENAI_BASE_URL"))
    if not name and has_server:
        return OpenAIModel(await _only_model(options), **options)
    if not name:
        has_key = options.get("api_key") or os.environ.get("OPENAI_API_KEY", "").strip()
        name = CHEAP_DEFAULT if has_key else "local"
    if name == "local" or name.startswith("local:"):
        return _local_model(name.partition(":")[2] or None, options)
    # llama-server names its model after the file.
    is_gguf = name.lower().endswith(".gguf") and not options.keys() & {"base_url", "client"}
    if is_gguf and (not has_server or Path(name).expanduser().is_file()):
        return _local_model(name, options)
    return OpenAIModel(name, **options)


def _local_model(source: str | None, options: dict[str, Any]) -> Model:
    if misplaced := options.keys() & _SERVER_OPTIONS:
        raise InputError(
            f"{min(misplaced)} is a setting for servers, and the embedded model runs in this "
            "process. Leave it out, or name a server's model."
        )
    from tot.models.local import LocalModel

    return LocalModel(source, **options)


async def _only_model(options: dict[str, Any]) -> str:
    """Ask the server, and keep its answer in the cache for when it cannot be asked."""
    options = options | {"price": Price(0, 0)}  # so that none is looked up
    async with OpenAIModel("the server", **options) as server:
        endpoint, client = server._endpoint, server.open_clients.current
        if endpoint.is_openai:
            return CHEAP_DEFAULT
        await client.open()
        key = cache_key("only model", endpoint.identity)
        remembered = client.cache.get(key) if client.cache else None
        name = await _ask(server, remembered)
        if client.cache and name != remembered:
            client.cache.put({key: name}, replace=True)
        return name


async def _ask(server: OpenAIModel, remembered: str | None) -> str:
    endpoint = server._endpoint
    if server.offline:
        if remembered is None:
            raise InputError(f"offline, and the cache knows no model of {endpoint}. {_NAME_IT}")
        return remembered
    try:
        names = sorted(listed_models(await server._get("models")))
    except Failure as caught:
        failure = caught
    else:
        if chosen := names if len(names) == 1 else [name for name in _PREFERRED if name in names]:
            return chosen[0]
        shown = ", ".join(map(repr, names[:12])) + (", ..." if len(names) > 12 else "")
        listed = f"{len(names)} models: {endpoint.redact(shown)}" if names else "no model"
        raise InputError(f"{endpoint} lists {listed}. {_NAME_IT}")
    if failure.may_pass and remembered is not None:
        return remembered
    if failure.cause is Cause.NOT_FOUND and endpoint.key_setting:
        return CHEAP_DEFAULT
    raise endpoint.explain(failure, "The list of models")
