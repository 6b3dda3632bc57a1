"""One search's accounts: its models, its calls, and what is left of its budget."""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import AsyncExitStack
from typing import NamedTuple

from tot.budget import Budget
from tot.errors import InputError, ModelError
from tot.events import CallFinished, Event, Noted
from tot.models.base import Model
from tot.models.calls import Call
from tot.models.client import Client
from tot.usage import Usage

_UNLIMITED = 10**18
_FAILURES_THAT_MEAN_DOWN = 3


class Amount(NamedTuple):
    """A part of a budget, in whole numbers so that the order of adding never matters."""

    calls: int = 0
    tokens: int = 0
    nanodollars: int = 0

    @classmethod
    def of(cls, usage: Usage) -> Amount:
        """Measure usage."""
        return cls(usage.calls, usage.tokens, round((usage.cost or 0.0) * 1e9))

    def plus(self, other: Amount) -> Amount:
        """Add."""
        return Amount(self[0] + other[0], self[1] + other[1], self[2] + other[2])

    def minus(self, other: Amount) -> Amount:
        """Subtract."""
        return Amount(self[0] - other[0], self[1] - other[1], self[2] - other[2])

    def share(self, ways: int) -> Amount:
        """Return one of so many equal parts, rounded down."""
        return Amount(self[0] // ways, self[1] // ways, self[2] // ways)

    def covers(self, other: Amount) -> bool:
        """Tell whether there is enough of everything."""
        return self[0] >= other[0] and self[1] >= other[1] and self[2] >= other[2]


class Ledger:
    """What a search has spent, and how its calls have fared."""

    def __init__(
        self, budget: Budget, exits: AsyncExitStack, emit: Callable[[Event], None]
    ) -> None:
        self.budget = budget
        self.emit = emit
        self.left = Amount(
            _UNLIMITED if budget.calls is None else int(budget.calls),
            _UNLIMITED if budget.tokens is None else int(budget.tokens),
            _UNLIMITED if budget.dollars is None else math.floor(budget.dollars * 1e9 + 0.5),
        )
        self.calls: list[Call] = []
        self.notes: dict[str, None] = {}
        self.has_sent = False
        self._exits = exits
        self._clients: dict[Model, Client] = {}
        self._answered = 0
        self._failures: list[ModelError] = []

    async def client(self, model: Model) -> Client:
        """Open `model` until the search ends."""
        if model not in self._clients:
            await self._exits.enter_async_context(model)
            self._clients[model] = model._client
        client = self._clients[model]
        await client.open()
        if self.budget.dollars is not None and client.tariff is None:
            raise InputError(
                f"a limit in dollars needs a price, and none is known for {model.name}. "
                "Give one with price=Price(input, output) or --price, or limit calls or tokens."
            )
        return client

    def settle(self, call: Call) -> None:
        """Charge a call that has ended, in whatever way."""
        self.left = self.left.minus(Amount.of(call.usage))
        self.emit(CallFinished(call))

    def note(self, text: str) -> None:
        """Tell the user something, once."""
        if text not in self.notes:
            self.notes[text] = None
            self.emit(Noted(text))

    def review(self, calls: list[Call], failures: list[ModelError]) -> None:
        """Look back on a batch, and raise if the service seems to be down."""
        for call in calls:
            if _is_starved(call):
                failures.append(_starved_error(call))
            elif call.completions:
                self._answered += 1
        if any(call.completions and not _is_starved(call) for call in calls):
            self._failures.clear()
            return
        self._failures += failures
        outages = [error for error in self._failures if error.kind == "unavailable"]
        if len(outages) >= _FAILURES_THAT_MEAN_DOWN:
            raise outages[-1]

    def explain_no_answer(self) -> None:
        """Raise if it was the model's failing, not the search, that left us with nothing."""
        for error in reversed(self._failures):
            if error.kind == "unavailable" or not self._answered:
                raise error


def _is_starved(call: Call) -> bool:
    return bool(call.completions) and all(
        completion.truncated and not completion.text.strip() for completion in call.completions
    )


def _starved_error(call: Call) -> ModelError:
    return ModelError(
        f"{call.model} spent all {call.request.max_tokens} tokens on reasoning and gave no answer. "
        "Raise the model's max_tokens (--max-tokens), or lower its reasoning effort.",
        kind="unavailable",
    )
