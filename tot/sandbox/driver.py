"""The module that starts pytest inside a workspace, and reports on each test.

It runs on the user's Python and pytest, so it keeps to what old versions of both have.
"""

from __future__ import annotations

import importlib
import io
import json
import os
import signal
import sys
import threading
from collections.abc import Generator, Iterator
from contextlib import contextmanager, redirect_stderr
from pathlib import Path
from types import FrameType, FunctionType
from typing import Any

import pytest

_OPTIONS = ("--tb=short", "--color=no", "--maxfail=0", "--continue-on-collection-errors")
_SKIPPED_BY_PROGRAM = "The test was skipped after the program had run, so it has not passed."
_UNFINISHED = "The test did not run to its end: the program stopped pytest."

_errors: dict[int, BaseException] = {}


class Plugin:
    """Records how each test ends, and whether the program had a hand in a skip."""

    def __init__(self, programs: list[Path], seconds: float) -> None:
        self.collected: list[str] = []
        self.passed: set[str] = set()
        self.finished: set[str] = set()
        self.failures: dict[str, str] = {}
        self.timed_out = False
        self._programs, self._seconds = programs, seconds
        self._files: dict[str, bool] = {}
        self.program_ran = False
        self._may_fail: set[str] = set()

    def installed_copy(self) -> str | None:
        """Return the module that was imported in place of the program, if any."""
        if any(map(self._is_program, list(sys.modules.values()))):
            return None
        for program in self._programs:
            top = next(each for each in program.parents if not (each / "__init__.py").exists())
            name = ".".join(program.relative_to(top).with_suffix("").parts)
            file = getattr(sys.modules.get(name.replace(".__init__", "")), "__file__", None)
            if file and "-packages" in file:
                return str(file)
        return None

    @pytest.hookimpl(hookwrapper=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Generator[None, Any, None]:
        """Keep the tests in this process, even if the project asks for xdist."""
        config.option.numprocesses = 0
        yield

    @pytest.hookimpl(tryfirst=True)
    def pytest_pycollect_makeitem(self, name: str, obj: object) -> list[object] | None:
        """Collect no test that the program brings along."""
        if not isinstance(obj, (type, FunctionType)):
            return None
        module = sys.modules.get(obj.__module__)
        return [] if self._is_program(module) and getattr(module, name, None) is obj else None

    @pytest.hookimpl(hookwrapper=True)
    def pytest_make_collect_report(self) -> Generator[None, Any, None]:
        """Fail a file that is skipped because the program fails to load, or marks its tests."""
        with self._watching():
            report = (yield).get_result()
        if report.failed:
            self.failures[report.nodeid] = report.longreprtext
        elif self.program_ran:
            loaded = list(filter(self._is_program, list(sys.modules.values())))
            has_marks = any({"pytestmark", "__test__"} & set(vars(each)) for each in loaded)
            if has_marks or (report.skipped and not loaded):
                self.failures[report.nodeid] = f"{_SKIPPED_BY_PROGRAM}\n{report.longreprtext}"

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        """Note every test."""
        self.collected = [item.nodeid for item in session.items]

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Generator[None, Any, None]:
        """Watch and time one phase of a test."""
        with self._watching(), self.timing():
            yield
        # A test or a fixture may add its mark as it runs.
        owners = (getattr(item, name, None) for name in ("function", "cls"))
        expected = any(hasattr(each, "__unittest_expecting_failure__") for each in owners)
        if expected or item.get_closest_marker("xfail"):
            self._may_fail.add(item.nodeid)
        if self.timed_out:
            item.session.shouldstop = "a test timed out"

    pytest_runtest_call = pytest_runtest_teardown = pytest_runtest_setup

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        """Take the report of a phase, or of a subtest."""
        name = report.nodeid
        is_known = hasattr(report, "wasxfail") and name in self._may_fail
        if report.failed:
            self.failures.setdefault(name, report.longreprtext)
        elif report.skipped and self.program_ran and not is_known:
            self.failures.setdefault(name, _SKIPPED_BY_PROGRAM)
        elif report.passed and report.when == "call" and not hasattr(report, "context"):
            self.passed.add(name)
        if report.when == "teardown":
            self.finished.add(name)

    @contextmanager
    def timing(self) -> Iterator[None]:
        """Raise in the block when it has used up its CPU time, and again if that is caught."""
        signal.signal(signal.SIGPROF, self._time_out)
        signal.setitimer(signal.ITIMER_PROF, self._seconds, max(self._seconds, 1))
        try:
            yield
        finally:
            signal.setitimer(signal.ITIMER_PROF, 0)

    def _time_out(self, *_: object) -> None:
        __tracebackhide__ = True
        self.timed_out = True
        pytest.fail(f"TimeoutError: stopped after {self._seconds:g} seconds")

    @contextmanager
    def _watching(self) -> Iterator[None]:
        self.program_ran = False
        threading.setprofile(self._on_call)
        sys.setprofile(self._on_call)
        try:
            yield
        finally:
            sys.setprofile(None)

    def _on_call(self, frame: FrameType, *_: object) -> None:
        if self._is_programs_file(frame.f_code.co_filename):
            self.program_ran = True
            sys.setprofile(None)

    def _is_program(self, module: object) -> bool:
        return self._is_programs_file(str(getattr(module, "__dict__", {}).get("__file__")))

    def _is_programs_file(self, name: str) -> bool:
        if name not in self._files:
            is_like = name.endswith(tuple(each.name for each in self._programs))
            self._files[name] = is_like and Path(name).resolve() in self._programs
        return self._files[name]


_plugin: Plugin


def take_names(namespace: dict[str, object], module: str, names: list[str]) -> None:
    """For a file of tests: give it those of `names` that the program defines."""
    __tracebackhide__ = True
    defined = vars(importlib.import_module(module))
    namespace.update({name: defined[name] for name in names if name in defined})


class statement:
    """For a file of plain tests: keep what one of them raises, and go on to the next."""

    def __init__(self, number: int) -> None:
        self._number, self._timing = number, _plugin.timing()

    def __enter__(self) -> None:
        if _plugin.timed_out:
            raise next(reversed(_errors.values()), TimeoutError())
        self._timing.__enter__()

    def __exit__(self, _: object, error: BaseException | None, __: object) -> bool:
        self._timing.__exit__(None, None, None)
        if error is not None:
            _errors[self._number] = error
        return True


def raise_again(number: int) -> None:
    """For a file of plain tests: raise what one of them raised. None of them may be skipped."""
    __tracebackhide__ = True
    _plugin.program_ran = True
    if number in _errors:
        raise _errors[number]


def main() -> None:
    """Run the job, and print its key before and its report after."""
    global _plugin
    job = json.loads(Path("tot_job.json").read_text())
    Path("tot_job.json").unlink()
    sys.path[0] = str(Path.cwd())  # a test may change the directory
    programs = [Path(name) for name in job["programs"]]
    _plugin = plugin = Plugin([each.resolve() for each in programs], job["seconds"])
    # For a project that was never installed. It comes last, so it hides nothing.
    sys.path += [str(up.resolve()) for each in programs for up in each.parents if up.name == "src"]
    channel, errors = os.fdopen(os.dup(1), "w"), io.StringIO()
    print(job["key"], file=channel, flush=True)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    status: object = None
    try:
        with redirect_stderr(errors):
            status = pytest.main([*_OPTIONS, "--", *job["tests"]], [plugin])
    except BaseException as error:
        plugin.failures.setdefault("pytest", f"The program stopped pytest: {error!r}")
    print(job["key"] + json.dumps(_report(plugin, status, errors.getvalue(), job)), file=channel)
    channel.flush()
    os._exit(0)  # the program may have left a thread or an exit handler


def _report(plugin: Plugin, status: object, errors: str, job: dict[str, Any]) -> dict[str, object]:
    failures = plugin.failures
    ended = {*plugin.finished, *failures}
    unfinished = [name for name in plugin.collected if name not in ended]
    broke_off = status not in (0, 1, 5) and plugin.program_ran
    if not failures and (unfinished or broke_off):
        failures[unfinished[0] if unfinished else "pytest"] = errors or _UNFINISHED
    failed = {*failures, *unfinished}
    names = dict.fromkeys([*plugin.collected, *failures])
    counted = [name for name in names if name in failed or name in plugin.passed]
    described = list(failures.items())[: job["failures"]]
    why_none = "all were skipped" if plugin.collected else "it found none"
    return {
        "passed": "".join("0" if name in failed else "1" for name in counted),
        "failures": [(name[:200], text[-2_000:]) for name, text in described],
        "nothing_ran": errors.strip()[-500:] or why_none,
        "installed_copy": plugin.installed_copy(),
    }
