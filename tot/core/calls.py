"""What is asked of a model, what it answers, and the record of the exchange."""

import base64
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, Literal, TypeAlias, TypedDict

from tot.core.usage import UNUSED, Usage

Purpose: TypeAlias = Literal["generate", "evaluate"]

Message: TypeAlias = Mapping[str, Any]
"""One turn of a conversation in OpenAI's form, such as `{"role": "user", "content": "Hi"}`."""

ToolLike: TypeAlias = Callable[..., Any] | Mapping[str, Any]
"""A typed function, or OpenAI's dict for one."""

NOT_SENT = "The request had not been sent."
"""A model adds this note to a cancellation that came while a request still waited its turn."""


@dataclass(frozen=True, slots=True)
class Image:
    """A picture file's bytes, for a vision model."""

    data: bytes = field(repr=False)
    media_type: str = "image/png"


class Sampling(TypedDict, total=False):
    """Optional settings for a call; see `Request` for each."""

    system: str | None
    images: Sequence[Image]
    temperature: float | None
    max_tokens: int
    stop: Sequence[str]
    json_schema: Mapping[str, Any] | None
    grammar: str | None
    prefill: str | None
    logprobs: int | None
    tools: Sequence[ToolLike]
    top_p: float | None
    extra: Mapping[str, Any] | None
    schema_options: Mapping[str, Any] | None


@dataclass(frozen=True, slots=True)
class Request:
    """One call to a model.

    Attributes:
        prompt: The user message; in a conversation, the text of the last one.
        system: The system message.
        images: Pictures to send with the prompt.
        n: How many independent completions are wanted.
        index: The number of the first of them among all samples of this prompt.
        seed: The search's seed. With `index`, it names a sample.
        temperature: None leaves it to the server.
        max_tokens: The longest completion.
        stop: A completion ends before the first of these.
        json_schema: A JSON schema for the reply, used where the server supports one.
        grammar: A GBNF grammar for the reply, used by the embedded model.
        conversation: Every turn after the system message, if there is more than the prompt.
        prefill: The start of the reply, which the model continues. It is not in `messages`.
        logprobs: Ask for each token's log probability, and so many of the likeliest tokens.
        tools: OpenAI's dicts for the tools that the model may call.
        top_p: Nucleus sampling; None leaves it to the server.
        extra: More fields for the body of this request.
        schema_options: The `name`, `description` and `strict` that go with `json_schema`.
    """

    prompt: str
    _: KW_ONLY
    system: str | None = None
    images: Sequence[Image] = ()
    n: int = 1
    index: int = 0
    seed: int = 0
    temperature: float | None = None
    max_tokens: int = 1024
    stop: Sequence[str] = ()
    json_schema: Mapping[str, Any] | None = None
    grammar: str | None = None
    conversation: Sequence[Message] = ()
    prefill: str | None = None
    logprobs: int | None = None
    tools: Sequence[Mapping[str, Any]] = ()
    top_p: float | None = None
    extra: Mapping[str, Any] | None = None
    schema_options: Mapping[str, Any] | None = None

    @property
    def messages(self) -> list[dict[str, Any]]:
        """The request as chat messages in OpenAI's form."""
        turns = list(map(dict, self.conversation)) or [{"role": "user", "content": self.prompt}]
        if self.images:
            last = next(turn for turn in reversed(turns) if turn["role"] == "user")
            parts = last["content"]
            if isinstance(parts, str):
                parts = [{"type": "text", "text": parts}]
            last["content"] = [*map(_image_part, self.images), *parts]
        return [{"role": "system", "content": self.system}, *turns] if self.system else turns


def text_of(message: Message) -> str:
    """Return a message's text, without any pictures or tool calls."""
    content = message.get("content") or ""
    if isinstance(content, str):
        return content
    return "\n".join(part["text"] for part in content if isinstance(part, dict) and "text" in part)


def _image_part(image: Image) -> dict[str, Any]:
    url = f"data:{image.media_type};base64,{base64.b64encode(image.data).decode()}"
    return {"type": "image_url", "image_url": {"url": url}}


@dataclass(frozen=True, slots=True)
class TokenLogprob:
    """One token of a reply.

    Attributes:
        token: Its text.
        logprob: The natural logarithm of its probability.
        top: The same for the likeliest tokens at its place.
    """

    token: str
    logprob: float
    top: Mapping[str, float] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class ToolCall:
    """A model's call of a tool. The result goes back in a `tool` message that names its `id`."""

    id: str
    name: str
    arguments: dict[str, Any]


