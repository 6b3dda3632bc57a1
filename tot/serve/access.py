"""Who may ask: anyone with the key or, where there is none, programs on this machine."""

import base64
import hmac
import ipaddress
import re
from contextlib import suppress
from functools import lru_cache

from starlette.requests import Request

from tot.serve.errors import ApiError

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
