"""From a library's exception to a `Failure`."""

import re
from collections.abc import Mapping

from tot.models.sending.failures import Cause, Failure, classify

# For an error with no HTTP status: the names that libraries give their exception classes.
_CLASS_NAMES: dict[Cause, str] = {
    "too_long": r"ContextOverflow|ContextWindow",
    "filtered": r"ContentFilter|Refusal",
    "quota": r"Quota",
    "key": r"Authentication|PermissionDenied",
    "not_found": r"ModelNotFound",
    "rate": r"RateLimit|Throttling",
    "unreachable": r"Connect|Timeout|TransportError",
    "garbled": r"JSONDecode|(Empty|Invalid)Response|IncompleteStream|UnexpectedModelBehavior",
    "rejected": r"Rejected|InvalidRequest",
    "outage": r"ModelAPIError",
}
# LangChain raises built-in exceptions for a 200 that is no chat completion.
_NO_COMPLETION = re.compile(r"'choices'|Unexpected response type")


def read_error(error: BaseException) -> Failure | None:
    """Return what a library's exception says of the call, or None if it is not about the call."""
    if isinstance(error, ExceptionGroup):  # every model of a fallback failed
        failures = list(filter(None, map(read_error, error.exceptions)))
        return max(failures, key=lambda failure: failure.may_pass, default=None)
    response = getattr(error, "response", None)
    status = getattr(error, "status_code", None) or getattr(response, "status_code", None)
    body = getattr(error, "body", None) or (error.args and error.args[0])
    fields = body.get("error", body) if isinstance(body, dict) else None
    if isinstance(status, int) and status >= 400:
        headers = getattr(error, "headers", None) or getattr(response, "headers", None)
        return classify(fields or str(error), status, headers or {})
    if isinstance(fields, Mapping) and "message" in fields:  # an error inside a 200
        failure = classify(fields, 200, {})
        failure.status = None
        return failure
    names = " ".join(kind.__name__ for kind in type(error).__mro__)
    for cause, pattern in _CLASS_NAMES.items():
        if re.search(pattern, names):
            return Failure(cause, str(error) or type(error).__name__)
    if isinstance(error, TypeError) and "unexpected keyword argument" in str(error):
        return Failure("rejected", str(error))  # the provider's client has no such setting
    return Failure("garbled", str(error)) if _NO_COMPLETION.search(str(error)) else None
