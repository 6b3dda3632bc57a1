"""Telling which server is at the other end.

A server that cannot continue a reply, or take a grammar, rarely says so: it answers as if it had.
So those go only to a server that is known by its address, its list of models or its replies.
"""

from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit

from tot.models.openai.endpoint import Endpoint
from tot.models.sending.quirks import Dialect

USUAL_QUIRKS: Mapping[Dialect | None, Mapping[str, Any]] = {
    "openai": {"token_field": "max_completion_tokens"},
    "deepseek": {"prefill": "prefix", "calls_need": "reasoning"},
    "gemini": {"calls_need": "signature"},
    "llama.cpp": {"prefill": "continue_final_message", "grammar": True},
    "vllm": {"prefill": "continue_final_message"},
    "sglang": {"prefill": "continue_final_message"},
}
"""What a dialect changes in the defaults of `Quirks`."""

_HOSTS: Mapping[str | None, Dialect] = {
    "api.anthropic.com": "anthropic",
    "generativelanguage.googleapis.com": "gemini",
    "api.groq.com": "groq",
    "openrouter.ai": "openrouter",
    "api.deepseek.com": "deepseek",
}
_OWNERS: Mapping[str, Dialect] = {
    "llamacpp": "llama.cpp",
    "vllm": "vllm",
    "sglang": "sglang",
    "library": "ollama",
    "deepseek": "deepseek",
}


def dialect_of_address(endpoint: Endpoint) -> Dialect | None:
    """Recognise a hosted service."""
    if endpoint.is_openai or endpoint.is_azure:
        return "openai"
    return _HOSTS.get(urlsplit(endpoint.url).hostname)


def dialect_of_listing(listing: Mapping[str, Any]) -> Dialect | None:
    """Recognise a server by the one owner of all the models that it lists."""
    models = listing.get("data")
    if not isinstance(models, list):
        return None
    owners = {str(model.get("owned_by")) for model in models if isinstance(model, dict)}
    return _OWNERS.get(owners.pop()) if len(owners) == 1 else None


def dialect_of_reply(data: Mapping[str, Any]) -> Dialect | None:
    """Recognise a server by a field that only its chat completions have."""
    if data.get("system_fingerprint") == "fp_ollama":
        return "ollama"
    if "timings" in data:
        return "llama.cpp"
    if "provider" in data and str(data.get("id")).startswith("gen-"):
        return "openrouter"
    if "prompt_logprobs" in data:
        return "vllm"
    choice = data["choices"][0]
    return "sglang" if isinstance(choice, dict) and "matched_stop" in choice else None


def template_has_tools(props: Mapping[str, Any]) -> bool:
    """Tell from llama.cpp's `/props` whether the model would see tools and its earlier calls."""
    able = props.get("chat_template_caps")
    needed = ("supports_tools", "supports_tool_calls")
    return not isinstance(able, dict) or all(able.get(each, True) for each in needed)
