"""The script that runs inside bubblewrap, and nowhere else. It uses only the standard library.

It reads one job from stdin, forks a child for each program, and prints a line of JSON about each.
A fork costs far less than a new interpreter, and no program can change what the next one sees.
"""

import ast
import ctypes
import io
import json
import mmap
import os
import re
import resource
import signal
import struct
import sys
import time
import types
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from traceback import walk_tb

_PROGRAM, _TEST = "program.py", "test.py"
_PASSED, _FAILED = 1, 2
_GOT = "__got__"
# Imported before the forks if a job imports them, rather than in every child and on its clock.
_COMMON = {
    *("bisect", "copy", "dataclasses", "datetime", "decimal", "fractions", "hashlib", "heapq"),
    *("math", "random", "statistics", "string", "typing", "unittest", "asyncio"),
}
# However short the limit on a test, a program needs time for its imports.
_LEAST_LOADING_SECONDS = 0.5
# A child that gets less of a core than this is waiting for something, or starved.
_STALLED_SHARE = 0.002
_PR_SET_DUMPABLE, _PR_SET_SECCOMP, _SECCOMP_MODE_FILTER = 4, 22, 2


class ProgramJob(types.SimpleNamespace):
    """What `BubblewrapSandbox` sent. With `tests` None, each program's `ans` is wanted."""


class Child:
    """One forked process. It reports through shared memory, which outlives a kill."""

    def __init__(self, job: ProgramJob) -> None:
        self.job = job
        # Room for two texts with every character escaped.
        self.messages = mmap.mmap(-1, 32 * job.characters + 200_000)

    def send(self, **message: object) -> None:
        """In the child: leave a message for the parent."""
        self.messages.write(json.dumps(message).encode() + b"\n")

    def start_clock(self, at_least: float = 0) -> None:
        """In the child: have the kernel end it after its CPU time, whatever it catches."""
        signal.setitimer(signal.ITIMER_PROF, max(self.job.seconds, at_least))

    def run(self, work: Callable[["Child"], None]) -> tuple[str, list[object]]:
        """Run `work` in the child. Return how that ended, and its messages."""
        if not (pid := os.fork()):
            try:
                self._confine()
                work(self)
                self.send(done=True)
            finally:
                os._exit(0)
        end = self._wait(pid)
        messages: list[object] = []
        with suppress(ValueError, RecursionError):  # the program can write here too
            for line in self.messages[: self.messages.find(b"\0")].splitlines():
                messages.append(json.loads(line))
        return "done" if {"done": True} in messages else end, messages

    def _confine(self) -> None:
        job = self.job
        for stream in range(3):
            os.dup2(job.null, stream)
        cpu = int(job.seconds * (len(job.tests or ()) + 1)) + 2  # in case it stops its timer
        for limit, value in (("AS", job.bytes), ("FSIZE", 0), ("NOFILE", 32), ("CPU", cpu)):
            resource.setrlimit(getattr(resource, f"RLIMIT_{limit}"), (value, value))
        _deny_calls(job.seccomp)
        time.sleep = _sleep  # type: ignore[assignment]
        if random := sys.modules.get("random"):  # the same program gives the same report
            random.seed(0)
        self.start_clock()

    def _wait(self, pid: int) -> str:
        cpu_clock, used = ~pid << 3 | 2, 0.0  # what clock_getcpuclockid gives
        period = self.job.seconds + 5
        while not (ended := os.waitpid(pid, os.WNOHANG))[0]:
            if signal.sigtimedwait([signal.SIGCHLD], period) is None:
                before, used = used, time.clock_gettime(cpu_clock)
                if used - before < _STALLED_SHARE * period:
                    os.kill(pid, signal.SIGKILL)
                    os.waitpid(pid, 0)
                    return "stalled"
        was_slow = -os.waitstatus_to_exitcode(ended[1]) in (signal.SIGPROF, signal.SIGKILL)
        return "time" if was_slow else "exit"


def _sleep(seconds: float, sleep: Callable[[float], None] = time.sleep) -> None:
    """Count sleep against the time limit, since it uses no CPU."""
    left = signal.getitimer(signal.ITIMER_PROF)[0] - seconds
    if left <= 0:
        signal.raise_signal(signal.SIGPROF)
    signal.setitimer(signal.ITIMER_PROF, left)
    sleep(seconds)


def _prctl(*arguments: int) -> None:
    if ctypes.pythonapi.prctl(*map(ctypes.c_ulong, (*arguments, 0, 0, 0)[:5])):
        raise OSError(f"prctl {arguments[0]} failed")


