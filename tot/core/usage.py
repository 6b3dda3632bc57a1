"""Counts of calls, tokens and dollars."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True, slots=True, kw_only=True)
class Usage:
    """What some calls used. Add two with `+`.

    Attributes:
        calls: Requests. A retry counts only if the attempt before it may have been billed.
        completions: Replies; one call can return several.
        prompt_tokens: Tokens sent, `cached_tokens` and `cache_write_tokens` included.
        completion_tokens: Tokens received, `reasoning_tokens` included.
        cached_tokens: Prompt tokens that the server read from its prefix cache.
        reasoning_tokens: Completion tokens spent on reasoning.
        cost: Dollars, or None when a price is unknown.
        estimated: Some tokens are our estimate: the server gave no count, or no reply came.
        cache_write_tokens: Prompt tokens that the server wrote to its prefix cache.
        service_tier: Such as `"priority"`; None for the standard one, or for a sum over several.
    """

    calls: int = 0
    completions: int = 0
    prompt_tokens: int = 0
    completion_tokens: int = 0
    cached_tokens: int = 0
    reasoning_tokens: int = 0
    cost: float | None = 0.0
    estimated: bool = False
    cache_write_tokens: int = 0
    service_tier: str | None = None

    @property
    def tokens(self) -> int:
        """Tokens sent and received."""
        return self.prompt_tokens + self.completion_tokens

    def __add__(self, other: Usage) -> Usage:
        if self is UNUSED and other.calls:
            return other
        tier = self.service_tier if self.calls else other.service_tier
        return Usage(
            calls=self.calls + other.calls,
            completions=self.completions + other.completions,
            prompt_tokens=self.prompt_tokens + other.prompt_tokens,
            completion_tokens=self.completion_tokens + other.completion_tokens,
            cached_tokens=self.cached_tokens + other.cached_tokens,
            reasoning_tokens=self.reasoning_tokens + other.reasoning_tokens,
            cost=None if self.cost is None or other.cost is None else self.cost + other.cost,
            estimated=self.estimated or other.estimated,
            cache_write_tokens=self.cache_write_tokens + other.cache_write_tokens,
            service_tier=tier if tier == other.service_tier or not other.calls else None,
        )

    def __str__(self) -> str:
        about = "about " if self.estimated else ""
        cost = "cost unknown" if self.cost is None else format_dollars(self.cost)
        if self.cost:  # what is free costs nothing, however many tokens it took
            cost = about + cost
        return f"{plural(self.calls, 'call')}, {about}{plural(self.tokens, 'token')}, {cost}"


UNUSED = Usage()
"""What a sum starts from."""


def format_dollars(amount: float) -> str:
    """Show cents, or as many decimals as a small amount needs."""
    if amount == 0 or amount >= 0.1:
        return f"${amount:,.2f}"
    return f"${amount:.4f}" if amount >= 0.001 else f"${amount:.6f}"


def plural(count: int, noun: str) -> str:
    """Count a regular noun: `1 call`, `1,200 calls`."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def estimate_tokens(text: str) -> int:
    """Guess a token count where no server gave one."""
    return -(-len(text.encode(errors="replace")) // 4)
