"""Full CPython, shut in by bubblewrap. Linux only."""

import errno
import json
import os
import platform
import shutil
import struct
import subprocess
import sys
import sysconfig
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import anyio
import anyio.abc

from tot.base.errors import ModelError
from tot.sandbox.base import Outcome, Sandbox

_STARTUP_SECONDS = 2.0
_READY = b"ready\n"

# This runs inside the sandbox, and nowhere else.
_RUNNER = """
import io, json, os, resource, sys
job = json.load(sys.stdin)
os.environ.clear()
for limit, value in (("AS", job["bytes"]), ("FSIZE", 0), ("CORE", 0), ("NOFILE", 32)):
    resource.setrlimit(getattr(resource, "RLIMIT_" + limit), (value, value))
def finish(**report):
    sys.__stdout__.write(json.dumps(report))
    sys.__stdout__.flush()
    os._exit(0)
class Capped(io.StringIO):
    def write(self, text):
        if self.tell() + len(text) > job["characters"]:
            finish(limit="output")
        return super().write(text)
print("ready", flush=True)
printed = sys.stdout = Capped()
sys.stderr = Capped()
names = {"__name__": "__main__", **job["variables"]}
try:
    try:
        exec(compile(job["code"], "main.py", "exec"), names)
    except SystemExit:
        pass
    ans = names.get("ans")
    result = None if ans is None else str(ans)[: job["characters"] + 1]
except MemoryError:
    names.clear()
    finish(limit="memory")
except BaseException as error:
    finish(error=f"{type(error).__name__}: {error}"[:500])
finish(result=result, printed=printed.getvalue())
"""

# By machine: its seccomp architecture, and the calls that would get round the limit on memory:
# clone, clone3, memfd_create, shmget, msgget, socket, socketpair, unshare, and fork and vfork.
_DENIED_CALLS = {
    "x86_64": (0xC000003E, (56, 435, 319, 29, 68, 41, 53, 272, 57, 58)),
    "aarch64": (0xC00000B7, (220, 435, 279, 194, 186, 198, 199, 97)),
}


class BubblewrapSandbox(Sandbox):
    """Runs this Python with its standard library, in one process that sees nothing else."""

    async def run(self, code: str, variables: Mapping[str, Any] | None = None) -> Outcome:
        """Run `code` in new namespaces. Raises `ModelError` where bubblewrap does not work."""
        job = {
            "code": code,
            "variables": dict(variables or {}),
            "bytes": self.megabytes * 2**20,
            "characters": self.characters,
        }
        output = b""
        most = 32 * self.characters + 10_000  # room for two texts with every character escaped
        async with await _start() as process:
            assert process.stdin and process.stdout
            try:
                with anyio.move_on_after(self.seconds + _STARTUP_SECONDS) as timer:
                    with suppress(anyio.BrokenResourceError, OSError):
                        await process.stdin.send(json.dumps(job).encode())
                        await process.stdin.aclose()
                    async for chunk in process.stdout:
                        if not output:
                            timer.deadline = anyio.current_time() + self.seconds
                        output += chunk
                        if len(output) > most:
                            return self._too_long()
                    await process.wait()
            finally:
                if process.returncode is None:
                    with suppress(ProcessLookupError):
                        process.kill()
        if timer.cancelled_caught:
            return self._too_slow()
        _, started, report = output.partition(_READY)
        if not started:
            raise ModelError(f"bubblewrap does not work here: {output.decode(errors='replace')}")
        return self._read(report)

    def _read(self, report: bytes) -> Outcome:
        """Read the runner's report, which the program could have written itself."""
        with suppress(ValueError, RecursionError):
            match json.loads(report):
                case {"limit": limit}:
                    return self._too_big() if limit == "memory" else self._too_long()
                case {"error": str(error)}:
                    return Outcome(error=error[:500])
                case {"result": str() | None as result, "printed": str(printed)}:
                    return self._outcome(result, printed)
        return Outcome(error="the program ended its interpreter")


async def _start() -> anyio.abc.Process:
    bwrap = shutil.which("bwrap")
    if bwrap is None or platform.machine() not in _DENIED_CALLS:
        raise ModelError("this sandbox needs Linux on x86-64 or ARM64, and the package bubblewrap")
    python = os.path.realpath(getattr(sys, "_base_executable", sys.executable))
    rules, writer = os.pipe()
    try:
        with os.fdopen(writer, "wb") as pipe:
            pipe.write(_seccomp_filter())
        command = [
            *(bwrap, "--unshare-all", "--die-with-parent", "--new-session", "--cap-drop", "ALL"),
            *("--seccomp", str(rules), *_mounts(python), "--remount-ro", "/", "--chdir", "/"),
            *(python, "-I", "-S", "-X", "utf8", "-c", _RUNNER),
        ]
        # Without /proc, the loader cannot find a libpython that lies beside the interpreter.
        libraries = {"LD_LIBRARY_PATH": str(Path(python).parents[1] / "lib")}
        return await anyio.open_process(
            command, stderr=subprocess.STDOUT, env=libraries, pass_fds=[rules]
        )
    finally:
        os.close(rules)


def _mounts(python: str) -> list[str]:
    """Show the interpreter and the libraries that it loads, read-only, but no installed package."""
    library = Path(sysconfig.get_path("stdlib")).resolve()
    system = ("/lib", "/lib64", "/usr/lib", "/usr/lib64")
    beside = [] if str(library.parent) in system else map(str, library.parent.glob("*.so*"))
    options = []
    for path in dict.fromkeys((*system, python, str(library), *beside)):
        options += ["--ro-bind-try", path, path]
    if (packages := library / "site-packages").is_dir():
        options += ["--tmpfs", str(packages), "--remount-ro", str(packages)]
    return options


def _seccomp_filter() -> bytes:
    """Write a classic BPF program that fails the denied calls, and all calls of another ABI."""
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
