"""Testing a program by pytest, in a workspace."""

import json
import os
import re
import secrets
from collections.abc import Mapping, Sequence

from tot.sandbox.base import MOST_FAILURES, ProgramReport
from tot.sandbox.process import script
from tot.sandbox.workspace import CommandResult, StrPath, Workspace

_LONGEST_FAILURE = 1_500
_ADDRESS = re.compile(r" at 0x[0-9a-f]+")
_CANNOT_RUN = re.compile(
    r"^(?:E +)?(fixture '\w+' not found|async def functions are not natively supported)", re.M
)
_NOT_INSTALLED = re.compile(r"^E +ModuleNotFoundError: (.*)", re.M)


async def run_pytest(
    workspace: Workspace,
    tests: Sequence[StrPath],
    program: StrPath | Sequence[StrPath],
    files: Mapping[str, str | bytes] | None = None,
    *,
    seconds: float = 5.0,
) -> ProgramReport:
    """Run pytest in a copy of a folder, with the folder's own settings and plugins.

    If the program lies under a folder named `src`, that is searched for modules last.

    The report is all passes only if at least one test passed, and every other that was collected
    passed or was left out by its own mark: `skip`, `skipif`, `xfail`, or a call of `skip` before
    the program has run in that test. Those are not listed. A test that the program skips, or
    that is never reached because it exits, has failed. Tests share a process with the program,
    so they catch mistakes and cheap tricks, but not a program that was written to attack pytest.

    Args:
        workspace: Where to run. Its limits hold for all the tests together.
        tests: The files and folders of tests, as pytest takes them.
        program: The file under test, or a list of them.
        files: Texts to write over the copy first, such as the program's, by path.
        seconds: The CPU time that one test may take. A time-out fails the remaining tests too.
    """
    listed = [program] if isinstance(program, str | os.PathLike) else program
    programs = [os.path.normpath(each) for each in listed]
    # The driver deletes the job before the program loads, so the program cannot sign a report.
    key = secrets.token_hex(16)
    job = {
        "key": key,
        "tests": [os.fspath(test) for test in tests],
        "programs": programs,
        "seconds": seconds,
        "failures": MOST_FAILURES,
    }
    ours = {"tot_driver.py": script("driver.py"), "tot_job.json": json.dumps(job)}
    command = ["python", "-c", "import tot_driver; tot_driver.main()"]
    result = await workspace.run(command, {**(files or {}), **ours})
    _, started, ending = result.stdout.partition(key)
    if key not in ending:
        return _without_report(result, has_started=bool(started))
    report = json.loads(ending.rpartition(key)[2].partition("\n")[0])
    passed = tuple(mark == "1" for mark in report["passed"])
    failures = tuple(_shortened(name, text) for name, text in report["failures"])
    causes = [_obstacle(text, programs) for _, text in report["failures"]]
    if copy := report["installed_copy"]:
        cause = f"the tests import {copy}, and not your own file; use `pip install -e .`"
        return ProgramReport((False,), untested=cause)
    if not passed:
        return ProgramReport((False,), untested=f"pytest ran no test: {report['nothing_ran']}")
    if causes and all(causes):
        return ProgramReport(passed, failures, f"pytest cannot run a test: {causes[0]}")
    return ProgramReport(passed, failures)


def _obstacle(failure: str, programs: Sequence[str]) -> str | None:
    """Return the cause of a failure that no program could fix."""
    is_programs = re.search(rf"(?<!\w)(?:{'|'.join(map(re.escape, programs))}):", failure)
    found = _CANNOT_RUN.search(failure) or (None if is_programs else _NOT_INSTALLED.search(failure))
    return found[1] if found else None


def _without_report(result: CommandResult, *, has_started: bool) -> ProgramReport:
    if has_started or result.limit:
        return ProgramReport((False,), (result.limit or "The program ended its interpreter.",))
    cause = result.stderr.strip().rpartition("\n")[2]
    return ProgramReport((False,), untested=f"pytest did not start: {cause}")


def _shortened(name: str, text: str) -> str:
    """Write a failure for a model to read, and the same on every run."""
    text, half = _ADDRESS.sub("", text).strip(), _LONGEST_FAILURE // 2
    if len(text) > _LONGEST_FAILURE:
        text = f"{text[:half]}\n...\n{text[-half:]}"
    return f"{name}\n{text}"
