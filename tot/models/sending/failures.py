"""What a failed request means: try again, adapt, give up one branch, or stop."""

import math
import re
import time
from collections.abc import Callable, Mapping
from email.utils import parsedate_to_datetime
from typing import Any, Literal, TypeAlias

from tot.base.errors import ModelError
from tot.base.text import printable
from tot.core.usage import Usage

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

_WHAT_HAPPENED: dict[Cause, str] = {
    "key": "refused the API key",
    "quota": "has no credit or quota left",
    "not_found": "was not found",
    "too_long": "found the prompt too long",
    "filtered": "withheld its reply by a content filter",
    "oversized": "sent too much",
    "rejected": "rejected the request",
    "rate": "is at its rate limit",
    "crowded": "has no room for this call",
    "bad_generation": "wrote what its server could not read",
    "garbled": "did not answer with a chat completion",
    "unreachable": "cannot be reached",
    "outage": "failed",
}
_LONGEST_QUOTE = 400
_MAY_PASS = ("rate", "crowded", "bad_generation", "garbled", "unreachable", "outage")
_GATEWAY_GAVE_UP = (504, 524)  # the model behind it may have gone on
LONGEST_MESSAGE = 4_000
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


class LostReply(ModelError):
    """A request gave no usable reply, and may have been billed all the same.

    Attributes:
        usage: What the server counted, if it said.
        retry_in: The seconds after which to send it again; None if it has failed for good.
        attempts: How many of the call's attempts have failed.
    """

    usage: Usage | None = None
    retry_in: float | None = None
    attempts = 0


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
        may_be_billed: The server may have worked on the request.
        usage: What the server counted for it, if it said.
        retry_in: Set when the retry is left to the caller; see `CallerRetries`.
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
        broke_off = cause in ("outage", "filtered") and status in (None, *_GATEWAY_GAVE_UP)
        self.may_be_billed = broke_off or cause in ("garbled", "oversized", "bad_generation")
        self.usage: Usage | None = None
        self.retry_in: float | None = None

    @property
    def may_pass(self) -> bool:
        """Whether the same request could succeed later."""
        return self.cause in _MAY_PASS

    @property
    def complaint(self) -> str:
        """The server's words, after the field that it blamed."""
        return f"{self.parameter}: {self.message}"

    def explain(
        self, subject: str, redact: Callable[[str], str], remedy: str = "", what: str = ""
    ) -> ModelError:
        """Say what happened to `subject`, in the server's words too, and what would fix it."""
        words = " ".join(redact(self.message).split())
        said = printable(words if len(words) <= _LONGEST_QUOTE else words[:_LONGEST_QUOTE] + "...")
        status = f"HTTP {self.status}" if self.status else ""
        what = what or _WHAT_HAPPENED[self.cause]
        if self.attempts > 1:
            what += f" after {self.attempts} attempts"
        if self.cause == "rate" and self.wait:
            remedy = f"It asks for a wait of {self.wait:,.0f} s. {remedy}"
        is_fatal = self.cause in ("key", "quota", "not_found")
        is_outage = self.may_pass and self.cause != "bad_generation"
        error = (LostReply if self.may_be_billed or self.usage else ModelError)(
            f"{subject} {what} ({': '.join(filter(None, (status, said)))}). {remedy}".strip(),
            kind="fatal" if is_fatal else "unavailable" if is_outage else "request",
            summary=f"{what} ({status})" if status else what,
            code="context_length_exceeded" if self.cause == "too_long" else None,
        )
        if isinstance(error, LostReply):
            error.usage, error.retry_in, error.attempts = self.usage, self.retry_in, self.attempts
        return error


def classify(error: object, status: int, headers: Mapping[str, str]) -> Failure:
    """Make sense of an error, as an object or as text, in any server's dialect."""
    fields = error if isinstance(error, dict) else {"message": error}
    message = _message_of(fields)
    if began := status < 300:  # an error inside a 200 has its true status within
        code = str(fields.get("code") or fields.get("status"))
        status = int(code) if re.fullmatch("[45][0-9][0-9]", code) else 0
    labels = " ".join(str(fields.get(name) or "")[:100] for name in ("type", "code"))
    failure = Failure(
        _cause_of(status, f"{labels} {message}".lower()),
        message,
        status=status or None,
        parameter=str(fields.get("param") or "")[:100],
        wait=_wait_asked(headers, message),
    )
    failure.may_be_billed |= began and failure.cause == "outage"
    return failure


def _message_of(fields: dict[str, Any]) -> str:
    parts = [fields.get("message") or fields.get("detail") or ""]
    if isinstance(metadata := fields.get("metadata"), dict):  # OpenRouter quotes its provider
        parts.append(metadata.get("raw") or metadata.get("reason") or "")
    if isinstance(parts[0], list):  # FastAPI's list of faults, which also repeats the request
        faults = [fault for fault in parts[0] if isinstance(fault, dict)]
        parts = [f"{fault.get('loc')}: {fault.get('msg')}" for fault in faults]
    return " ".join(map(str, parts)).strip()[:LONGEST_MESSAGE]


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
