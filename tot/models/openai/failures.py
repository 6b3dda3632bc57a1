"""What a failed request means: try again, adapt, give up one branch, or stop."""

import json
import math
import re
import time
from collections.abc import Mapping
from email.utils import parsedate_to_datetime
from typing import Any, Literal, TypeAlias

from tot.models.openai.response import MAX_REPLY_BYTES, Response

Cause: TypeAlias = Literal[
    "key",
    "quota",
    "not_found",
    "too_long",
    "filtered",
    "oversized",
    "rejected",
    "rate",
    "crowded",
    "bad_generation",
    "garbled",
    "unreachable",
    "outage",
]

_MAY_PASS = ("rate", "crowded", "bad_generation", "garbled", "unreachable", "outage")
_LONGEST_MESSAGE = 4_000
_NO_CREDIT = re.compile(
    r"insufficient_quota|credit_balance_exhausted|billing_not_active|_spend_limit_exceeded"
    r"|organization_usage_limit_exceeded|billing_hard_limit|credit balance is too low"
    r"|insufficient (balance|credits)|api usage limit|spend(ing)? (limit|cap)|key limit exceeded"
    r"|blocked_api_access"
)
# OpenRouter holds credit for the requests in flight, and llama.cpp's slots share their memory.
_TOO_MUCH_IN_FLIGHT = re.compile(r"in_flight_budget|in-flight requests")
_POOL_IS_FULL = re.compile(r"context size has been exceeded|kv cache")
# Groq checks what the model wrote, and reports a bad sample as a bad request.
_BAD_GENERATION = re.compile(r"json_validate_failed|tool_use_failed|failed_generation|parse_failed")
_BAD_KEY = re.compile(
    r"invalid_api_key|api key (not valid|expired)|(invalid|valid|incorrect) api key"
)
_NO_MODEL = re.compile(
    r"model_not_found|model_decommissioned|deploymentnotfound|model not exist|not a valid model"
    r"|(invalid|unknown|no such) model|model \S+ (is |was )?(not found|does not exist)"
    r"|model \S+ (has been|is|was) (deprecated|decommissioned|retired|shut down|no longer)"
)
_TOO_LONG = re.compile(
    r"context[ _](length|size|window)|maximum context|(prompt|input) is too long|request too large"
    r"|input token count|reduce the length|maximum model length|string_above_max_length"
)
# llama.cpp answers such requests with a 500.
_REJECTED_AS_500 = re.compile(
    "is not supported|unsupported param|one completion choice|n_cmpl"
    "|requires --jinja|response prefill"
)
_FILTERED = re.compile(r"content[ _](filter|policy|management|exists risk)|moderation|flagged")


class Failure(Exception):
    """One attempt at a request failed.

    Attributes:
        cause: What kind of trouble it is.
        message: The server's words, which may hold a key.
        status: The HTTP status, if that told of the failure.
        parameter: The request field that the server blamed, if it did so apart from its message.
        wait: The seconds that the server asked us to wait, if it did.
        attempts: How many attempts have failed, this one included.
        was_alone: No other request of this model was in flight with it.
    """

    def __init__(
        self,
        cause: Cause,
        message: str,
        *,
        status: int | None = None,
        parameter: str = "",
        wait: float | None = None,
    ) -> None:
        super().__init__(cause)
        self.cause = cause
        self.message = message
        self.status = status
        self.parameter = parameter
        self.wait = wait
        self.attempts = 1
        self.was_alone = False

    @property
    def may_pass(self) -> bool:
        """Whether the same request could succeed later."""
        return self.cause in _MAY_PASS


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
        words = re.sub(r"<[^<>]*>", " ", text.strip()[:_LONGEST_MESSAGE])
        if succeeded:
            raise Failure("garbled", f"not JSON: {words}" if words else "an empty body")
        raise classify(words, response.status, response.headers)
    if not succeeded or (not data.get("choices") and (data.get("error") or "message" in data)):
        raise classify(data.get("error") or data, response.status, response.headers)
    return data


def classify(error: object, status: int, headers: Mapping[str, str]) -> Failure:
    """Make sense of an error, as an object or as text, in any server's dialect."""
    fields = error if isinstance(error, dict) else {"message": error}
    message = _message_of(fields)
    if status < 300:  # an error inside a 200 has its true status within
        code = str(fields.get("code") or fields.get("status"))
        status = int(code) if re.fullmatch("[45][0-9][0-9]", code) else 0
    labels = " ".join(str(fields.get(name) or "")[:100] for name in ("type", "code"))
    return Failure(
        _cause_of(status, f"{labels} {message}".lower()),
        message,
        status=status or None,
        parameter=str(fields.get("param") or "")[:100],
        wait=_wait_asked(headers, message),
    )


def _message_of(fields: dict[str, Any]) -> str:
    parts = [fields.get("message") or fields.get("detail") or ""]
    if isinstance(metadata := fields.get("metadata"), dict):  # OpenRouter quotes its provider
        parts.append(metadata.get("raw") or metadata.get("reason") or "")
    if isinstance(parts[0], list):  # FastAPI's list of faults, which also repeats the request
        faults = [fault for fault in parts[0] if isinstance(fault, dict)]
        parts = [f"{fault.get('loc')}: {fault.get('msg')}" for fault in faults]
    return " ".join(map(str, parts)).strip()[:_LONGEST_MESSAGE]


def _cause_of(status: int, text: str) -> Cause:
    if _TOO_MUCH_IN_FLIGHT.search(text) or (status >= 500 and _POOL_IS_FULL.search(text)):
        return "crowded"
    if _BAD_GENERATION.search(text):
        return "bad_generation"
    if status == 402 or _NO_CREDIT.search(text):
        return "quota"
    if status == 401:
        return "key"
    if status == 413 or _TOO_LONG.search(text):
        return "too_long"
    if status == 429 or (not status and re.search("rate.limit", text)):
        return "rate"
    if status == 500 and _REJECTED_AS_500.search(text):
        return "rejected"
    if status >= 500 or status in (408, 409, 425, 498):
        return "outage"
    if _FILTERED.search(text):
        return "filtered"
    if (status in (403, 407) and not _NO_MODEL.search(text)) or _BAD_KEY.search(text):
        return "key"
    if "no endpoints found that" in text:  # OpenRouter has the model, but not with these settings
        return "rejected"
    if status in (404, 405, 410) or _NO_MODEL.search(text):
        return "not_found"
    return "rejected" if status or "invalid_request" in text else "outage"


def _wait_asked(headers: Mapping[str, str], message: str) -> float | None:
    in_words = re.search(r"(?:retry|try again) in ([\d.]+)s\b", message)
    for text, scale in (
        (headers.get("retry-after-ms"), 0.001),
        (headers.get("retry-after"), 1),
        (in_words and in_words[1], 1),
    ):
        if text and (seconds := _seconds(text)) is not None:
            return seconds * scale
    return None


def _seconds(text: str) -> float | None:
    try:
        seconds = float(text)
    except ValueError:
        try:
            return max(0.0, parsedate_to_datetime(text).timestamp() - time.time())
        except (ValueError, OverflowError):
            return None
    return seconds if 0 <= seconds < math.inf else None
