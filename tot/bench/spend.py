"""What a sweep really pays, and the cap on it."""

from __future__ import annotations

import math
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from io import FileIO
from pathlib import Path
from typing import Literal

import anyio
from pydantic import BaseModel, ValidationError

from tot.base.errors import InputError, ModelError
from tot.core.calls import NOT_SENT, Reply, Request
from tot.core.usage import Usage
from tot.models.client import Client, meter
from tot.models.samples import split_reply, usage_of

SPEND_FILE = "spent.json"
CAP_REACHED = "the sweep's cap on spending is reached"

_RECORD_BYTES = 512


class Spent(BaseModel):
    """What all runs in one folder have sent.

    Attributes:
        billed: The calls that were answered.
        unsure: The most dollars that calls without an answer can have cost: those in flight,
            those that a finished search cancelled, and those that a kill cut off.
    """

    format: Literal[1] = 1
    billed: Usage = Usage()
    unsure: float = 0.0

    @classmethod
    def load(cls, folder: Path) -> Spent | None:
        """Read a folder's record, if it has one."""
        file = folder / SPEND_FILE
        try:
            return cls.model_validate_json(text) if (text := file.read_bytes()) else None
        except FileNotFoundError:
            return None
        except (OSError, ValidationError):
            raise InputError(f"cannot read {file}; delete it to count spending from 0") from None


class SpendCap:
    """Lets a call go out only if its worst case fits under the cap, whatever the others cost."""

    def __init__(self, dollars: float | None, spent: Spent, file: FileIO) -> None:
        self.dollars = math.inf if dollars is None else dollars
        self.reached = False
        self.largest_reserve = 0.0
        self.spent = spent
        self._file = file
        self._reserved = 0.0
        self._in_flight = 0
        self._settled = anyio.Event()

    @property
    def left(self) -> float:
        """The dollars that are neither spent nor possibly spent, calls in flight aside."""
        return self.dollars - (self.spent.billed.cost or 0.0) - self.spent.unsure

    async def send(self, client: Client, request: Request) -> Reply:
        """Send a request to any model, once its worst case fits under the cap."""
        self.require_price(client)
        worst = client.worst_case(request).cost or 0.0
        self.largest_reserve = max(self.largest_reserve, worst)
        await self._reserve(worst)
        billed = None
        try:
            reply = await client.model.complete(request)
            billed = client.priced(usage_of(split_reply(request, reply)))
        except ModelError:
            billed = Usage(calls=1)
            raise
        except BaseException as error:
            if NOT_SENT in getattr(error, "__notes__", ()):
                billed = Usage()
            raise
        finally:
            self._settle(worst, billed)
        return reply

    def require_price(self, client: Client) -> None:
        """Refuse a model whose calls the cap could not count."""
        if self.dollars < math.inf and client.tariff is None:
            raise InputError(
                f"a cap in dollars needs a price, and none is known for {client.model.name}. "
                "Give one with price=Price(input, output) or --price."
            )

    async def _reserve(self, dollars: float) -> None:
        while not self.reached and dollars > self.left - self._reserved:
            if self._in_flight:  # they will cost far less than was reserved for them
                await self._settled.wait()
            else:
                self.reached = True
        if self.reached:
            raise ModelError(CAP_REACHED)
        self._reserved += dollars
        self._in_flight += 1
        if dollars:
            self._save()

    def _settle(self, reserved: float, billed: Usage | None) -> None:
        self._in_flight -= 1
        self._reserved = self._reserved - reserved if self._in_flight else 0.0
        self._settled.set()
        self._settled = anyio.Event()
        if billed is None:
            self.spent.unsure += reserved
        else:
            self.spent.billed += billed
        self._save()

    def _save(self) -> None:
        # One small write in place: quick enough for every call, and whole after any kill.
        record = Spent(billed=self.spent.billed, unsure=self.spent.unsure + self._reserved)
        with suppress(OSError):  # a full disk must not cost the reply that has just come
            self._file.seek(0)
            self._file.write(record.model_dump_json().ljust(_RECORD_BYTES - 1).encode() + b"\n")


@contextmanager
def capped_spending(folder: Path, dollars: float | None) -> Iterator[SpendCap]:
    """Count every call that is made in the block against a folder's spending so far."""
    spent = Spent.load(folder) or Spent()
    if dollars is not None and spent.billed.cost is None:
        raise InputError(
            f"earlier runs in {folder} used a model with no price, so what they spent is unknown. "
            f"Use another folder, or delete {SPEND_FILE} there to count spending from 0."
        )
    (folder / SPEND_FILE).touch()
    with FileIO(folder / SPEND_FILE, "r+") as file:
        cap = SpendCap(dollars, spent, file)
        with sending_by(cap.send):
            yield cap


@contextmanager
def sending_by(send: Callable[[Client, Request], Awaitable[Reply]]) -> Iterator[None]:
    """Have `send` send every request in the block that misses the cache, to whichever model."""
    token = meter.set(send)
    try:
        yield
    finally:
        meter.reset(token)
