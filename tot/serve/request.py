"""A chat completion request: the fields that we honour, and a refusal by name for the rest."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from itertools import groupby, takewhile
from typing import Annotated, Any, Literal, NotRequired, TypeVar, cast

from pydantic import BaseModel, ConfigDict, Field, ValidationError, with_config
from typing_extensions import TypedDict

from tot.core.calls import Message, Sampling, text_of
from tot.models.base import Model
from tot.models.requests import SCHEMA_OPTIONS
from tot.serve.errors import ApiError, unsupported

MAX_MESSAGES = 1_000
MAX_TOOLS = 128
PASSTHROUGH = "passthrough"

SENT_BACK = ("reasoning_content", "reasoning_details", "thinking_blocks", "extra_content")
"""A model's reasoning, which some servers want back with the turn that it led to."""

Parsed = TypeVar("Parsed", bound=BaseModel)

# Sent to the model as they are.
_EXTRA = (
    *("frequency_penalty", "presence_penalty", "logit_bias", "reasoning_effort", "verbosity"),
    *("top_k", "min_p", "repetition_penalty"),
)
# These change no reply.
_IGNORED = {
    *("user", "metadata", "safety_identifier", "store", "storage_routing", "prediction"),
    *("prompt_cache_key", "prompt_cache_options", "prompt_cache_retention", "max_tool_calls"),
    "client_metadata",
}
# With these values a field asks for nothing.
_NEUTRAL: dict[str, tuple[object, ...]] = {
    "modalities": (["text"],),
    "service_tier": ("auto", "default"),
    "background": (False,),
    "truncation": ("disabled",),
}
# Not even the passthrough sends these. Some upstreams would take them to mean another model or
# address, or to bill for more than the cap reserved; for the last row, a reply has no place.
_NEVER_SENT = {
    *("models", "fallbacks", "base_url", "api_base", "api_key", "custom_llm_provider"),
    *("best_of", "n_cmpl", "n_predict", "max_new_tokens", "max_output_tokens", "options"),
    *("web_search_options", "plugins", "extra_body"),
    *("audio", "modalities", "functions", "function_call", "background"),
}

_Penalty = Annotated[float, Field(ge=-2, le=2)]
_Share = Annotated[float, Field(ge=0, le=1)]
_Tokens = Annotated[int, Field(ge=1, le=10_000_000)]
_Word = Annotated[str, Field(pattern="^[a-z]{1,16}$")]
_Stops = Annotated[list[str], Field(max_length=16)]


@with_config(extra="ignore", strict=True)
class _Turn(TypedDict):
    """Other keys are dropped, since clients send back whole replies."""

    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: NotRequired[str | list[dict[str, Any]] | None]
    name: NotRequired[str | None]
    tool_calls: NotRequired[list[dict[str, Any]] | None]
    tool_call_id: NotRequired[str | None]
    reasoning_content: NotRequired[Any]
    reasoning_details: NotRequired[Any]
    thinking_blocks: NotRequired[Any]
    extra_content: NotRequired[Any]


class _Function(TypedDict):
    name: str
    description: NotRequired[str | None]
    parameters: NotRequired[dict[str, Any] | None]
    strict: NotRequired[bool | None]


class _OfferedTool(TypedDict):
    type: Literal["function"]
    function: _Function


class _NamedSchema(TypedDict):
    schema: dict[str, Any]
    name: NotRequired[str | None]
    description: NotRequired[str | None]
    strict: NotRequired[bool | None]


class _Format(TypedDict):
    type: Literal["text", "json_object", "json_schema"]
    json_schema: NotRequired[_NamedSchema | None]


class _StreamOptions(TypedDict):
    include_usage: NotRequired[bool | None]


