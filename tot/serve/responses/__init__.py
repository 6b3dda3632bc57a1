"""`POST /v1/responses`, as a translation to a chat request and back."""

from tot.serve.responses.output import ResponsesExchange

__all__ = ["ResponsesExchange"]
