"""Which requests get in. They need the key or, where there is none, to be from this machine."""

import base64
import hmac
import ipaddress
import re
from contextlib import suppress
from functools import lru_cache

import anyio
from starlette.requests import Request

from tot.serve.errors import ApiError
from tot.serve.replies import TRANSFER_SECONDS

_PORT = re.compile(r":\d+$")
_ASK_THE_BROWSER = {"www-authenticate": 'Basic realm="The password is the API key"'}


@lru_cache(maxsize=64)
def is_loopback(host: str) -> bool:
    """Tell whether a name or an address can only mean this machine. No name is looked up."""
    with suppress(ValueError):
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    return host.lower() == "localhost"


def require_key(request: Request, key: str, *, is_page: bool) -> None:
    """Check the bearer token. A page also takes the key as a password, which a browser asks for.

    Nothing that spends takes a password, since a browser would add it to any site's requests.
    """
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    given = b""
    if scheme.lower() == "bearer":
        given = token.strip().encode("latin-1")
    elif scheme.lower() == "basic" and is_page:
        with suppress(ValueError):
            given = base64.b64decode(token).partition(b":")[2]
    if not hmac.compare_digest(given, key.encode()):
        headers = _ASK_THE_BROWSER if is_page else {"www-authenticate": "Bearer"}
        message = "The API key is missing or wrong. It is this server's own, not the model's."
        raise ApiError(401, message, code="invalid_api_key", headers=headers)


def require_local(request: Request) -> None:
    """Refuse another machine, a web page, and a page whose name was pointed at this machine."""
    host, origin = request.headers.get("host", ""), request.headers.get("origin")
    if request.client and not is_loopback(request.client.host):
        cause = "from another machine"
    elif not is_loopback(_PORT.sub("", host)):
        cause = "whose Host is not localhost or a loopback address"
    elif origin is not None and origin != f"http://{host}":
        cause = "with another Origin, such as a web page's"
    else:
        return
    message = f"This server has no key (--api-key), so it takes no request {cause}."
    raise ApiError(403, message, code="not_local")


async def read_body(request: Request, most: int) -> bytes:
    """Return a JSON body of at most so many bytes, or raise `ApiError`."""
    # A web page can send a form or plain text to any address without asking, but not JSON.
    kind = request.headers.get("content-type", "").partition(";")[0]
    if kind.strip().lower() != "application/json":
        raise ApiError(415, "The Content-Type must be application/json.")
    _require_size(int(request.headers.get("content-length", 0)), most)
    body = bytearray()
    with anyio.move_on_after(TRANSFER_SECONDS):
        async for part in request.stream():
            body += part
            _require_size(len(body), most)
        return bytes(body)
    raise ApiError(408, f"The request did not arrive within {TRANSFER_SECONDS} seconds.")


def _require_size(size: int, most: int) -> None:
    if size > most:
        raise ApiError(413, f"A request may be at most {most:,} bytes.", code="body_too_large")
