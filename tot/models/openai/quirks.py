"""Request bodies, and how they change for a server that rejects part of one."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

from tot.base.errors import InputError
from tot.core.calls import Request

_MOST_STOP_STRINGS = 4
_NAMES_N = re.compile(
    r"""['"`]n['"`]|(?<![\w\\'-])n(?![\w'-])|\bn_cmpl\b|candidate_?count|multiple candidates"""
    r"|one (completion choice|candidate)"
)
_UNKNOWN = re.compile("unsupported|not supported|unrecognized|unknown|not permitted|not allowed")
_UPPER_BOUND = re.compile(
    r"(?:<=|≤|or equal to|at most|up to|maximum(?: of| is)?|\d\.\.|between \S+ and"
    r"|\(inclusive\) to|\[[\d.]+,) ?(\d{1,9}(?:\.\d+)?)( \(exclusive\))?"
)


@dataclass(frozen=True, slots=True, kw_only=True)
class Quirks:
    """What a server accepts. docs/models.md describes each field."""

    max_samples: int | None = None
    greedy_samples: bool = True
    stop: Literal["all", "visible", "none"] = "all"
    temperature: bool = True
    max_temperature: float | None = None
    token_field: Literal["max_tokens", "max_completion_tokens"] = "max_tokens"
    json: Literal["schema", "object", "none"] = "schema"
    system: bool = True


def check_quirks(given: Mapping[str, Any]) -> dict[str, Any]:
    """Return the user's choices as values of the right types, or raise `InputError`."""
    if not given:
        return {}
    from pydantic import TypeAdapter, ValidationError  # most runs need not load it

    if unknown := given.keys() - Quirks.__slots__:
        raise InputError(f"no quirk is named {min(unknown)!r}; try {', '.join(Quirks.__slots__)}")
    try:
        quirks = TypeAdapter(Quirks).validate_python(dict(given))
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"the quirk {first['loc'][0]}: {first['msg']}") from None
    if quirks.max_samples is not None and quirks.max_samples < 1:
        raise InputError(f"the quirk max_samples must be 1 or more, not {quirks.max_samples}")
    return {name: getattr(quirks, name) for name in given}


def build_body(name: str, request: Request, quirks: Quirks) -> dict[str, Any]:
    """Put a request in the form that the server takes."""
    body: dict[str, Any] = {"model": name, quirks.token_field: request.max_tokens}
    n = min(request.n, quirks.max_samples or request.n)
    if n > 1 and (quirks.greedy_samples or request.temperature != 0):
        body["n"] = n
    if request.temperature is not None and quirks.temperature:
        body["temperature"] = request.temperature
        if quirks.max_temperature is not None:
            body["temperature"] = min(request.temperature, quirks.max_temperature)
    stop = [text for text in request.stop if (text if quirks.stop == "all" else text.strip())]
    if stop and quirks.stop != "none":
        body["stop"] = stop[:_MOST_STOP_STRINGS]
    if request.json_schema is not None and quirks.json == "schema":
        schema = {"name": "reply", "schema": request.json_schema}
        body["response_format"] = {"type": "json_schema", "json_schema": schema}
    elif request.json_schema is not None:
        schema_text = json.dumps(request.json_schema)
        if schema_text not in _join(request.system, request.prompt):
            wish = f"Reply in JSON that fits this schema: {schema_text}"
            request = replace(request, system=_join(request.system, wish))
        if quirks.json == "object":
            body["response_format"] = {"type": "json_object"}
    if not quirks.system:
        request = replace(request, system=None, prompt=_join(request.system, request.prompt))
    return body | {"messages": request.messages}


def adapt(body: Mapping[str, Any], parameter: str, message: str, served: int) -> dict[str, Any]:
    """Return the quirks that would avoid this complaint about `body`; none if we see no way.

    `served` is the most samples that the server has been seen to give at once.
    """
    text = f"{parameter}: {message}".lower()
    if "n" in body and _NAMES_N.search(text):
        if body.get("temperature") == 0 and re.search("greedy|temperature", text):
            return {"greedy_samples": False}
        known = served if served < body["n"] else 1
        return {"max_samples": max(1, int(_upper_bound(text, body["n"]) or known))}
    if "response_format" in body and re.search(r"response.format|json|schema|grammar", text):
        return {"json": "object" if "json_schema" in body["response_format"] else "none"}
    if "stop" in body and re.search(r"\bstop(\b|_?seq)", text):
        has_blank = not all(marker.strip() for marker in body["stop"])
        return {"stop": "visible" if has_blank and "whitespace" in text else "none"}
    if "temperature" in body and "temperature" in text and body["temperature"] >= 0:
        if bound := _upper_bound(text, body["temperature"]):
            return {"max_temperature": bound}
        if body["temperature"] > 1 and not _UNKNOWN.search(text):
            return {"max_temperature": 1.0}
        return {"temperature": False}
    if "max_tokens" in body and "max_tokens" in text and "max_completion_tokens" in text:
        return {"token_field": "max_completion_tokens"}
    for field, other in (
        ("max_tokens", "max_completion_tokens"),
        ("max_completion_tokens", "max_tokens"),
    ):
        if field in body and field in text and _UNKNOWN.search(text):
            return {"token_field": other}
    if len(body["messages"]) > 1 and re.search(r"\bsystem\b|developer instruction", text):
        return {"system": False}
    if "n" in body and "invalid argument" in text:  # all that Gemini says at times
        return {"max_samples": 1}
    return {}


def describe(quirk: str, value: object) -> str:
    """Word an adaptation, as the rest of a sentence that begins with the model's name."""
    return {
        "max_samples": f"gives at most n={value} a call, so further samples take further calls",
        "greedy_samples": "rejects n at temperature 0, so such samples take a call each",
        "stop": "cannot be sent stop strings, so they are applied to its replies here"
        if value == "none"
        else "rejects blank stop strings, so they are applied to its replies here",
        "temperature": "rejects a temperature, so it samples at its own",
        "max_temperature": f"takes a temperature of at most {value}, so higher ones are lowered",
        "token_field": f"takes its token limit as {value}",
        "json": "rejects a JSON schema as response_format, so the schema goes in the prompt",
        "system": "rejects a system message, so that goes at the head of the prompt",
    }[quirk]


def _upper_bound(text: str, sent: float) -> float | None:
    """Find a limit below `sent` in words such as "must be at most 8"."""
    bounds = [float(number) - bool(exclusive) for number, exclusive in _UPPER_BOUND.findall(text)]
    return max((bound for bound in bounds if bound < sent), default=None)


def _join(*parts: str | None) -> str:
    return "\n\n".join(filter(None, parts))
