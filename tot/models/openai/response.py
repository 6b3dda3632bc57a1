"""An HTTP response, read up to a limit."""

import json
import re
from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass
from typing import Any

from tot.models.sending.failures import LONGEST_MESSAGE, Failure, classify

MAX_REPLY_BYTES = 32 * 2**20


@dataclass(frozen=True, slots=True, repr=False)
class Response:
    """What a server sent. `body` is None if it passed `MAX_REPLY_BYTES`."""

    status: int
    headers: Mapping[str, str]
    body: bytes | None


async def read_body(chunks: AsyncIterator[bytes]) -> bytes | None:
    """Join a body's chunks, unless they pass the limit."""
    body = bytearray()
    async for chunk in chunks:
        body += chunk
        if len(body) > MAX_REPLY_BYTES:
            return None
    return bytes(body)


def read_json(response: Response) -> dict[str, Any]:
    """Return the JSON object of a successful response, or raise `Failure`."""
    succeeded = 200 <= response.status < 300
    if response.body is None and succeeded:
        raise Failure("oversized", f"the reply is larger than {MAX_REPLY_BYTES // 2**20} MB")
    text = (response.body or b"").decode(errors="replace").removeprefix("\ufeff")
    try:
        data = json.loads(text, strict=False)
    except (ValueError, RecursionError):
        data = None
    if isinstance(data, list) and data:  # Gemini wraps its errors so
        data = data[0]
    if 300 <= response.status < 400:
        target = response.headers.get("location", "").partition("?")[0]
        raise Failure("not_found", f"it redirects to {target}", status=response.status)
    if not isinstance(data, dict):
        words = re.sub(r"<[^<>]*>", " ", text.strip()[:LONGEST_MESSAGE])
        if succeeded:
            raise Failure("garbled", f"not JSON: {words}" if words else "an empty body")
        raise classify(words, response.status, response.headers)
    if not succeeded or (not data.get("choices") and (data.get("error") or "message" in data)):
        raise classify(data.get("error") or data, response.status, response.headers)
    return data
