"""Where model-written code runs. It never runs anywhere else."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict
from typing import Any

from tot.base.errors import ModelError
from tot.sandbox.base import Outcome, ProgramReport, Sandbox
from tot.sandbox.bubblewrap import BubblewrapSandbox
from tot.sandbox.monty import MontySandbox
from tot.sandbox.suite import run_pytest
from tot.sandbox.workspace import CommandResult, Workspace

__all__ = [
    "BubblewrapSandbox",
    "CommandResult",
    "DefaultSandbox",
    "MontySandbox",
    "Outcome",
    "ProgramReport",
    "Sandbox",
    "Workspace",
    "run_pytest",
]


class DefaultSandbox(Sandbox):
    """Monty, which works anywhere, together with bubblewrap where that works."""

    async def run(self, code: str, variables: Mapping[str, Any] | None = None) -> Outcome:
        """Run `code` in Monty, which starts sooner; if it fails there, again in bubblewrap."""
        outcome = await MontySandbox(**asdict(self)).run(code, variables)
        if outcome.error and not outcome.hit_limit:
            with suppress(ModelError):
                return await BubblewrapSandbox(**asdict(self)).run(code, variables)
        return outcome

    async def test(
        self, programs: Sequence[str], tests: Sequence[str], *, restarts: int = 0
    ) -> list[ProgramReport]:
        """Test in bubblewrap, since CPython is where the programs will be used; else in Monty."""
        with suppress(ModelError):
            return await BubblewrapSandbox(**asdict(self)).test(programs, tests, restarts=restarts)
        return await MontySandbox(**asdict(self)).test(programs, tests, restarts=restarts)
