"""One search's accounts: its models, its calls, and what is left of its budget."""

from __future__ import annotations

import math
from bisect import bisect_right
from collections.abc import Callable
from contextlib import AsyncExitStack
from dataclasses import replace
from typing import Any, NamedTuple

import anyio.lowlevel

from tot.base.errors import ModelError
from tot.core.budget import Budget
from tot.core.calls import Call, Request, is_empty
from tot.core.usage import UNUSED, Usage
from tot.events import CallFinished, Event, Noted
from tot.models.base import Model
from tot.models.client import Client
from tot.models.gateway import Gateway

_UNLIMITED = 10**18
_FAILURES_THAT_MEAN_DOWN = 3
# A reply is shortened to no less than this share of its limit, nor to fewer tokens than this.
_SHORTEST_SHARE, _SHORTEST_REPLY = 1 / 16, 32

SHORTENED = "A reply's token limit was lowered to what the budget still covered."


class Amount(NamedTuple):
    """A part of a budget, in whole numbers so that the order of adding never matters."""

    calls: int = 0
    tokens: int = 0
    nanodollars: int = 0

    @classmethod
    def of(cls, usage: Usage) -> Amount:
        """Measure usage."""
        return cls(usage.calls, usage.tokens, round((usage.cost or 0.0) * 1e9))

    @classmethod
    def allowed_by(cls, budget: Budget) -> Amount:
        """Measure limits."""
        nanodollars = None if budget.dollars is None else budget.dollars * 1e9 + 0.5
        limits = budget.calls, budget.tokens, nanodollars
        return cls(*(_UNLIMITED if n is None else int(min(n, _UNLIMITED)) for n in limits))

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


NOTHING = Amount()


class _Markup(NamedTuple):
    """How far a server's own figures have exceeded the listed price: as a factor, and at most."""

    factor: float = 1.0
    costliest_call: float = 0.0


