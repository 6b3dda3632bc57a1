"""What a sweep really pays, and the cap on it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from io import FileIO
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from tot.base.errors import InputError
from tot.core.budget import Budget
from tot.core.usage import Usage
from tot.engine.cap import SpendCap, Spending
from tot.engine.ledger import Amount

SPEND_FILE = "spent.json"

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
    def of(cls, spending: Spending) -> Spent:
        """Make the record of a cap's account."""
        return cls(billed=spending.billed, unsure=spending.unsure.nanodollars / 1e9)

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


@contextmanager
def capped_spending(folder: Path, dollars: float | None) -> Iterator[SpendCap]:
    """Give a cap that counts on from a folder's spending so far, and keeps the count there."""
    spent = Spent.load(folder) or Spent()
    if dollars is not None and spent.billed.cost is None:
        raise InputError(
            f"earlier runs in {folder} used a model with no price, so what they spent is unknown. "
            f"Use another folder, or delete {SPEND_FILE} there to count spending from 0."
        )
    spending = Spending(spent.billed, Amount(nanodollars=round(spent.unsure * 1e9)))

    @contextmanager
    def account() -> Iterator[Spending]:
        yield spending
        # One small write in place: quick enough for every call, and whole after any kill.
        record = Spent.of(spending).model_dump_json().ljust(_RECORD_BYTES - 1)
        with suppress(OSError):  # a full disk must not cost the reply that has just come
            file.seek(0)
            file.write(record.encode() + b"\n")

    (folder / SPEND_FILE).touch()
    with FileIO(folder / SPEND_FILE, "r+") as file:
        yield SpendCap(Budget(dollars=dollars), account)
