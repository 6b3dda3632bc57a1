"""Telling which server is at the other end.

A server that cannot continue a reply, or take a grammar, rarely says so: it answers as if it had.
So those go only to a server that is known by its address, its list of models or its replies.
"""

from collections.abc import Mapping
from typing import Any

from tot.models.openai.replies import objects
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

_OWNERS: Mapping[str, Dialect] = {
    "llamacpp": "llama.cpp",
    "vllm": "vllm",
    "sglang": "sglang",
    "library": "ollama",
    "deepseek": "deepseek",
}


def listed_models(listing: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """Return the entries of a server's list of models, by name."""
    entries = objects(listing.get("data"))
    return {each["id"]: each for each in entries if isinstance(each.get("id"), str) and each["id"]}


def listed_version(
    name: str, listing: Mapping[str, Any], tags: Mapping[str, Any]
) -> dict[str, Any] | None:
    """Return what a server tells of the weights behind a name. `tags` is Ollama's own list."""
    models, dialect = listed_models(listing), dialect_of_listing(listing)
    entry = models.get(name) or models.get(f"{name}:latest")
    version: dict[str, Any] = {}
    if entry is None and len(models) == 1 and dialect == "llama.cpp":  # it answers to any name
        [(version["id"], entry)] = models.items()
    if entry is None:
        return None
    # Not `created`, which on most servers is the time of the request.
    version |= {field: entry.get(field) for field in ("root", "parent", "digest")}
    if isinstance(meta := entry.get("meta"), dict):
        version |= {field: meta.get(field) for field in ("n_params", "size")}
    if dialect == "ollama":
        own = (each for each in objects(tags.get("models")) if each.get("name") == entry["id"])
        version["digest"] = next(own, entry).get("digest") or entry.get("created")
    return {field: value for field, value in version.items() if value not in (None, name)}


def dialect_of_listing(listing: Mapping[str, Any]) -> Dialect | None:
    """Recognise a server by the one owner of all the models that it lists."""
    owners = {str(model.get("owned_by")) for model in listed_models(listing).values()}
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