@dataclass(frozen=True, slots=True)
class Completion:
    """One sample from a model.

    Attributes:
        text: The reply, without its reasoning or the prefill.
        reasoning: What the model thought first, if it said.
        truncated: The token limit cut it off.
        logprobs: The tokens of `text`; None unless they were asked for and the model gave them.
        tool_calls: The tools that it calls.
        broken_tool_calls: Calls whose arguments were no JSON object, as `name(arguments)`.
        provider_fields: What the server wants back with this turn, such as signed reasoning.
    """

    text: str
    _: KW_ONLY
    reasoning: str = ""
    truncated: bool = False
    logprobs: tuple[TokenLogprob, ...] | None = None
    tool_calls: tuple[ToolCall, ...] = ()
    broken_tool_calls: tuple[str, ...] = ()
    provider_fields: Mapping[str, Any] | None = field(default=None, repr=False)

    @property
    def finished_text(self) -> str:
        """The text without a last line that the token limit cut short."""
        return self.text.rpartition("\n")[0] if self.truncated else self.text

    @property
    def message(self) -> dict[str, Any]:
        """This reply as an assistant's turn, to go on with the conversation."""
        message = {"role": "assistant", "content": self.text, **(self.provider_fields or {})}
        if self.tool_calls and "tool_calls" not in message:
            message["tool_calls"] = [
                {
                    "id": call.id,
                    "type": "function",
                    "function": {"name": call.name, "arguments": json.dumps(call.arguments)},
                }
                for call in self.tool_calls
            ]
        return message


def is_empty(completion: Completion) -> bool:
    """Tell whether a completion has neither text nor a tool call."""
    return not (completion.text.strip() or completion.tool_calls or completion.broken_tool_calls)


def without_prefill(completion: Completion, prefill: str) -> Completion:
    """Take the prefill off a reply that repeats it."""
    if not completion.text.startswith(prefill):
        return completion
    return replace(completion, text=completion.text.removeprefix(prefill))


def with_tool_calls(completion: Completion, calls: Iterable[tuple[str, str, object]]) -> Completion:
    """Add `(id, name, arguments)` as a server gave them, the arguments as JSON text or a dict."""
    whole, broken = [], []
    for number, (call_id, name, given) in enumerate(calls):
        try:
            text = given if isinstance(given, str) else json.dumps({} if given is None else given)
            arguments = json.loads(text.strip() or "{}")
            json.dumps(arguments, allow_nan=False)
        except (ValueError, RecursionError):
            arguments = None
        if name and isinstance(arguments, dict):
            whole.append(ToolCall(call_id or f"call_{number}", name, arguments))
        else:
            broken.append(f"{name}({given})")
    return replace(completion, tool_calls=tuple(whole), broken_tool_calls=tuple(broken))


@dataclass(frozen=True, slots=True)
class Reply:
    """A model's answer to a Request.

    Attributes:
        completions: Between 1 and `n` samples. The search asks again for any that are missing.
        usage: The server's token counts; None to have them estimated.
        cost: Dollars, if the server said.
        notes: What the user should know, such as a setting that the server refused.
    """

    completions: Sequence[Completion]
    _: KW_ONLY
    usage: Usage | None = None
    cost: float | None = None
    notes: Sequence[str] = ()


@dataclass(slots=True, kw_only=True, eq=False)
class Call:
    """The record of one call in a search.

    Attributes:
        purpose: Whether it was made to generate or to evaluate.
        model: The model's name.
        request: What was asked.
        nodes: The ids of the nodes that it expanded or scored; none if the search ended first.
        completions: What came back; none if the call failed or was cancelled.
        unparsed: The positions of the completions that nothing could be read from.
        readings: What was read from a completion, by its position, where that is not plain.
        usage: What it used, as if nothing had been cached.
        billed: What was really sent for it.
        error: Why it failed.
        notes: What the model or the cache had to say.
        seconds: How long it took, waiting for the model included.
    """

    purpose: Purpose
    model: str
    request: Request
    nodes: tuple[int, ...] = ()
    completions: tuple[Completion, ...] = ()
    unparsed: tuple[int, ...] = ()
    readings: tuple[tuple[int, str], ...] = ()
    usage: Usage = UNUSED
    billed: Usage = UNUSED
    error: str | None = None
    notes: tuple[str, ...] = ()
    seconds: float | None = None

    @property
    def cached(self) -> bool:
        """Whether it was answered without sending anything."""
        return bool(self.completions) and not self.billed.calls
