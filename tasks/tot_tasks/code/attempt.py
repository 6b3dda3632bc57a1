"""The state of a search for a program."""

from dataclasses import dataclass, field
from itertools import zip_longest

from tot.sandbox import ProgramReport

PASSED = -1


@dataclass(unsafe_hash=True)
class Solution:
    """A program, and how it did on the tests. The root has no program.

    Attributes:
        program: Its source.
        report: Its test results, once it has been tested. Nothing else ever changes.
        copies: How many samples gave this program.
        peers: With the model's own tests: how many samples have the same `results`.
        agreement: With the model's own tests: its score, from 0 to 1.
    """

    program: str = ""
    report: ProgramReport = field(default=ProgramReport(()), compare=False)
    copies: int = 1
    peers: int = 0
    agreement: float = 0.0

    @property
    def passes(self) -> bool:
        """Whether it passes every test, and there is one."""
        return bool(self.report.passed) and all(self.report.passed)

    @property
    def results(self) -> tuple[int | None, ...]:
        """For each test: `PASSED`, a checksum of the other value that it gave, or None."""
        pairs = zip_longest(self.report.passed, self.report.outputs)
        return tuple(PASSED if passed else output or None for passed, output in pairs)

    @property
    def summary(self) -> str:
        """Its test results in a line."""
        if self.report.untested:
            return f"not tested: {self.report.untested}"
        passed = f"passes {sum(self.report.passed)} of {len(self.report.passed)}"
        if self.peers:
            return f"{passed} model-written tests; samples that agree: {self.peers}"
        return f"{passed} tests" if self.report.passed else "not tested"


def draw(attempt: Solution) -> str | dict[str, str]:
    """Show a program with its failing tests."""
    if not attempt.program:
        return ""
    results = "\n\n".join([attempt.summary, *attempt.report.failures])
    return {"Program": attempt.program, "Tests": results}