class Ledger:
    """What a search has spent, and how its calls have fared."""

    def __init__(
        self, budget: Budget, exits: AsyncExitStack, emit: Callable[[Event], None], gateway: Gateway
    ) -> None:
        self.budget = budget
        self.emit = emit
        self.gateway = gateway
        self.loop = anyio.lowlevel.current_token()
        self.limits_spending = budget.tokens is not None or budget.dollars is not None
        self.left = Amount.allowed_by(budget)
        self.calls: list[Call] = []
        self.usage = UNUSED
        self.notes: dict[str, None] = {}
        self.has_sent = False
        self._exits = exits
        self._clients: dict[Model, Client] = {}
        self._found: dict[object, Model] = {}
        self._markups: dict[Client, _Markup] = {}
        self._new_replies: list[tuple[Client, Usage]] = []
        self._answered = 0
        self._failures: list[ModelError] = []

    async def model(self, given: Any, *, offline: bool) -> Model:
        """Return the model for whatever `solve` takes as one, open until the search ends."""
        if isinstance(given, Model):
            return given
        name = given if isinstance(given, str) else id(given)
        if name not in self._found:
            opening = self.gateway.open(given, offline=offline)
            self._found[name] = await self._exits.enter_async_context(opening)
        return self._found[name]

    async def client(self, model: Model) -> Client:
        """Open `model` until the search ends."""
        if model not in self._clients:
            await self._exits.enter_async_context(model)
            self._clients[model] = model.open_clients.current
        client = self._clients[model]
        await client.open()
        client.require_price(self.budget)
        return client

    def worst_case(self, client: Client, request: Request) -> Amount:
        """Return the most that a call can use, at the prices that its server has charged."""
        usage = client.worst_case(request)
        if markup := self._markups.get(client):
            cost = max((usage.cost or 0.0) * markup.factor, markup.costliest_call)
            usage = replace(usage, cost=cost)
        return Amount.of(usage)

    def knows_price(self, client: Client) -> bool:
        """Tell whether worst cases can be trusted. A server may charge more than is listed."""
        if self.budget.dollars is None or client.model.price is not None:
            return True
        return client in self._markups

    def learn_prices(self) -> bool:
        """Take in what recent replies cost, and tell whether there were any.

        Call it only with no call in flight, so that the order of replies does not matter.
        """
        replies, self._new_replies = self._new_replies, []
        for client, usage in replies:
            assert client.tariff is not None
            listed, charged = client.tariff(usage), usage.cost or 0.0
            factor, costliest = self._markups.get(client, _Markup())
            if charged > listed + 1e-9:
                factor, costliest = (
                    max(factor, charged / (listed or math.inf)),
                    max(costliest, charged),
                )
            self._markups[client] = _Markup(factor, costliest)
        return bool(replies)

    def shorten_to_fit(self, client: Client, request: Request) -> Request | None:
        """Return as many of a request's samples as fit the budget, else one shorter, if usable."""

        def exceeds(**changes: Any) -> bool:
            return not self.left.covers(self.worst_case(client, replace(request, **changes)))

        if not exceeds():
            return request
        if n := bisect_right(range(1, request.n), False, key=lambda n: exceeds(n=n)):
            return replace(request, n=n)
        shortest = max(_SHORTEST_REPLY, int(request.max_tokens * _SHORTEST_SHARE))
        limits = range(shortest, request.max_tokens)
        fitting = limits[: bisect_right(limits, False, key=lambda n: exceeds(n=1, max_tokens=n))]
        return replace(request, n=1, max_tokens=fitting[-1]) if fitting else None

    def settle(self, client: Client, call: Call, used: Amount) -> None:
        """Charge a call that has ended, in whatever way."""
        self.left = self.left.minus(used)
        if self.budget.dollars is not None and call.completions:
            self._new_replies.append((client, call.usage))
        self.emit(CallFinished(call))

    def note_shortfall(self, need: Amount) -> None:
        """Say why a search stops with some tokens or dollars left."""
        if self.left.calls >= need.calls and self.left.covers(NOTHING):
            cost = f" or ${need.nanodollars / 1e9:.4g}" if need.nanodollars else ""
            self.note(
                f"The next call could take {need.tokens:,} tokens{cost}, which the budget no "
                "longer covers. A lower max_tokens lowers that worst case."
            )

    def note_overspending(self) -> None:
        """Say so if a limit was passed, as it can be when a server charges more than it lists."""
        if self.left.nanodollars < 0:
            self.note(
                f"The limit of ${self.budget.dollars:g} was passed by "
                f"${-self.left.nanodollars / 1e9:.4g}: a call cost more than its price foretold."
            )
        if self.left.tokens < 0:
            self.note(
                f"The limit of {self.budget.tokens:,} tokens was passed by {-self.left.tokens:,}: "
                "the server counted more than a call's prompt and token limit allow."
            )

    def note(self, text: str) -> None:
        """Tell the user something, once."""
        if text not in self.notes:
            self.notes[text] = None
            self.emit(Noted(text))

    def review(self, calls: list[Call], failures: list[ModelError]) -> None:
        """Look back on a batch, and raise if the service seems to be down."""
        for call in calls:
            if _only_reasoned(call):
                failures.append(_only_reasoned_error(call))
            elif call.completions:
                self._answered += 1
        if any(call.completions and not _only_reasoned(call) for call in calls):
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


def _only_reasoned(call: Call) -> bool:
    if SHORTENED in call.notes:
        return False
    return bool(call.completions) and all(
        completion.truncated and is_empty(completion) for completion in call.completions
    )


def _only_reasoned_error(call: Call) -> ModelError:
    return ModelError(
        f"{call.model} spent all {call.request.max_tokens} tokens on reasoning and gave no answer. "
        "Raise the model's max_tokens (--max-tokens), or lower its reasoning effort.",
        kind="unavailable",
    )