class ChatRequest(BaseModel):
    """The body of `POST /v1/chat/completions`. A null is the same as a field left out."""

    model_config = ConfigDict(strict=True, extra="allow", allow_inf_nan=False)

    model: Annotated[str, Field(max_length=200)]
    messages: Annotated[list[_Turn], Field(min_length=1, max_length=MAX_MESSAGES)]
    stream: bool | None = None
    stream_options: _StreamOptions | None = None
    seed: Annotated[int, Field(ge=-(2**63), lt=2**64)] | None = None
    temperature: Annotated[float, Field(ge=0, le=2)] | None = None
    top_p: _Share | None = None
    max_tokens: _Tokens | None = None
    max_completion_tokens: _Tokens | None = None
    stop: str | _Stops | None = None
    response_format: _Format | None = None
    tools: Annotated[list[_OfferedTool], Field(max_length=MAX_TOOLS)] | None = None
    tool_choice: Literal["none", "auto", "required"] | _OfferedTool | None = None
    parallel_tool_calls: bool | None = None
    frequency_penalty: _Penalty | None = None
    presence_penalty: _Penalty | None = None
    logit_bias: dict[str, int | float] | None = None
    reasoning_effort: _Word | None = None
    verbosity: _Word | None = None
    top_k: int | None = None
    min_p: _Share | None = None
    repetition_penalty: float | None = None
    # Only for the passthrough.
    n: Annotated[int, Field(ge=1)] | None = None
    logprobs: bool | None = None
    top_logprobs: Annotated[int, Field(ge=0, le=20)] | None = None

    @cached_property
    def turns(self) -> list[Message]:
        """The messages in a form that every server takes, or an `ApiError`."""
        turns = (_as_sent_on(turn, f"messages[{n}]") for n, turn in enumerate(self.messages))
        return _with_one_system(_with_pictures_moved(turns))

    @property
    def other_fields(self) -> dict[str, Any]:
        """The fields that ask for something that only the model's server would know of."""
        return {
            name: value
            for name, value in (self.model_extra or {}).items()
            if value is not None and name not in _IGNORED and value not in _NEUTRAL.get(name, ())
        }

    @property
    def has_pictures(self) -> bool:
        """Whether any message has one."""
        lists = (parts for turn in self.messages if isinstance(parts := turn.get("content"), list))
        return any(part.get("type") != "text" for parts in lists for part in parts)

    @property
    def token_limit(self) -> int | None:
        """The longest reply, under either of its names."""
        return self.max_completion_tokens or self.max_tokens

    @property
    def reply_schema(self) -> dict[str, Any] | None:
        """The JSON schema that a reply must fit, if any."""
        match self.response_format:
            case {"type": "json_object"}:
                return {"type": "object"}
            case {"type": "json_schema", "json_schema": {"schema": dict(schema)}}:
                return schema
            case {"type": "json_schema"}:
                raise unsupported("response_format", "has no schema.")
        return None

    @property
    def tool_names(self) -> list[str]:
        """The tools that a reply may call."""
        if isinstance(self.tool_choice, dict):
            return [self.tool_choice["function"]["name"]]
        tools = [] if self.tool_choice == "none" else self.tools or []
        return [tool["function"]["name"] for tool in tools]

    def settings(self) -> list[str]:
        """Name the fields given that bear on how a reply is written."""
        names = ("temperature", "top_p", "max_tokens", "max_completion_tokens")
        given = [name for name in names if getattr(self, name) is not None]
        given += [name for name in ("stop", "tools", *_EXTRA) if getattr(self, name)]
        return given if self.reply_schema is None else [*given, "response_format"]

    def check(self, *, is_passthrough: bool) -> None:
        """Raise `ApiError` for what cannot be honoured, or does not fit together."""
        unusual = list(self.other_fields)
        unusual += [name for name in ("logprobs", "top_logprobs") if getattr(self, name)]
        if self.n not in (None, 1):
            unusual.append("n")
        for name in unusual:
            if name in _NEVER_SENT:
                raise unsupported(name, "is not supported.")
            if not is_passthrough and name != "service_tier":  # which changes no reply
                raise unsupported(name, f"is not supported in a search, only by {PASSTHROUGH!r}.")
        if not any(turn["role"] == "user" for turn in self.messages):
            raise unsupported("messages", "has none from the user.")
        offered = {tool["function"]["name"] for tool in self.tools or ()}
        if set(self.tool_names) - offered or (self.tool_choice == "required" and not offered):
            raise unsupported("tool_choice", "asks for a tool that 'tools' lacks.")

    def sampling(self, model: Model, *, is_passthrough: bool) -> Sampling:
        """Return the settings as a call takes them."""
        extra = {name: value for name in _EXTRA if (value := getattr(self, name))}
        if is_passthrough:
            extra |= self.other_fields
        if self.tools and self.tool_choice not in (None, "auto"):
            extra["tool_choice"] = self.tool_choice
        if self.tools and self.parallel_tool_calls is False:
            extra["parallel_tool_calls"] = False
        given: dict[str, Any] = {
            "temperature": self.temperature,
            "top_p": self.top_p,
            "max_tokens": self.token_limit,
            "stop": self.stop or None,
            "json_schema": self.reply_schema,
            "logprobs": (self.top_logprobs or 0) if self.logprobs else None,
            "tools": self.tools or None,
        }
        match self.response_format:
            case {"type": "json_object"} if "extra" in model.supports:
                # As a schema, "any object" would need its properties listed for OpenAI.
                extra["response_format"], given["json_schema"] = {"type": "json_object"}, None
            case {"type": "json_schema", "json_schema": dict(named)}:
                options = {name: named.get(name) for name in SCHEMA_OPTIONS}
                given["schema_options"] = without_nulls(options)
        sampling = without_nulls(given | {"extra": extra or None})
        for feature in ("extra", "top_p", "logprobs"):
            if feature in sampling and feature not in model.supports:
                field = min(extra) if feature == "extra" else feature
                raise unsupported(field, "cannot be sent to this server's model.")
        return cast(Sampling, sampling)


