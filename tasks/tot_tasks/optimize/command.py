"""A shell command as a metric: the number on the last line that it prints."""

import re
from typing import NamedTuple

from tot import Context
from tot.sandbox import Workspace
from tot_tasks.optimize.sources import Sources

_NUMBER = re.compile(r"(?<![\w.])[-+]?(?:\d+(?:,\d{3})*\.?\d*|\.\d+)(?:e[-+]?\d+)?", re.IGNORECASE)
_UNIT = re.compile(r"\s*((?:[^\W\d]|[%/])*)")
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_TIMES = {
    1e-9: "ns nsec nanosecond",
    1e-6: "us µs μs usec microsecond",
    1e-3: "ms msec millisecond",
    1: "s sec second",
    60: "min minute",
    3600: "h hour",
}
_SIZES = {1: "B byte", 1e3: "kB KB", 1e6: "MB", 1e9: "GB", 2**10: "KiB", 2**20: "MiB", 2**30: "GiB"}
_SCALES = [
    {name: size for size, names in units.items() for name in names.split()}
    for units in (_TIMES, _SIZES)
]
# A way to end a process with status 0, or to print after the script has ended.
_EXIT = re.compile(
    r"""(?:\b(?:_?[Ee]xit|quit|SystemExit)\((?!\s*(?:[1-9]|f?["']))|\braise SystemExit$"""
    r"""|\bunittest\.main\(|\batexit\b|(?:^|[;&|])[ \t]*exit(?: 0)?[ \t]*$)""",
    re.MULTILINE,
)
_MAIN_GUARD = re.compile(r"^if __name__ == .*(?:\n(?:[ \t].*)?$)*", re.MULTILINE)


class LastLine(NamedTuple):
    """A command's last line: the words before its number, the number, and the word after it."""

    label: str
    number: float
    unit: str


class CommandMetric:
    """Runs a command on each version. Its number must be one that compares with the start's."""

    def __init__(self, workspace: Workspace, command: str, sources: Sources, run_id: str) -> None:
        self._workspace, self._command, self._sources = workspace, command, sources
        self._run_id = run_id

    async def __call__(self, text: str, ctx: Context) -> tuple[float | None, str]:
        """Return the number, in the unit of the start's, and the rest of the output."""
        start = self._sources.text
        if _exits(text) > _exits(start):
            return None, "It may end the process before the checks have run. Add no exit call."
        reading, feedback = await self._run(text)
        if reading is None:
            return None, feedback

        async def read_start() -> LastLine:
            return reading if text == start else (await self._run(start))[0] or reading

        # It is stored, since on a rerun the start's value is too, and the start does not run.
        key = ["first reading", self._run_id, start]
        if self not in ctx.memo:
            ctx.memo[self] = LastLine(*await ctx.remember(key, read_start))
        first = ctx.memo[self]
        if (number := _in_unit_of(first, reading)) is None:
            wanted = " ".join(filter(None, [first.label, "NUMBER", first.unit]))
            return None, f"The last line must be like the start's: {wanted}\n{feedback}"
        return number, feedback

    async def _run(self, text: str) -> tuple[LastLine | None, str]:
        ran = await self._workspace.run(self._command, self._sources.encode(text))
        printed, errors = (_COLOUR.sub("", each).strip() for each in (ran.stdout, ran.stderr))
        earlier, _, last = printed.rpartition("\n")
        if not ran.status and len(numbers := _NUMBER.findall(last)) == 1:
            label, after = _NUMBER.split(last)
            unit = _UNIT.findall(after)[0]
            reading = LastLine(label.strip(), float(numbers[0].replace(",", "")), unit)
            return reading, f"{earlier}\n{errors}"
        fault = "The last line of the command's output must hold one number."
        if ran.status:
            fault = ran.limit or f"The command ended with status {ran.status}."
        feedback = "\n".join(filter(None, [fault, printed, errors]))
        # A limit or a signal may be the machine's fault, and what is raised is not stored.
        if not 0 <= ran.status < 128 or errors.startswith("The sandbox failed"):
            raise RuntimeError(feedback)
        return None, feedback


def _exits(text: str) -> int:
    return len(_EXIT.findall(_MAIN_GUARD.sub("", text.replace("\r\n", "\n"))))


def _in_unit_of(first: LastLine, reading: LastLine) -> float | None:
    if bool(first.label) != bool(reading.label):
        return None
    old, new = (u.removesuffix("s") if len(u) > 2 else u for u in (first.unit, reading.unit))
    if old == new:
        return reading.number
    scale = next((each for each in _SCALES if old in each and new in each), None)
    return float(f"{reading.number * scale[new] / scale[old]:.12g}") if scale else None
