"""The portable sandbox: Monty, a Python interpreter that has no way to reach its host."""

import ast
import builtins
import os
import re
import signal
import sys
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache, partial
from typing import Any

from pydantic_monty import CollectString, Monty, MontyCrashedError, MontyError, MontySession

from tot.base.threads import on_abandon
from tot.sandbox.base import (
    MOST_FAILURES,
    Outcome,
    ProgramReport,
    Sandbox,
    describe_failure,
    in_worker,
)

_READ_RESULT = """\
try:
    _result = None if ans is None else f"{{ans}}"[:{length}]
except NameError:
    _result = None
_result"""

_LACKING = (
    "it needs more of Python than Monty has; install bubblewrap "
    "(Linux only: apt install bubblewrap; a container must allow it namespaces)"
)
_PROGRAM_FILE = "<python-input-0>"
# Monty's `__name__` cannot be set, and a program's demo must not run before its tests.
_IF_MAIN = re.compile(r"^if __name__ == '__main__':$", re.MULTILINE)


class MontySandbox(Sandbox):
    """Runs most of Python, on any system, in a worker process of its own."""

    async def run(self, code: str, variables: Mapping[str, Any] | None = None) -> Outcome:
        """Run `code` in a new interpreter."""
        printed = CollectString(max_bytes=4 * self.characters)
        read_result = _READ_RESULT.format(length=self.characters + 1)

        def run() -> object:
            with self._pool() as pool, self._session(pool) as session:
                inputs = dict(variables or {})
                session.feed_run(_wrap_methods(code), inputs=inputs, print_callback=printed)
                return session.feed_run(read_result, print_callback=printed)

        try:
            result = await in_worker(run)
        except MontyError as error:
            return self._failure(error)
        return self._outcome(result if isinstance(result, str) else None, printed.output)

    async def test(
        self, programs: Sequence[str], tests: Sequence[str], *, restarts: int = 0
    ) -> list[ProgramReport]:
        """Test each program in a new interpreter. One that needs more than Monty is untested."""
        runnable = cache(_wrap_methods)

        def test_one(pool: Monty, program: str) -> ProgramReport:
            errors: list[MontyError | None] = []
            for _ in range(restarts + 1):
                with self._session(pool) as session:
                    if load_error := _feed(session, _IF_MAIN.sub("if False:", runnable(program))):
                        break
                    for test in tests[len(errors) :]:
                        errors.append(error := _feed(session, runnable(test)))
                        if error and self._failure(error).hit_limit:  # the session is unusable now
                            break
                if len(errors) == len(tests):
                    break
            return self._report(tests, errors, load_error)

        def test_all() -> list[ProgramReport]:
            with self._pool() as pool:
                return [test_one(pool, program) for program in programs]

        return await in_worker(test_all)

    def _pool(self) -> Monty:
        if sys.platform != "linux":
            return Monty(max_processes=1, request_timeout=self.seconds + 2)
        # Monty cannot block, so the wall clock only guards against a fault in the worker.
        timeout = 100 * self.seconds + 60
        return Monty(max_processes=1, execution_clock="cpu", request_timeout=timeout)

    @contextmanager
    def _session(self, pool: Monty) -> Iterator[MontySession]:
        with pool.checkout(
            limits={"max_feed_duration_secs": self.seconds, "max_memory": self.megabytes * 2**20},
            os_policy={"sleep": "zero", "random_start": {"seed": 0}},
        ) as session:
            assert session.worker_pid
            stop = getattr(signal, "SIGKILL", signal.SIGTERM)
            with on_abandon(partial(os.kill, session.worker_pid, stop)):
                yield session

    def _report(
        self, tests: Sequence[str], errors: list[MontyError | None], load_error: MontyError | None
    ) -> ProgramReport:
        """Report on a program. `errors` has one entry for each test that was reached."""
        failed = [*zip(tests, errors, strict=False), ("", load_error)]
        found = [(test, error) for test, error in failed if error]
        lacking = [(test, error) for test, error in found if _is_lacking(error.exception())]
        failures = tuple(
            describe_failure(test, _trace(error), str(self._failure(error).error))
            for test, error in (lacking or found)[:MOST_FAILURES]
        )
        unreached = len(tests) - len(errors)
        passed = tuple(error is None for error in errors) + (False,) * unreached
        outputs = tuple(map(_output, errors)) + (0,) * unreached
        return ProgramReport(passed, failures, _LACKING if lacking else None, outputs)

    def _failure(self, error: MontyError) -> Outcome:
        if isinstance(error, MontyCrashedError):
            return self._too_slow() if error.timed_out else self._too_big()
        cause = error.exception()
        if isinstance(cause, TimeoutError):
            return self._too_slow()
        if isinstance(cause, MemoryError):
            # The cap on printing is reported as a lack of memory too.
            is_output = f"> {4 * self.characters} bytes" in str(error)
            return self._too_long() if is_output else self._too_big()
        return Outcome(error=f"{type(cause).__name__}: {cause}"[:500])


def _feed(session: MontySession, code: str) -> MontyError | None:
    try:
        session.feed_run(f"{code}\nNone", print_callback=lambda *_: None)
    except MontyError as error:
        return error
    return None


def _output(error: MontyError | None) -> int:
    """Monty puts the values that an assert compared into its message."""
    if error is None or not isinstance(error.exception(), AssertionError):
        return 0
    return zlib.crc32(str(error).encode(errors="replace"))


def _trace(error: MontyError) -> Iterator[tuple[str | None, str]]:
    for frame in getattr(error, "traceback", list[Any])():  # a crash has none
        function, line = frame.function_name or "<module>", frame.source_line or ""
        yield function if frame.filename == _PROGRAM_FILE else None, line.strip()


def _is_lacking(error: BaseException) -> bool:
    """Tell whether an error is about something that CPython has and Monty does not."""
    message = str(error)
    match error, re.findall(r"'([\w.]+)'", message):
        case ImportError(), [*_, module]:
            return module.partition(".")[0] in sys.stdlib_module_names
        case NameError(), [name]:
            return hasattr(builtins, name)
        case AttributeError(), [owner, name]:
            kind = getattr(builtins, owner, None)
            return message.startswith("module") or (kind is not None and hasattr(kind, name))
    return bool(re.search(r"monty|not yet (support|implement)", message, re.IGNORECASE))


def _wrap_methods(code: str) -> str:
    """Turn `key=prices.get` into a lambda, since Monty has no methods as values."""
    try:
        tree = ast.parse(code)
        for call in [node for node in ast.walk(tree) if isinstance(node, ast.Call)]:
            for keyword in call.keywords:
                if keyword.arg == "key":
                    keyword.value = _as_lambda(keyword.value)
            if isinstance(call.func, ast.Name) and call.func.id in ("map", "filter") and call.args:
                call.args[0] = _as_lambda(call.args[0])
        return ast.unparse(tree)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return code  # the sandbox will say what is wrong with it


def _as_lambda(function: ast.expr) -> ast.expr:
    if not isinstance(function, ast.Attribute):
        return function
    if isinstance(function.value, ast.Name) and function.value.id in ("str", "list", "dict", "set"):
        return ast.parse(f"lambda _it, *_args: _it.{function.attr}(*_args)", mode="eval").body
    # The outer lambda works out the method's owner once, as Python would.
    source = f"(lambda _it: lambda *_args: _it.{function.attr}(*_args))"
    return ast.Call(ast.parse(source, mode="eval").body, [function.value], [])