def parse(kind: type[Parsed], body: bytes | dict[str, Any]) -> Parsed:
    """Read a request's fields, or raise `ApiError`."""
    try:
        if isinstance(body, bytes):
            return kind.model_validate_json(body)
        return kind.model_validate(body)
    except ValidationError as error:
        first = error.errors(include_url=False, include_input=False)[0]
    if not first["loc"]:
        raise ApiError(400, f"The body must be a JSON object. {first['msg']}.")
    field, *inner = first["loc"]
    # The path also holds the names of a union's members.
    steps = [step for step in inner if step != "str" and "[" not in str(step)]
    path = "".join(f"[{step}]" if isinstance(step, int) else f".{step:.40}" for step in steps)
    raise ApiError(400, f"'{field}{path}': {first['msg']}.", param=str(field))


def without_nulls(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Leave out the fields that are None."""
    return {name: value for name, value in fields.items() if value is not None}


def _as_sent_on(turn: _Turn, place: str) -> Message:
    sent = {"content": ""} | {key: value for key, value in turn.items() if value not in (None, [])}
    if isinstance(parts := sent["content"], list):
        sent["content"] = [_part(part, f"{place}.content[{n}]") for n, part in enumerate(parts)]
    # Only a turn that called a tool needs its reasoning, and some servers refuse it on others.
    if "tool_calls" not in sent or not isinstance(sent.get("reasoning_content"), str):
        sent.pop("reasoning_content", None)
    return sent


def _part(part: dict[str, Any], place: str) -> dict[str, Any]:
    match part:
        case {"type": "text", "text": str()}:
            return part
        # Given any other URL, the model's server would open a file or an address for the client.
        case {"type": "image_url", "image_url": {"url": str(url)}} if url.startswith("data:image/"):
            return {"type": "image_url", "image_url": part["image_url"]}
    raise unsupported(place, "must be text, or an image_url that is a data: URL.")


def _with_one_system(turns: list[Message]) -> list[Message]:
    """Join the leading system turns, since some chat templates fail on a second."""
    leading = list(takewhile(lambda turn: turn["role"] in ("system", "developer"), turns))
    if len(leading) < 2:
        return turns
    joined = {"role": "system", "content": "\n\n".join(filter(None, map(text_of, leading)))}
    return [joined, *turns[len(leading) :]]


def _with_pictures_moved(turns: Iterable[Message]) -> list[Message]:
    """Move the pictures in tools' results to a user turn after them, where servers take them."""
    moved: list[Message] = []
    for is_result, group in groupby(turns, lambda turn: turn["role"] == "tool"):
        shown: list[Message] = []
        for turn in group:
            parts = turn["content"] if is_result and isinstance(turn["content"], list) else []
            if pictures := [part for part in parts if part["type"] != "text"]:
                label = f"The result of the call {turn.get('tool_call_id')} shows:"
                shown += {"type": "text", "text": label}, *pictures
                turn = {**turn, "content": text_of(turn) or "The result follows as a picture."}
            moved.append(turn)
        if shown:
            moved.append({"role": "user", "content": shown})
    return moved
