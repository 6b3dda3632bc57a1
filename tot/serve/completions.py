"""The answer to `POST /v1/chat/completions`: a `chat.completion`, or its chunks."""

from collections.abc import Sequence

from tot.core.calls import Completion
from tot.core.usage import Usage
from tot.serve.errors import ApiError
from tot.serve.replies import Exchange, Json, to_json
from tot.serve.request import ChatRequest, parse

_LOWEST_LOGPROB = -9999.0  # as OpenAI writes it, since JSON has no infinity


class ChatExchange(Exchange):
    """A stream gives progress as `reasoning_content`."""

    id_prefix = "chatcmpl-"

    def __init__(self, body: bytes) -> None:
        request = parse(ChatRequest, body)
        # With a tool call that field is the model's own, and the client sends it back.
        super().__init__(request, wants_progress=not request.tool_names)

    def whole(self, replies: Sequence[Completion], usage: Usage, about: Json) -> Json:
        """Return a choice for each reply."""
        choices = [
            _choice(index, _finish_reason(reply), message=_message(reply), **_logprobs(reply))
            for index, reply in enumerate(replies)
        ]
        return self._body("chat.completion", choices, usage=_usage(usage), **about)

    def opening(self) -> str:
        """Give the role, which must come only once."""
        return self._chunk(_choice(0, delta={"role": "assistant", "content": ""}))

    def thought(self, line: str) -> str:
        """Return one chunk."""
        return self._chunk(_choice(0, delta={"reasoning_content": line}))

    def ending(self, replies: Sequence[Completion], usage: Usage, about: Json) -> str:
        """Give each reply and why it ended, then the usage if it was asked for."""
        events = []
        for index, reply in enumerate(replies):
            delta = _message(reply)
            if index == 0:
                del delta["role"]
            if calls := delta.get("tool_calls"):
                delta["tool_calls"] = [{**call, "index": n} for n, call in enumerate(calls)]
            events.append(self._chunk(_choice(index, delta=delta, **_logprobs(reply))))
            events.append(self._chunk(_choice(index, _finish_reason(reply), delta={}), **about))
        if (self.request.stream_options or {}).get("include_usage"):
            events.append(self._chunk(usage=_usage(usage)))
        return "".join(events) + "data: [DONE]\n\n"

    def failure(self, error: ApiError, about: Json) -> str:
        """Give the error as the last event."""
        return _event(error.body | about)

    def _body(self, kind: str, choices: Sequence[Json], **more: object) -> Json:
        head = {"id": self.id, "created": self._created, "model": self._model, "object": kind}
        return {**head, "choices": choices, **more}

    def _chunk(self, *choices: Json, **more: object) -> str:
        return _event(self._body("chat.completion.chunk", choices, **more))


def _choice(index: int, finish_reason: str | None = None, **fields: object) -> Json:
    return {"index": index, "logprobs": None, "finish_reason": finish_reason, **fields}


def _message(reply: Completion) -> Json:
    return reply.message | {"content": reply.text or (None if reply.tool_calls else "")}


def _finish_reason(reply: Completion) -> str:
    return "tool_calls" if reply.tool_calls else "length" if reply.truncated else "stop"


def _logprobs(reply: Completion) -> Json:
    if reply.logprobs is None:
        return {}
    tokens = [
        _token(each.token, each.logprob) | {"top_logprobs": [_token(*t) for t in each.top.items()]}
        for each in reply.logprobs
    ]
    return {"logprobs": {"content": tokens}}


def _token(text: str, logprob: float) -> Json:
    return {"token": text, "logprob": max(logprob, _LOWEST_LOGPROB), "bytes": None}


def _usage(usage: Usage) -> Json:
    return {
        "prompt_tokens": usage.prompt_tokens,
        "completion_tokens": usage.completion_tokens,
        "total_tokens": usage.tokens,
        "prompt_tokens_details": {"cached_tokens": usage.cached_tokens},
        "completion_tokens_details": {"reasoning_tokens": usage.reasoning_tokens},
    }


def _event(body: object) -> str:
    return f"data: {to_json(body)}\n\n"
