"""What a failed request means: try again, adapt, give up one branch, or stop."""

import math
import re
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from enum import Enum
from typing import Any

from tot.base.errors import ModelError
from tot.base.text import printable
from tot.core.usage import Usage

LONGEST_MESSAGE = 4_000

_LONGEST_QUOTE = 400
_GATEWAY_GAVE_UP = (504, 524)  # the model behind it may have gone on


class Cause(Enum):
    """Why an attempt failed, as the rest of a sentence that begins with the model's name."""

    KEY = "refused the API key"
    QUOTA = "has no credit or quota left"
    NOT_FOUND = "was not found"
    TOO_LONG = "found the prompt too long"
    FILTERED = "withheld its reply by a content filter"
    OVERSIZED = "sent too much"
    REJECTED = "rejected the request"
    RATE = "is at its rate limit"
    CROWDED = "has no room for this call"
    BAD_SAMPLE = "wrote what its server could not read"
    GARBLED = "did not answer with a chat completion"
    UNREACHABLE = "cannot be reached"
    OUTAGE = "failed"


_FATAL = (Cause.KEY, Cause.QUOTA, Cause.NOT_FOUND)
_UNAVAILABLE = (Cause.RATE, Cause.CROWDED, Cause.GARBLED, Cause.UNREACHABLE, Cause.OUTAGE)
# Patterns for an error's "STATUS type code message". The first that is found gives the cause.
_SIGNS = {
    # OpenRouter holds credit for the requests in flight, and llama.cpp's slots share their memory.
    "in_flight_budget|in-flight requests": Cause.CROWDED,
    "^5.*(context size has been exceeded|kv cache)": Cause.CROWDED,
    # Groq checks what the model wrote, and reports a bad sample as a bad request.
    "json_validate_failed|tool_use_failed|failed_generation|parse_failed": Cause.BAD_SAMPLE,
    "^402|insufficient(_quota| balance| credits)|credit.balance.(exhausted|is too)": Cause.QUOTA,
    "billing_(not_active|hard_limit)|blocked_api_access|key limit exceeded": Cause.QUOTA,
    "(spend|organization_usage)_limit_exceeded|api usage limit": Cause.QUOTA,
    "spend(ing)? (limit|cap)": Cause.QUOTA,
    "^401": Cause.KEY,
    "^413|context[ _](length|size|window)|maximum (context|model length)": Cause.TOO_LONG,
    "(prompt|input) is too long|request too large|input token count": Cause.TOO_LONG,
    "reduce the length|string_above_max_length": Cause.TOO_LONG,
    "^429|^200.*rate.limit": Cause.RATE,
    # llama.cpp answers such requests with a 500.
    "^500.*(is not supported|unsupported param|one completion choice|n_cmpl)": Cause.REJECTED,
    "^500.*(requires --jinja|response prefill)": Cause.REJECTED,
    "^(5|408|409|425|498)": Cause.OUTAGE,
    "content[ _](filter|policy|management|exists risk)|moderation|flagged": Cause.FILTERED,
    "invalid_api_key|api key (not valid|expired)|(valid|incorrect) api key": Cause.KEY,
    # OpenRouter has the model, but not with these settings.
    "no endpoints found that": Cause.REJECTED,
    "^(404|405|410)|model_(not_found|decommissioned)|deploymentnotfound": Cause.NOT_FOUND,
    "(invalid|not a valid|unknown|no such) model|model not exist": Cause.NOT_FOUND,
    r"model \S+ (is |was )?(not found|does not exist)": Cause.NOT_FOUND,
    r"model \S+ (has been|is|was) (deprecated|decommissioned|retired)": Cause.NOT_FOUND,
    r"model \S+ (has been|is|was) (shut down|no longer)": Cause.NOT_FOUND,
    "^(403|407)": Cause.KEY,
    "^[^2]|invalid_request": Cause.REJECTED,
}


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


@dataclass(eq=False, repr=False)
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

    cause: Cause
    message: str
    status: int | None = None
    parameter: str = ""
    wait: float | None = None
    attempts: int = 1
    was_alone: bool = False
    may_be_billed: bool = False
    usage: Usage | None = None
    retry_in: float | None = None

    def __post_init__(self) -> None:
        self.args = (self.cause,)  # so that no traceback shows the message
        if self.cause in (Cause.OUTAGE, Cause.FILTERED):
            self.may_be_billed |= self.status in (None, *_GATEWAY_GAVE_UP)
        self.may_be_billed |= self.cause in (Cause.GARBLED, Cause.OVERSIZED, Cause.BAD_SAMPLE)

    @property
    def may_pass(self) -> bool:
        """Whether the same request could succeed later."""
        return self.cause in (*_UNAVAILABLE, Cause.BAD_SAMPLE)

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
        what = what or self.cause.value
        if self.attempts > 1:
            what += f" after {self.attempts} attempts"
        if self.cause is Cause.RATE and self.wait:
            remedy = f"It asks for a wait of {self.wait:,.0f} s. {remedy}"
        is_fatal, is_outage = self.cause in _FATAL, self.cause in _UNAVAILABLE
        error = (LostReply if self.may_be_billed or self.usage else ModelError)(
            f"{subject} {what} ({': '.join(filter(None, (status, said)))}). {remedy}".strip(),
            kind="fatal" if is_fatal else "unavailable" if is_outage else "request",
            summary=f"{what} ({status})" if status else what,
            code="context_length_exceeded" if self.cause is Cause.TOO_LONG else None,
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
    text = f"{status or 200} {labels} {message}".lower()
    cause = next((_SIGNS[sign] for sign in _SIGNS if re.search(sign, text, re.S)), Cause.OUTAGE)
    return Failure(
        cause,
        message,
        status=status or None,
        parameter=str(fields.get("param") or "")[:100],
        wait=_wait_asked(headers, message),
        may_be_billed=began and cause is Cause.OUTAGE,
    )


def _message_of(fields: dict[str, Any]) -> str:
    parts = [fields.get("message") or fields.get("detail") or ""]
    if isinstance(metadata := fields.get("metadata"), dict):  # OpenRouter quotes its provider
        parts.append(metadata.get("raw") or metadata.get("reason") or "")
    if isinstance(parts[0], list):  # FastAPI's list of faults, which also repeats the request
        faults = [fault for fault in parts[0] if isinstance(fault, dict)]
        parts = [f"{fault.get('loc')}: {fault.get('msg')}" for fault in faults]
    return " ".join(map(str, parts)).strip()[:LONGEST_MESSAGE]


def _wait_asked(headers: Mapping[str, str], message: str) -> float | None:
    retry_after = headers.get("retry-after", "")
    waits = [(headers.get("retry-after-ms", ""), 0.001), (retry_after, 1)]
    waits += [(text, 1) for text in re.findall(r"(?:retry|try again) in ([\d.]+)s\b", message)]
    for text, scale in waits:
        with suppress(ValueError):
            if 0 <= float(text) < math.inf:
                return float(text) * scale
    with suppress(ValueError, OverflowError):
        return max(0.0, parsedate_to_datetime(retry_after).timestamp() - time.time())
    return None
