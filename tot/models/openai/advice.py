"""The error that the user reads when a request has failed for good."""

from tot.base.errors import ModelError
from tot.base.text import printable
from tot.models.openai.endpoint import Endpoint
from tot.models.openai.failures import Failure

_LONGEST_QUOTE = 400
_NAME_ANOTHER = (
    "If the name is wrong or the model is gone, name another: --model, TOT_MODEL, model=."
)


def explain(failure: Failure, endpoint: Endpoint, name: str) -> ModelError:
    """Say what happened, in the server's words too, and which setting would mend it."""
    words = " ".join(endpoint.redact(failure.message).split())
    said = printable(words if len(words) <= _LONGEST_QUOTE else words[:_LONGEST_QUOTE] + "...")
    detail = ": ".join(filter(None, (f"HTTP {failure.status}" if failure.status else "", said)))
    what, remedy = _describe(failure, endpoint)
    tries = f" after {failure.attempts} attempts" if failure.attempts > 1 else ""
    message = f"{name} at {endpoint} {what}{tries} ({detail}). {remedy}".strip()
    summary = f"{what}{tries}" + (f" (HTTP {failure.status})" if failure.status else "")
    if failure.cause in ("key", "quota", "not_found"):
        return ModelError(message, kind="fatal", summary=summary)
    is_outage = failure.may_pass and failure.cause != "bad_generation"
    return ModelError(message, kind="unavailable" if is_outage else "request", summary=summary)


def _describe(failure: Failure, endpoint: Endpoint) -> tuple[str, str]:
    check_url = "Check base_url (--base-url, OPENAI_BASE_URL), which usually ends in /v1."
    match failure.cause:
        case "key" if endpoint.key_setting is None:
            variable = "AZURE_OPENAI_API_KEY" if endpoint.is_azure else "OPENAI_API_KEY"
            return "needs an API key", f"Set {variable}, or pass api_key."
        case "key":
            return "refused the API key", f"Check {endpoint.key_setting}, and what it may use."
        case "quota":
            return "has no credit or quota left", "Add some, or use another key (OPENAI_API_KEY)."
        case "not_found":
            return "was not found", f"{_NAME_ANOTHER} {check_url}"
        case "too_long":
            return "found the prompt too long", "Shorten it, or lower max_tokens (--max-tokens)."
        case "filtered":
            return "withheld its reply by a content filter", ""
        case "oversized":
            return "sent too much", "Lower max_tokens (--max-tokens), or ask for fewer samples."
        case "rejected":
            return "rejected the request", ""
        case "rate":
            wait = f"It asks for a wait of {failure.wait:,.0f} s. " if failure.wait else ""
            limits = "requests_per_minute or tokens_per_minute"
            return "is at its rate limit", f"{wait}Set {limits}, or lower concurrency."
        case "crowded" if failure.status == 402:
            return "has too little credit for this call", "Add some, or lower max_tokens."
        case "crowded":
            return "has no room for this call", "Give the server more context, or lower max_tokens."
        case "bad_generation":
            return "wrote what its server could not read", "A higher max_tokens may help."
        case "garbled":
            return "did not answer with a chat completion", check_url
        case "unreachable":
            return "cannot be reached", f"Is the server running? {check_url}"
        case "outage":
            return "failed", "Try again later, or raise retries or timeout."
