"""An HTTP response, read up to a limit."""

from collections.abc import Mapping
from contextlib import aclosing
from dataclasses import dataclass
from typing import Any

import anyio

MAX_REPLY_BYTES = 32 * 2**20


@dataclass(frozen=True, slots=True, repr=False)
class Response:
    """What a server sent. `body` is None if it passed `MAX_REPLY_BYTES`."""

    status: int
    headers: Mapping[str, str]
    body: bytes | None


async def read_response(stream: Any) -> Response:
    """Read and close a streamed response of httpx2, or of httpx in a user's client."""
    body = bytearray()
    try:
        async with aclosing(stream.aiter_bytes()) as chunks:
            async for chunk in chunks:
                body += chunk
                if len(body) > MAX_REPLY_BYTES:
                    return Response(stream.status_code, stream.headers, None)
    finally:
        if not stream.is_closed:
            with anyio.CancelScope(shield=True):
                await stream.aclose()
    return Response(stream.status_code, stream.headers, bytes(body))
