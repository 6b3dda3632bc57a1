"""Where model-written code runs. It never runs anywhere else."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict
from typing import Any

from tot.base.errors import ModelError
from tot.sandbox.base import Outcome, Sandbox
from tot.sandbox.bubblewrap import BubblewrapSandbox
from tot.sandbox.monty import MontySandbox

__all__ = ["BubblewrapSandbox", "DefaultSandbox", "MontySandbox", "Outcome", "Sandbox"]

# The errors by which Monty shows that it lacks a module, a method or a piece of syntax.
_MAYBE_UNSUPPORTED = (
    "AttributeError",
    "ImportError",
    "ModuleNotFoundError",
    "NameError",
    "NotImplementedError",
    "SyntaxError",
    "TypeError",
)


class DefaultSandbox(Sandbox):
    """Monty; and for a program that needs more of Python, bubblewrap where that works."""

    async def run(self, code: str, variables: Mapping[str, Any] | None = None) -> Outcome:
        """Run `code` in the quickest sandbox that can."""
        outcome = await MontySandbox(**asdict(self)).run(code, variables)
        if (outcome.error or "").startswith(_MAYBE_UNSUPPORTED):
            with suppress(ModelError):
                return await BubblewrapSandbox(**asdict(self)).run(code, variables)
        return outcome