def _deny_calls(seccomp: str) -> None:
    rules = ctypes.create_string_buffer(bytes.fromhex(seccomp))
    header = ctypes.create_string_buffer(
        struct.pack("HP", len(rules) // 8, ctypes.addressof(rules))
    )
    _prctl(_PR_SET_SECCOMP, _SECCOMP_MODE_FILTER, ctypes.addressof(header))


def _answer(program: str, child: Child) -> None:
    """Run a program as a script, and send its `ans` and what it printed."""
    most = child.job.characters

    class Capped(io.StringIO):
        def write(self, text: str) -> int:
            if self.tell() + len(text) > most:
                child.send(limit="output")
                os._exit(0)
            return super().write(text)

        @property
        def buffer(self) -> types.SimpleNamespace:  # type: ignore[override]
            return types.SimpleNamespace(write=lambda b: self.write(b.decode()), flush=self.flush)

    printed = sys.stdout = Capped()
    sys.stderr = Capped()
    names = {"__name__": "__main__", **child.job.variables}
    try:
        with suppress(SystemExit):
            exec(compile(program, "main.py", "exec"), names)
        ans = names.get("ans")
        child.send(result=None if ans is None else str(ans)[: most + 1], printed=printed.getvalue())
    except MemoryError:
        names.clear()
        child.send(limit="memory")
    except BaseException as error:
        child.send(error=_in_words(error))


def _run_tests(
    program: str,
    tests: list[types.CodeType | str],
    marks: mmap.mmap,
    outputs: memoryview,
    child: Child,
) -> None:
    """Load a program as a module, so that its demo does not run. Then run the unmarked tests."""
    module = sys.modules["program"] = sys.modules["__main__"] = types.ModuleType("program")
    names, to_describe = vars(module), child.job.failures
    first = marks.find(b"\0")
    child.start_clock(at_least=_LEAST_LOADING_SECONDS)
    try:
        exec(compile(program, _PROGRAM, "exec"), names)
    except BaseException as error:
        return child.send(test=None, frames=_frames(error), error=_in_words(error))
    child.send(loaded=True)
    names["__name__"] = "__main__"
    for index in range(first, len(tests)):
        child.start_clock()
        try:
            exec(tests[index], names)
            marks[index] = _PASSED
        except BaseException as error:
            marks[index] = _PASSED if _is_clean_exit(error) else _FAILED
            if isinstance(error, AssertionError):
                outputs[index] = zlib.crc32(_in_words(error).encode(errors="replace"))
            if to_describe and marks[index] == _FAILED:
                to_describe -= 1
                child.send(test=index, frames=_frames(error), error=_in_words(error))
    return None


def _is_clean_exit(error: BaseException) -> bool:
    """A test may end with `sys.exit(0)`. A program that does so has not passed."""
    if not isinstance(error, SystemExit) or error.code:
        return False
    codes = [frame.f_code for frame, _ in walk_tb(error.__traceback__)][1:]
    in_tests = all(code.co_filename.endswith(_TEST) for code in codes)
    return in_tests and not {"exit", "SystemExit"}.isdisjoint(codes[-1].co_names)


def _frames(error: BaseException) -> list[tuple[str, str, int]]:
    steps = walk_tb(error.__traceback__)
    frames = [(at.f_code.co_filename, at.f_code.co_name[:100], line) for at, line in steps]
    if isinstance(error, SyntaxError):
        frames.append((error.filename or "", "<module>", error.lineno or 1))
    ours = (frame for frame in frames if frame[0].endswith((_PROGRAM, _TEST)))
    return list(dict.fromkeys(ours))[-20:]


def _in_words(error: BaseException) -> str:
    with suppress(Exception):  # the program's own __str__ or __repr__ may raise
        match error:
            case AssertionError(args=[(str(mark), value)]) if mark == _GOT:
                return f"AssertionError: got {value!r}"[:500]
        return f"{type(error).__name__}: {error}".removesuffix(": ")[:500]
    return type(error).__name__


def _compile_test(index: int, source: str) -> types.CodeType | str:
    """Compile a test so that `assert f(x) == y` tells what `f(x)` gave."""
    try:
        tree = ast.parse(source)
        for node in ast.walk(tree):
            match node:
                case ast.Assert(test=ast.Compare(left=ast.Call() | ast.Name()) as test, msg=None):
                    test.left = ast.NamedExpr(ast.Name(_GOT, ast.Store()), test.left)
                    node.msg = ast.Tuple(
                        [ast.Constant(_GOT), ast.Name(_GOT, ast.Load())], ast.Load()
                    )
        return compile(ast.fix_missing_locations(tree), f"{index}.{_TEST}", "exec")
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return source  # running it will say what is wrong


def _test(job: ProgramJob, program: str, tests: list[types.CodeType | str]) -> dict[str, object]:
    marks = mmap.mmap(-1, len(tests) + 1)
    outputs = memoryview(mmap.mmap(-1, 4 * len(tests) + 4)).cast("I")
    failures: list[object] = []
    for _ in range(job.restarts + 1):
        end, messages = Child(job).run(partial(_run_tests, program, tests, marks, outputs))
        failures += messages
        index = marks.find(b"\0", 0, len(tests))
        if end == "done" or index < 0:
            break
        loaded = {"loaded": True} in messages
        failures.append({"test": index if loaded else None, "end": end})
        marks[index] = _FAILED
        if end == "stalled" or not loaded or index + 1 == len(tests):
            break
    passed = "".join("1" if mark == _PASSED else "0" for mark in marks[: len(tests)])
    return {"passed": passed, "outputs": outputs.tolist()[:-1], "messages": failures}


def _main() -> None:
    job = ProgramJob(**json.load(sys.stdin), null=os.open(os.devnull, os.O_RDWR))
    os.environ.clear()
    sys.argv = [_PROGRAM]
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    _prctl(_PR_SET_DUMPABLE, 0)  # so that a child cannot trace this process, which may fork
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # process 1 gets only the signals that it handles
    signal.pthread_sigmask(signal.SIG_SETMASK, [signal.SIGCHLD])
    if Child(job).run(lambda _: None)[0] == "exit":
        sys.exit("a process cannot be confined")
    text = "\n".join([*job.programs, *(job.tests or ())])
    for name in sorted(_COMMON.intersection(re.findall(r"(?:import|from) (\w+)", text))):
        __import__(name)
    tests = [_compile_test(index, source) for index, source in enumerate(job.tests or ())]
    print("ready", flush=True)
    for program in job.programs:
        if job.tests is None:
            end, messages = Child(job).run(partial(_answer, program))
            print(json.dumps({"end": end, "messages": messages}), flush=True)
        else:
            print(json.dumps(_test(job, program, tests)), flush=True)


if __name__ == "__main__":
    _main()
