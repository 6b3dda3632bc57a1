"""Making a Request from what a caller gives, in a form that its model supports."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal

from pydantic import StrictBool

from tot.base.checks import Count, Number, Share, Whole, check, require_known
from tot.base.errors import InputError
from tot.core.calls import Message, Request, Sampling, text_of
from tot.models.tools import tool_schema

if TYPE_CHECKING:
    from tot.models.base import Model

_ROLES = ("system", "developer", "user", "assistant", "tool")
SCHEMA_OPTIONS = ("name", "description", "strict")
_TYPES: dict[str, Any] = {
    "max_tokens": Count,
    "temperature": Number,
    "top_p": Share,
    "logprobs": StrictBool | Whole,
    "tools": list[Any],
    **dict.fromkeys(("system", "prefill", "grammar"), str),
    **dict.fromkeys(("json_schema", "extra", "schema_options"), dict[Any, Any]),
}
_GO_ON = "Go on from exactly where that reply stops. Do not repeat any of it."
# Fields of a request's body that have a setting of their own.
_NOT_EXTRA = {"model", "messages", "n", "stream", "stop", "temperature"}
_NOT_EXTRA |= {"max_tokens", "max_completion_tokens"}


@dataclass(frozen=True, slots=True, kw_only=True)
class RewardRequest(Request):
    """Asks a model that `supports` "reward" to score a conversation. The reply is a JSON list.

    Attributes:
        reward: Whether each step gets a score, or only the outcome.
    """

    reward: Literal["steps", "outcome"]


def check_sampling(sampling: Sampling, owner: str = "a call") -> dict[str, Any]:
    """Return the settings that are set. Refuse an unknown one, or one of the wrong type."""
    require_known(sampling, Sampling.__optional_keys__, owner)
    given = {
        name: check(name, value, _TYPES[name]) if name in _TYPES else value
        for name, value in sampling.items()
        if value is not None or name == "max_tokens"
    }
    for tool in sampling.get("tools") or ():
        tool_schema(tool)
    require_known(sampling.get("schema_options") or (), SCHEMA_OPTIONS, "a schema")
    if extra := sampling.get("extra"):
        check_extra(extra)
    return given


def check_extra(extra: Mapping[str, Any]) -> dict[str, Any]:
    """Return a copy of extra fields for a request's body, or raise `InputError`."""
    if ours := extra.keys() & _NOT_EXTRA:
        raise InputError(
            f"extra cannot set {min(ours)!r}. Use the settings temperature, max_tokens and quirks."
        )
    return dict(_json_copy(dict(extra), "extra"))


def request_fields(prompt: str | Sequence[Message], sampling: Sampling) -> dict[str, Any]:
    """Return the fields of a Request, each in its one normal form."""
    fields = check_sampling(sampling)
    if isinstance(stop := fields.get("stop"), str):
        fields["stop"] = (stop,)
    if "tools" in fields:
        fields["tools"] = tuple(map(tool_schema, fields["tools"]))
    if "logprobs" in fields and (logprobs := fields.pop("logprobs")) is not False:
        fields["logprobs"] = 0 if logprobs is True else int(logprobs)
    if isinstance(prompt, str):
        return fields | {"prompt": prompt}
    messages = _checked_messages(prompt)
    if messages[-1]["role"] == "assistant" and not messages[-1].get("tool_calls"):
        fields["prefill"] = text_of(messages.pop()) + fields.get("prefill", "")
    if _is_plain(messages[0], "system"):
        fields["system"] = "\n\n".join(filter(None, [fields.get("system"), text_of(messages[0])]))
        del messages[0]
    fields["prompt"] = text_of(next(each for each in reversed(messages) if each["role"] == "user"))
    if len(messages) > 1 or not _is_plain(messages[0], "user"):
        fields["conversation"] = tuple(messages)
    return fields


def _checked_messages(given: object) -> list[Message]:
    if not isinstance(given, list | tuple):
        raise TypeError(f"a prompt must be a str or a list of messages, not {type(given).__name__}")
    for number, message in enumerate(given, 1):
        if not isinstance(message, Mapping) or message.get("role") not in _ROLES:
            raise InputError(
                f"message {number} must be a dict with one of the roles {', '.join(_ROLES)}, "
                f"not {message!r:.60}"
            )
        if not isinstance(message.get("content"), str | list) and not message.get("tool_calls"):
            raise InputError(f"the content of message {number} must be text or a list of parts")
    if not any(message["role"] == "user" for message in given):
        raise InputError("a conversation needs a message from the user")
    # A copy, since callers go on appending to theirs.
    return list(_json_copy(list(map(dict, given)), "messages"))


def _json_copy(value: object, name: str) -> Any:
    try:
        return json.loads(json.dumps(value, allow_nan=False))
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold only JSON values: {error}") from None


def _is_plain(message: Message, role: str) -> bool:
    return message["role"] == role and len(message) == 2 and isinstance(message["content"], str)


def fit_to_model(request: Request, model: "Model") -> tuple[Request, list[str]]:
    """Return the request as `model` can take it, and a note for each thing that had to change.

    Raises:
        InputError: The request has a history, which the model would ignore.
    """
    notes = []
    if request.conversation and "history" not in model.supports:
        raise InputError(
            f"{model!r} would ignore the history in this request. "
            "If its `complete` reads request.messages, add 'history' to its `supports`."
        )
    if request.tools and "tools" not in model.supports:
        notes.append(f"{model.name} does not support tools, so they are written in the prompt.")
        return request, notes  # `Client.complete` does that, and then fits the rest
    if request.prefill and "prefill" not in model.supports:
        request = ask_to_go_on(request, in_prompt="history" not in model.supports)
        notes.append(f"{model.name} takes no prefill, so it is asked in a user turn to go on.")
    for setting in ("logprobs", "top_p", "extra"):
        if getattr(request, setting) not in (None, {}) and setting not in model.supports:
            unset: dict[str, Any] = {setting: None}
            request = replace(request, **unset)
            notes.append(f"{model.name} does not support {setting}, so calls go without it.")
    return request, notes


def ask_to_go_on(request: Request, *, in_prompt: bool = False) -> Request:
    """Replace a prefill by a user turn that asks to continue it, or by the same `in_prompt`."""
    if in_prompt:
        prompt = f"{request.prompt}\n\nYour reply so far:\n{request.prefill}\n\n{_GO_ON}"
        return replace(request, prompt=prompt, prefill=None)
    turns = (
        *replace(request, system=None).messages,
        {"role": "assistant", "content": request.prefill},
        {"role": "user", "content": _GO_ON},
    )
    return replace(request, prompt=_GO_ON, conversation=turns, images=(), prefill=None)
