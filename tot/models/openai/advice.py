"""Which setting would mend a request that has failed for good."""

from tot.base.errors import ModelError
from tot.models.openai.endpoint import Endpoint
from tot.models.sending.failures import Cause, Failure

_CHECK_URL = "Check base_url (--base-url, OPENAI_BASE_URL), which usually ends in /v1."
_REMEDIES: dict[Cause, str] = {
    "quota": "Add some, or use another key (OPENAI_API_KEY).",
    "not_found": "If the name is wrong or the model is gone, name another: "
    f"--model, TOT_MODEL, model=. {_CHECK_URL}",
    "too_long": "Shorten it, or lower max_tokens (--max-tokens).",
    "oversized": "Lower max_tokens (--max-tokens), or ask for fewer samples.",
    "rate": "Set requests_per_minute or tokens_per_minute, or lower concurrency.",
    "crowded": "Give the server more context, or lower max_tokens.",
    "bad_generation": "A higher max_tokens may help.",
    "garbled": _CHECK_URL,
    "unreachable": f"Is the server running? {_CHECK_URL}",
    "outage": "Try again later, or raise retries or timeout.",
}


def explain(failure: Failure, endpoint: Endpoint, name: str) -> ModelError:
    """Word a failure of the model `name` at an endpoint."""
    what, remedy = "", _REMEDIES.get(failure.cause, "")
    if failure.cause == "key" and endpoint.key_setting is None:
        variable = "AZURE_OPENAI_API_KEY" if endpoint.is_azure else "OPENAI_API_KEY"
        what, remedy = "needs an API key", f"Set {variable}, or pass api_key."
    elif failure.cause == "key":
        remedy = f"Check {endpoint.key_setting}, and what it may use."
    elif failure.cause == "crowded" and failure.status == 402:
        what, remedy = "has too little credit for this call", "Add some, or lower max_tokens."
    return failure.explain(f"{name} at {endpoint}", endpoint.redact, remedy, what)
