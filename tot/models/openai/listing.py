"""Asking a server which models it has. This does without the SDK, which is slow to import."""

from collections.abc import Mapping
from typing import Any

import anyio
import anyio.to_thread

from tot.models.openai.endpoint import Endpoint
from tot.models.openai.failures import Failure, read_json
from tot.models.openai.response import read_response

_TIMEOUT = 15.0


async def list_models(endpoint: Endpoint) -> list[str]:
    """Return the names of a server's models, or raise `Failure`."""
    client = await anyio.to_thread.run_sync(_make_client, endpoint.headers)
    import httpx2

    endpoint.guard_log("httpx2")
    request = client.build_request("GET", f"{endpoint.url}/models", params=endpoint.query)
    try:
        async with client:
            with anyio.fail_after(_TIMEOUT):
                response = await read_response(await client.send(request, stream=True))
    except (httpx2.HTTPError, TimeoutError) as error:
        raise Failure("unreachable", str(error) or "no answer in time") from None
    models = read_json(response).get("data", ())
    if not isinstance(models, list | None):
        raise Failure("garbled", "its list of models is not one")
    names = [model.get("id") for model in models or () if isinstance(model, dict)]
    return sorted({name for name in names if isinstance(name, str) and name.strip()})


def _make_client(headers: Mapping[str, str]) -> Any:
    import httpx2  # it and its certificates take a tenth of a second

    return httpx2.AsyncClient(headers=headers, timeout=None)
