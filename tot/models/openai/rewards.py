"""Reward models on vLLM, which has routes for them beside `/v1`."""

import json
from typing import Any

from tot.core.calls import Completion, Reply, Request
from tot.core.usage import Usage
from tot.models.samples import estimate_prompt
from tot.models.sending.failures import Failure


def reward_route(base_url: str, request: Request) -> str:
    """Return the URL that scores a request."""
    return (
        f"{base_url.removesuffix('/v1')}/{'pooling' if request.reward == 'steps' else 'classify'}"
    )


def reward_body(name: str, request: Request) -> dict[str, Any]:
    """Return the body that asks for a conversation's rewards."""
    task = {"task": "token_classify"} if request.reward == "steps" else {}
    return {"model": name, "messages": request.messages, **task}


def read_rewards(request: Request, data: dict[str, Any]) -> Reply:
    """Return a reply whose text is the JSON list of scores from 0 to 1, or raise `Failure`."""
    try:
        first = data["data"][0]
        rows = first["data"] if request.reward == "steps" else [first["probs"]]
        scores = [_probability(row[-1] if isinstance(row, list) else row) for row in rows]
        counted = int((data.get("usage") or {}).get("prompt_tokens") or 0)
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError):
        raise Failure("garbled", "the reply holds no rewards") from None
    usage = Usage(prompt_tokens=counted or estimate_prompt(request), estimated=not counted)
    return Reply([Completion(json.dumps(scores))], usage=usage)


def _probability(score: float) -> float:
    if not 0 <= score <= 1:
        raise Failure(
            "rejected", f"it gave {score!r:.20}, not a probability; turn its activation on"
        )
    return float(score)
