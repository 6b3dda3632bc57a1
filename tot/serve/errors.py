"""Errors in OpenAI's form."""

import logging
import traceback
from collections.abc import Mapping
from typing import Any

from tot.base.errors import InputError, ModelError
from tot.engine.cap import CapReached
from tot.engine.record import SearchRecord

SHUTTING_DOWN = "The server is shutting down."

log = logging.getLogger("tot.serve")

_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}


class ApiError(Exception):
    """What a client is told instead of an answer. Unless `retry`, its SDK will not send again."""

    def __init__(
        self,
        status: int,
        message: str,
        *,
        param: str | None = None,
        code: str | None = None,
        retry: bool = False,
        headers: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(message)
        self.status = status
        self.param = param
        self.code = code
        self.headers = {"retry-after": "1"} if retry else {"x-should-retry": "false"}
        self.headers.update(headers or {})

    @property
    def body(self) -> dict[str, Any]:
        """The JSON of a response, or of a stream's last event."""
        usual = "server_error" if self.status >= 500 else "invalid_request_error"
        kind = self.code if self.code == "insufficient_quota" else _TYPES.get(self.status, usual)
        error = {"message": str(self), "type": kind, "param": self.param, "code": self.code}
        return {"error": error}


def unsupported(field: str, why: str) -> ApiError:
    """Refuse a field of the request by name."""
    return ApiError(400, f"{field!r:.80} {why}", param=field[:80], code="unsupported_parameter")


def as_api_error(error: Exception) -> ApiError:
    """Word any exception for the client, and log those that the operator should know of."""
    if isinstance(error, ApiError):
        return error
    if isinstance(error, InputError):
        return ApiError(400, str(error))
    if isinstance(error, CapReached):
        log.warning("%s", error)
        return ApiError(429, str(error), code="insufficient_quota")
    if isinstance(error, ModelError) and error.code == "context_length_exceeded":
        # Clients know it by the code, or by these words, and then shorten the conversation.
        message = "The prompt is too long for the context of the model behind this server."
        return ApiError(400, message, param="messages", code=error.code)
    if isinstance(error, ModelError):
        log.warning("%s", error)
        return ApiError(400 if error.kind == "request" else 502, str(error), code="upstream_error")
    # Its message stays out of the log, since a user's own model may put its key there.
    frames = "".join(traceback.format_tb(error.__traceback__))
    log.error("A search raised %s:\n%s", type(error).__name__, frames)
    return ApiError(500, "The search failed; the server's log says where.", code="internal_error")


def no_answer(record: SearchRecord) -> ApiError:
    """Say why a search that ran has nothing for the client."""
    if record.stop_reason == "interrupted":
        resume = f"seed={record.seed} resumes the search from the cache."
        return ApiError(503, f"{SHUTTING_DOWN} {resume}", code="shutting_down", retry=True)
    if record.stop_reason == "budget":
        message = "The request's budget ended the search before it had an answer."
        return ApiError(422, " ".join([message, *record.notes]), code="budget_exceeded")
    message = "The search found no answer in the form that was asked for."
    return ApiError(422, " ".join([message, *record.notes]), code="no_answer")
