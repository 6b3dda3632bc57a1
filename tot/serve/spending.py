"""The one way from all of a server's searches to its models."""

from dataclasses import replace

import anyio

from tot.base.errors import InputError, ModelError
from tot.core.budget import Budget
from tot.core.calls import NOT_SENT, Reply, Request
from tot.core.usage import Usage
from tot.engine.ledger import NOTHING, Amount
from tot.models.client import Client
from tot.models.samples import split_reply, usage_of
from tot.serve.errors import CapReached


class Spending:
    """Sends a call only if its worst case fits under the cap, beside those of the calls in flight.

    It also keeps what a server said in an error out of every note, page and log.

    Attributes:
        total: What has been sent. A call that was cancelled on its way counts at its worst case.
    """

    def __init__(self, cap: Budget) -> None:
        if cap.seconds is not None or cap.nodes is not None:
            raise InputError("a cap on total spending limits only calls, tokens and dollars")
        self.total = Usage()
        self._cap = cap
        self._left = Amount.of(
            Usage(
                calls=10**18 if cap.calls is None else int(cap.calls),
                prompt_tokens=10**18 if cap.tokens is None else int(cap.tokens),
                cost=1e9 if cap.dollars is None else cap.dollars,
            )
        )
        self._reserved = NOTHING
        self._settled: anyio.Event | None = None

    async def send(self, client: Client, request: Request) -> Reply:
        """Stand in for `Model.complete`; see `meter`."""
        if self._cap.dollars is not None:
            require_price(client)
        used = worst = replace(client.worst_case(request), estimated=True)
        await self._reserve(Amount.of(worst))
        try:
            reply = await client.model.complete(request)
            used = client.priced(_usage_of(request, reply))
        except ModelError as error:
            used = Usage(calls=1)
            summary = error.summary or (
                "refused the request" if error.kind == "request" else "failed"
            )
            raise ModelError(f"The model behind this server {summary}.", kind=error.kind) from None
        except BaseException as error:
            if NOT_SENT in getattr(error, "__notes__", ()):
                used = Usage()
            raise
        finally:
            self._settle(Amount.of(worst), used)
        return reply

    async def _reserve(self, worst: Amount) -> None:
        while not self._left.minus(self._reserved).covers(worst):
            if not self._left.covers(worst):
                raise CapReached("This server's cap on total spending does not cover another call.")
            # The calls in flight will use far less than was reserved for them.
            self._settled = self._settled or anyio.Event()
            try:
                await self._settled.wait()
            except BaseException as cancellation:
                cancellation.add_note(NOT_SENT)
                raise
        self._reserved = self._reserved.plus(worst)

    def _settle(self, reserved: Amount, used: Usage) -> None:
        self._reserved = self._reserved.minus(reserved)
        self._left = self._left.minus(Amount.of(used))
        self.total += used
        if self._settled is not None:
            self._settled.set()
            self._settled = None


def require_price(client: Client) -> None:
    """Refuse a model whose calls a limit in dollars could not count."""
    if client.tariff is None:
        raise InputError(
            f"a limit in dollars needs a price, and none is known for {client.model.name}. "
            "Give one with --price or price=Price(input, output), or limit tokens."
        )


def _usage_of(request: Request, reply: Reply) -> Usage:
    if reply.usage and reply.usage.completion_tokens:
        return replace(reply.usage, calls=1, completions=len(reply.completions), cost=reply.cost)
    return usage_of(split_reply(request, reply))  # estimates what the server did not count
