"""What a server accepts, and what to change when it rejects part of a request."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias, get_type_hints

from tot.base.checks import Count, check, require_known
from tot.core.calls import Request
from tot.models.text_tools import involves_tools

Dialect: TypeAlias = Literal[
    "openai",
    "anthropic",
    "gemini",
    "groq",
    "openrouter",
    "deepseek",
    "llama.cpp",
    "vllm",
    "sglang",
    "ollama",
]

_USUAL_MOST_LOGPROBS = 20
_USUAL_LEAST_TOKENS = 16
_NAMES_N = re.compile(
    r"""['"`]n['"`]|(?<![\w\\'-])n(?![\w'-])|\bn_cmpl\b|candidate_?count|multiple candidates"""
    r"|one (completion choice|candidate)"
)
_NAMES_PREFILL = re.compile(
    r"prefill|\bprefix\b|continue_final|add_generation_prompt|(last|final) (message|role|assistant)"
    r"|end with a user"
)
_NAMES_SCHEMA = re.compile(r"(response|output|config).format|json|schema|grammar|structured output")
_TOOLS = r"(tools|tool use|(tool|function) calling)"
_NO_TOOLS = re.compile(rf"(not|that) support {_TOOLS}|{_TOOLS}[^.]{{0,40}} not supported")
_UNKNOWN = re.compile(
    "unsupported|not support|unrecognized|unknown|not permitted|not allowed|deprecated|unexpected"
)
_UPPER_BOUND = re.compile(
    r"(?:<=|≤|or equal to|at most|up to|maximum(?: of| is)?|max allowed:|\d\.\.|between \S+ and"
    r"|\(inclusive\) to|\[[\d.]+,) ?(\d{1,9}(?:\.\d+)?)( \(exclusive\))?"
)


@dataclass(frozen=True, slots=True, kw_only=True)
class Quirks:
    """What a server accepts. Each is learned from a rejection, or set with `quirks=`.

    Attributes:
        dialect: The kind of server, which gives the other quirks their usual values.
        max_samples: The largest `n`. Further samples take further calls.
        greedy_samples: Whether it takes `n` at temperature 0.
        stop: Which of the first four stop strings are sent; `"visible"` leaves out blank ones.
            All are applied to the reply in any case.
        temperature: Whether one is sent.
        max_temperature: Higher ones are lowered to this.
        token_field: The name of the token limit.
        min_tokens: Lower token limits are raised to this.
        json: The kind of `response_format`. Without `"schema"`, the schema goes in the prompt.
        system: Whether it takes a system message. Otherwise that joins the user turn after it.
        prefill: How it continues a reply; `"automatic"` is a bare assistant turn at the end.
        grammar: Whether it takes a GBNF grammar.
        top_p: Whether that is sent.
        logprobs: Whether it gives them. `"without_reasoning"` turns reasoning off in such calls.
        max_logprobs: A higher `logprobs` is lowered to this.
        tools: `"text"` writes tools and calls in the prompt, in `<tool_call>` tags.
        reasoning_with_tools: If false, reasoning is turned off in calls with tools.
        calls_need: What a tool call in the history must carry. One that lacks it gets an empty
            reasoning, or the signature that Google gives for calls that its model did not write.
        user_after_tool: If false, an assistant turn goes between a tool's result and a user turn.
    """

    dialect: Dialect | None = None
    max_samples: Count | None = None
    greedy_samples: bool = True
    stop: Literal["all", "visible", "none"] = "all"
    temperature: bool = True
    max_temperature: float | None = None
    token_field: Literal["max_tokens", "max_completion_tokens"] = "max_tokens"
    min_tokens: Count = 1
    json: Literal["schema", "object", "none"] = "schema"
    system: bool = True
    prefill: Literal["none", "automatic", "continue_final_message", "prefix"] = "none"
    grammar: bool = False
    top_p: bool = True
    logprobs: bool | Literal["without_reasoning"] = True
    max_logprobs: Count | None = None
    tools: Literal["native", "text"] = "native"
    reasoning_with_tools: bool = True
    calls_need: Literal["reasoning", "signature"] | None = None
    user_after_tool: bool = True


def check_quirks(given: Mapping[str, Any]) -> dict[str, Any]:
    """Return the user's choices as values of the right types, or raise `InputError`."""
    require_known(given, Quirks.__slots__, "quirks")
    types = get_type_hints(Quirks, include_extras=True) if given else {}
    return {name: check(f"the quirk {name}", value, types[name]) for name, value in given.items()}


