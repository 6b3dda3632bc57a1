"""Full CPython, shut in by bubblewrap. Linux only."""

import errno
import json
import os
import platform
import struct
import sysconfig
from collections.abc import Iterator, Mapping, Sequence
from functools import cache, partial
from pathlib import Path
from subprocess import PIPE, Popen
from typing import Any

from tot.base.concurrency import gather
from tot.base.errors import ModelError
from tot.base.threads import on_abandon
from tot.sandbox.base import (
    CORES,
    MOST_FAILURES,
    PYTHON,
    Outcome,
    ProgramReport,
    Sandbox,
    confined,
    describe_failure,
    in_worker,
    read_only,
    script,
)

_ENDED = "the program ended its interpreter"
_STALLED = "it stood still: it waits for something, or the machine is overloaded"
# Starting an interpreter costs about as much as testing so many programs.
_PROGRAMS_WORTH_A_WORKER = 25
_ENVIRONMENT = {
    # Without /proc, the loader cannot find a libpython that lies beside the interpreter.
    "LD_LIBRARY_PATH": str(Path(PYTHON).parent.parent / "lib"),
    "PYTHONHASHSEED": "0",  # sets keep their order from run to run
}

# By machine: its seccomp architecture, and the calls that would get round the limit on memory:
# clone, clone3, memfd_create, shmget, msgget, socket, unshare, and fork and vfork.
# asyncio needs socketpair, whose buffers the limit on open files keeps small.
_DENIED_CALLS = {
    "x86_64": (0xC000003E, (56, 435, 319, 29, 68, 41, 272, 57, 58)),
    "aarch64": (0xC00000B7, (220, 435, 279, 194, 186, 198, 97)),
}


class BubblewrapSandbox(Sandbox):
    """Runs this Python with its standard library, in one process that sees nothing else.

    Both methods raise `ModelError` where bubblewrap does not work.
    """

    async def run(self, code: str, variables: Mapping[str, Any] | None = None) -> Outcome:
        """Run `code` in new namespaces."""
        replies = await self._send(programs=[code], tests=None, variables=dict(variables or {}))
        # The program could have written these messages itself.
        match replies:
            case [{"messages": [{"limit": limit}, *_]}]:
                return self._too_big() if limit == "memory" else self._too_long()
            case [{"messages": [{"error": str(error)}, *_]}]:
                return Outcome(error=error[:500])
            case [{"messages": [{"result": str() | None as result, "printed": str(printed)}, *_]}]:
                return self._outcome(result, printed)
            case [{"end": "time" | "stalled"}]:
                return self._too_slow()
        return Outcome(error=_ENDED)

    async def test(
        self, programs: Sequence[str], tests: Sequence[str], *, restarts: int = 0
    ) -> list[ProgramReport]:
        """Test each program in a process of its own, forked from an interpreter that they share."""

        async def test_share(share: Sequence[str]) -> list[ProgramReport]:
            replies = await self._send(programs=list(share), tests=list(tests), restarts=restarts)
            killed = ProgramReport((False,) * len(tests), untested="its sandbox was killed")
            reports = list(map(partial(self._report, tests), share, replies))
            return reports + [killed] * (len(share) - len(reports))

        size = max(_PROGRAMS_WORTH_A_WORKER, -(-len(programs) // CORES))
        shares = [programs[start : start + size] for start in range(0, len(programs), size)]
        return [report for reports in await gather(test_share, shares) for report in reports]

    async def _send(self, **job: object) -> list[dict[str, Any]]:
        """Give runner.py a job, and return its reply about each program that it got through."""
        job |= {"seconds": self.seconds, "bytes": int(self.megabytes * 2**20)}
        job |= {"characters": int(self.characters), "failures": MOST_FAILURES}
        return await in_worker(_run_job, job)

    def _report(self, tests: Sequence[str], program: str, reply: dict[str, Any]) -> ProgramReport:
        passed = tuple(mark == "1" for mark in reply["passed"])
        sources = {"program.py": program} | {f"{n}.test.py": test for n, test in enumerate(tests)}
        failures = []
        for message in reply["messages"]:
            match message:
                case {"end": "stalled"}:
                    return ProgramReport(passed, untested=_STALLED)
                case {"test": int() | None as index, "end": end}:
                    frames, error = [], str(self._too_slow().error) if end == "time" else _ENDED
                case {"test": int() | None as index, "frames": list(given), "error": str(error)}:
                    frames = list(_trace(given, sources))
                case _:
                    continue
            failures.append(describe_failure(sources.get(f"{index}.test.py", ""), frames, error))
        return ProgramReport(passed, tuple(failures[:MOST_FAILURES]), None, tuple(reply["outputs"]))


def _trace(frames: list[object], sources: Mapping[str, str]) -> Iterator[tuple[str | None, str]]:
    for frame in frames:
        match frame:
            case [str(file), str(function), int(number)] if file in sources:
                line = "".join(sources[file].split("\n")[number - 1 : number])
                yield function if file == "program.py" else None, line.strip()


def _run_job(job: Mapping[str, object]) -> list[dict[str, Any]]:
    sent = json.dumps({**job, "seccomp": _seccomp_filter().hex()})
    python = [PYTHON, "-P", "-S", "-W", "ignore", "-X", "utf8", "-c", script("runner.py")]
    command = confined(python, _mounts())
    process = Popen(command, stdin=PIPE, stdout=PIPE, stderr=PIPE, env=_ENVIRONMENT)
    with process, on_abandon(process.kill):
        output, errors = process.communicate(sent.encode())
    _, started, replies = output.partition(b"ready\n")
    if not started:
        cause = errors.decode(errors="replace").strip()
        raise ModelError(f"bubblewrap does not work here: {cause}")
    return [json.loads(line) for line in replies.split(b"\n")[:-1]]


@cache
def _mounts() -> list[str]:
    """Show the interpreter and the libraries that it loads, read-only, but no installed package."""
    library = Path(sysconfig.get_path("stdlib")).resolve()
    system = ("/lib", "/lib64", "/usr/lib", "/usr/lib64")
    beside = [] if str(library.parent) in system else library.parent.glob("*.so*")
    mounts = [*read_only([*system, PYTHON, library, *beside]), "--dev-bind", os.devnull, os.devnull]
    if (packages := library / "site-packages").is_dir():
        mounts += ["--tmpfs", str(packages), "--remount-ro", str(packages)]
    return mounts


def _seccomp_filter() -> bytes:
    """Write a classic BPF program that fails the denied calls, and all calls of another ABI."""
    if platform.machine() not in _DENIED_CALLS:
        raise ModelError("this sandbox needs Linux on x86-64 or ARM64, and the package bubblewrap")
    architecture, denied = _DENIED_CALLS[platform.machine()]
    load, if_equal, if_at_least, give = 0x20, 0x15, 0x35, 0x06
    count = len(denied)
    program = [
        (load, 0, 0, 4),
        (if_equal, 0, count + 3, architecture),
        (load, 0, 0, 0),
        (if_at_least, count + 1, 0, 0x40000000),
        *((if_equal, count - at, 0, number) for at, number in enumerate(denied)),
        (give, 0, 0, 0x7FFF0000),
        (give, 0, 0, 0x00050000 | errno.EPERM),
    ]
    return b"".join(struct.pack("=HBBI", *instruction) for instruction in program)
