"""What a sweep really pays, and the cap on it."""

from __future__ import annotations

import math
from collections.abc import Iterator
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


class Purse:
    """Lets a call go out only if its worst case fits under the cap, whatever the others cost."""

    def __init__(self, cap: float | None, spent: Spent, file: FileIO) -> None:
        self.cap = math.inf if cap is None else cap
        self.reached = False
        self.largest_hold = 0.0
        self.spent = spent
        self._file = file
        self._held = 0.0
        self._in_flight = 0
        self._settled = anyio.Event()

    @property
    def left(self) -> float:
        """The dollars that are neither spent nor possibly spent, calls in flight aside."""
        return self.cap - (self.spent.billed.cost or 0.0) - self.spent.unsure

    async def send(self, client: Client, request: Request) -> Reply:
        """Send a request to any model, once the purse can bear its worst case."""
        self.require_price(client)
        worst = client.worst_case(request).cost or 0.0
        self.largest_hold = max(self.largest_hold, worst)
        await self._hold(worst)
        billed = None
        try:
            reply = await client.model.complete(request)
            billed = client._priced(usage_of(split_reply(request, reply)))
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
        if self.cap < math.inf and client.tariff is None:
            raise InputError(
                f"a cap in dollars needs a price, and none is known for {client.model.name}. "
                "Give one with price=Price(input, output) or --price."
            )

    async def _hold(self, dollars: float) -> None:
        while not self.reached and dollars > self.left - self._held:
            if self._in_flight:  # they will give back most of what they hold
                await self._settled.wait()
            else:
                self.reached = True
        if self.reached:
            raise ModelError(CAP_REACHED)
        self._held += dollars
        self._in_flight += 1
        if dollars:
            self._save()

    def _settle(self, held: float, billed: Usage | None) -> None:
        self._in_flight -= 1
        self._held = self._held - held if self._in_flight else 0.0
        self._settled.set()
        self._settled = anyio.Event()
        if billed is None:
            self.spent.unsure += held
        else:
            self.spent.billed += billed
        self._save()

    def _save(self) -> None:
        # One small write in place: quick enough for every call, and whole after any kill.
        record = Spent(billed=self.spent.billed, unsure=self.spent.unsure + self._held)
        with suppress(OSError):  # a full disk must not cost the reply that has just come
            self._file.seek(0)
            self._file.write(record.model_dump_json().ljust(_RECORD_BYTES - 1).encode() + b"\n")


@contextmanager
def open_purse(folder: Path, cap: float | None) -> Iterator[Purse]:
    """Take up a folder's account, and pay from it for every call that is made in the block."""
    spent = Spent.load(folder) or Spent()
    if cap is not None and spent.billed.cost is None:
        raise InputError(
            f"earlier runs in {folder} used a model with no price, so what they spent is unknown. "
            f"Use another folder, or delete {SPEND_FILE} there to count spending from 0."
        )
    (folder / SPEND_FILE).touch()
    with FileIO(folder / SPEND_FILE, "r+") as file:
        purse = Purse(cap, spent, file)
        token = meter.set(purse.send)
        try:
            yield purse
        finally:
            meter.reset(token)