def adapt(sent: Request, quirks: Quirks, complaint: str, served: int) -> dict[str, Any]:
    """Return the quirks that would avoid this complaint about `sent`; none if we see no way.

    `served` is the most samples that the server has been seen to give at once.
    """
    text, has_effort = complaint.lower(), "reasoning_effort" in (sent.extra or ())
    if sent.n > 1 and _NAMES_N.search(text):
        if sent.temperature == 0 and re.search("greedy|temperature", text):
            return {"greedy_samples": False}
        known = served if served < sent.n else 1
        return {"max_samples": max(1, int(_upper_bound(text, sent.n) or known))}
    if sent.prefill and _NAMES_PREFILL.search(text):
        return {"prefill": "none"}
    if involves_tools(sent) and (changes := _adapt_tools(quirks, has_effort, text)):
        return changes
    if sent.logprobs and (changes := _adapt_logprobs(sent.logprobs, has_effort, text)):
        return changes
    names_top_p = sent.top_p is not None and re.search(r"top.?p\b", text)
    if names_top_p and (_UNKNOWN.search(text) or re.search("both|unset", text)):
        return {"top_p": False}
    if sent.json_schema is not None and quirks.json != "none" and _NAMES_SCHEMA.search(text):
        return {"json": "object" if quirks.json == "schema" else "none"}
    if sent.stop and re.search(r"\bstop(\b|_?seq)", text):
        has_blank = not all(marker.strip() for marker in sent.stop)
        return {"stop": "visible" if has_blank and "whitespace" in text else "none"}
    if sent.temperature is not None and "temperature" in text:
        if bound := _upper_bound(text, sent.temperature):
            return {"max_temperature": bound}
        if sent.temperature > 1 and not _UNKNOWN.search(text):
            return {"max_temperature": 1.0}
        return {"temperature": False}
    other = "max_completion_tokens" if quirks.token_field == "max_tokens" else "max_tokens"
    if quirks.token_field in text and (_UNKNOWN.search(text) or other in text):
        return {"token_field": other}
    if sent.max_tokens < _USUAL_LEAST_TOKENS and re.search(r"max_\w*tokens", text):
        return {"min_tokens": _USUAL_LEAST_TOKENS}
    has_system = any(turn["role"] in ("system", "developer") for turn in sent.messages)
    if has_system and re.search(r"\b(system|developer)\b", text):
        return {"system": False}
    if sent.n > 1 and "invalid argument" in text:  # all that Gemini says at times
        return {"max_samples": 1}
    return {}


def holds_for_all(quirk: str, value: object, complaint: str) -> bool:
    """Tell whether a quirk that avoids a complaint is the server's, and not just one request's.

    A server that refuses one schema takes others, and its words do not tell which it means.
    """
    if quirk in ("stop", "temperature", "prefill", "system") and value != "visible":
        return bool(_UNKNOWN.search(complaint.lower()))
    return quirk != "json"


def _adapt_tools(quirks: Quirks, has_effort: bool, text: str) -> dict[str, Any]:
    """Complete the earlier turns, else turn reasoning off, else write the tools in the prompt."""
    if re.search("thought.signature", text):
        return {"calls_need": "signature"}
    if re.search("reasoning_content.*(passed back|missing)|missing.*reasoning_content", text):
        return {"calls_need": "reasoning"}
    if re.search(r"role .?user.? after role .?tool", text):
        return {"user_after_tool": False}
    against_reasoning = re.search("tool.*reasoning", text)
    if against_reasoning and not has_effort:
        return {"reasoning_with_tools": False}
    must_reason = not quirks.reasoning_with_tools and "reasoning" in text
    return {"tools": "text"} if against_reasoning or must_reason or _NO_TOOLS.search(text) else {}


def _adapt_logprobs(wanted: int, has_effort: bool, text: str) -> dict[str, Any]:
    """Ask for fewer, else with reasoning off, as OpenAI's reasoning models need, else for none."""
    if "no endpoints found" in text:  # OpenRouter has no provider that gives them
        return {"logprobs": False}
    if not re.search("logprob|reasoning" if has_effort else "logprob", text):
        return {}
    if bound := _upper_bound(text, wanted):
        return {"max_logprobs": int(bound)}
    if wanted > _USUAL_MOST_LOGPROBS and not _UNKNOWN.search(text):
        return {"max_logprobs": _USUAL_MOST_LOGPROBS}
    return {"logprobs": False if has_effort else "without_reasoning"}


def describe(quirk: str, value: object) -> str | None:
    """Word an adaptation, as the rest of a sentence that begins with the model's name.

    Quirks that touch few requests give None: `fit_request` notes those where they apply.
    """
    return {
        "max_samples": f"gives at most n={value} a call, so further samples take further calls",
        "greedy_samples": "rejects n at temperature 0, so such samples take a call each",
        "stop": "cannot be sent stop strings, so they are applied to its replies here"
        if value == "none"
        else "rejects blank stop strings, so they are applied to its replies here",
        "temperature": "rejects a temperature, so it samples at its own",
        "max_temperature": f"takes a temperature of at most {value}, so higher ones are lowered",
        "token_field": f"takes its token limit as {value}",
        "min_tokens": f"rejects a token limit under {value}, so lower ones are raised",
        "tools": "takes no tools by its API, so they are written in the prompt",
        "json": "rejects a JSON schema as response_format, so the schema goes in the prompt",
        "system": "rejects a system message, so that goes at the head of the prompt",
    }.get(quirk)


def _upper_bound(text: str, sent: float) -> float | None:
    """Find a limit below `sent` in words such as "must be at most 8"."""
    bounds = [float(number) - bool(exclusive) for number, exclusive in _UPPER_BOUND.findall(text)]
    return max((bound for bound in bounds if bound < sent), default=None)
