"""The script that runs one command for a `Workspace`. It uses only the standard library.

It reads a job from stdin, makes the copy of the folder, holds the command to its limits, and writes
the result to stdout. When stdin closes, the caller has gone, and everything is ended. In
bubblewrap the copy is in memory, so not even a kill leaves anything behind.
"""

import ctypes
import marshal
import os
import resource
import select
import shutil
import signal
import subprocess
import sys
import time
import types
from contextlib import suppress
from io import BufferedRandom
from pathlib import Path

_KEPT_BYTES = 100_000
_MOST_OUTPUT_MEGABYTES = 16
_MOST_PROCESSES = 512
_PERIOD = 0.05
_PR_SET_DUMPABLE, _PR_SET_CHILD_SUBREAPER = 4, 36


class CommandJob(types.SimpleNamespace):
    """What `Workspace` sent."""


def _write_files(job: CommandJob) -> None:
    Path(job.folder).mkdir(parents=True, exist_ok=True)
    if job.source:
        shutil.copytree(job.source, job.folder, symlinks=True, dirs_exist_ok=True)
    for name, target in job.links.items():
        Path(name).symlink_to(target)
    for name, content in job.files.items():
        path = Path(name)
        mode = path.stat().st_mode if path.is_file() else 0o755
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)  # a link must not be written through
        path.write_bytes(content)
        path.chmod(mode)


def _descendants() -> dict[int, int]:
    """Return the resident bytes of each process below this one. Only Linux tells."""
    children: dict[int, list[tuple[int, int]]] = {}
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError, IndexError):
            fields = (process / "stat").read_bytes().rpartition(b")")[2].split()
            children.setdefault(int(fields[1]), []).append((int(process.name), int(fields[21])))
    found = children.pop(os.getpid(), [])
    for pid, _ in found:
        found += children.pop(pid, [])
    return {pid: pages * resource.getpagesize() for pid, pages in found}


def _own_share(pid: int, resident: int) -> int:
    """Count the memory that forked workers share only once. This is slower to read."""
    with suppress(OSError, IndexError):
        totals = Path(f"/proc/{pid}/smaps_rollup").read_bytes()
        return 1024 * int(totals.partition(b"\nPss:")[2].split()[0])
    return resident


def _stored(job: CommandJob) -> int:
    """Return the size of the files that are held in memory."""
    return sum(shutil.disk_usage(path).used for path in job.in_memory)


def _watch(
    job: CommandJob, process: subprocess.Popen[bytes], outputs: list[BufferedRandom]
) -> str | None:
    """Wait for the command's end. Return the limit that it went over, if any."""
    started = checked = time.monotonic()
    allowed, caller = job.bytes + _stored(job), os.getppid()
    memory = f"{job.bytes / 2**20:,g} MB of memory"
    while not _has_ended(process):
        if select.select([0], [], [], _PERIOD / 10)[0] or os.getppid() != caller:
            sys.exit()
        if sum(os.fstat(out.fileno()).st_size for out in outputs) > _MOST_OUTPUT_MEGABYTES * 2**20:
            return f"{_MOST_OUTPUT_MEGABYTES} MB of output"
        if (now := time.monotonic()) - started > job.seconds:
            return f"{job.seconds:g} seconds"
        if now - checked > _PERIOD:
            checked, processes, left = now, _descendants(), allowed - _stored(job)
            if len(processes) > _MOST_PROCESSES:
                return f"{_MOST_PROCESSES} processes"
            shares = (_own_share(*each) for each in processes.items())
            if sum(processes.values()) > left and sum(shares) > left:
                return memory
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss  # it may fall between two checks
    too_much = peak * (1 if sys.platform == "darwin" else 1024) > job.bytes
    return memory if too_much or _stored(job) > allowed else None


def _has_ended(process: subprocess.Popen[bytes]) -> bool:
    """Collect the processes that have ended, orphans too."""
    while (ended := os.waitpid(-1, os.WNOHANG))[0]:
        if ended[0] == process.pid:
            process.returncode = os.waitstatus_to_exitcode(ended[1])
            return True
    return False


def _run(job: CommandJob) -> tuple[int, bytes, bytes, str | None]:
    paths = Path(job.scratch, "stdout"), Path(job.scratch, "stderr")
    stdout, stderr = outputs = [path.open("a+b") for path in paths]
    process = subprocess.Popen(
        job.command,
        cwd=job.folder,
        env=job.environment,
        stdin=subprocess.DEVNULL,
        stdout=stdout,
        stderr=stderr,
        start_new_session=True,
    )
    try:
        limit = _watch(job, process, outputs)
    finally:
        for pid in (-process.pid, *_descendants()):
            with suppress(OSError):
                os.kill(pid, signal.SIGKILL)
    for output in outputs:
        output.seek(max(0, output.seek(0, os.SEEK_END) - _KEPT_BYTES))
    status = -signal.SIGKILL.value if limit else process.returncode
    return status, stdout.read(_KEPT_BYTES), stderr.read(_KEPT_BYTES), limit


def _main() -> None:
    job = CommandJob(**marshal.load(sys.stdin.buffer))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # process 1 gets only the signals that it handles
    if sys.platform == "linux":
        # The command cannot trace this process, and its daemons stay below it.
        for setting in ((_PR_SET_DUMPABLE, 0), (_PR_SET_CHILD_SUBREAPER, 1)):
            ctypes.pythonapi.prctl(*map(ctypes.c_ulong, (*setting, 0, 0, 0)))
    Path(job.scratch).mkdir(0o700)
    try:
        _write_files(job)
        result = _run(job)
    finally:
        shutil.rmtree(job.scratch, ignore_errors=True)
    marshal.dump(result, sys.stdout.buffer)


if __name__ == "__main__":
    _main()
