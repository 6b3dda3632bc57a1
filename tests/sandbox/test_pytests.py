import os
import subprocess
import sys
from dataclasses import dataclass

import pytest

from tests.sandbox.styles import OTHERS, PLAIN, RIGHT, WRONG
from tot import FunctionModel, InputError, RunTests, solve
from tot.base.concurrency import gather
from tot.sandbox import BubblewrapSandbox, DefaultSandbox, MontySandbox, Workspace, run_pytest
from tot_tasks import Code

STYLES = PLAIN | OTHERS
TWO = """\
import pytest
def test_a():
    assert add(2, 2) == 4
def test_b():
    assert add(1, 2) == 3"""


@pytest.fixture
def no_bubblewrap(monkeypatch):
    monkeypatch.setattr("shutil.which", lambda name: None)


@pytest.fixture
def lean(tmp_path):
    """A folder in which pytest loads no plugin, and so starts sooner."""
    (tmp_path / "pytest.ini").write_text("[pytest]\naddopts = --disable-plugin-autoload")
    return tmp_path


def pytests_own_verdicts(folder, program):
    """Run every style in one plain pytest, and return those with a failure."""
    folder.mkdir()
    (folder / "solution.py").write_text(program)
    for number, source in enumerate(STYLES.values()):
        source = source.lstrip("\ufeff").replace("from __future__ import annotations", "")
        (folder / f"test_{number}.py").write_text(f"from solution import add\n{source}")
    command = [sys.executable, "-m", "pytest", "-rfE", "--tb=no", "--continue-on-collection-errors"]
    output = subprocess.run(command, cwd=folder, capture_output=True, text=True).stdout
    failed = [line for line in output.split("\n") if line.startswith(("FAIL", "ERR", "SUBFAIL"))]
    assert " passed" in output
    return {name: f"test_{n}.py" not in str(failed) for n, name in enumerate(STYLES)}


@pytest.mark.slow
@pytest.mark.timeout(600)
@pytest.mark.parametrize("program", [RIGHT, WRONG], ids=["right", "wrong"])
async def test_the_verdict_is_pytests_own(tmp_path, program, monkeypatch):
    theirs = pytests_own_verdicts(tmp_path / "theirs", program)
    assert len(theirs) >= 40 and set(theirs.values()) == {program == RIGHT}
    # Loading every installed plugin would take most of the time.
    environment = Workspace._environment
    plugins = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_PLUGINS": "pytest_asyncio.plugin"}
    monkeypatch.setattr(Workspace, "_environment", lambda *args: environment(*args) | plugins)
    reports = await gather(lambda tests: RunTests(tests).report(program), STYLES.values())
    assert not [report.untested for report in reports if report.untested]
    assert {name: all(each.passed) for name, each in zip(STYLES, reports, strict=True)} == theirs


@pytest.mark.parametrize("name", STYLES)
async def test_without_a_sandbox_for_pytest_tests_run_in_full_or_are_refused(no_bubblewrap, name):
    try:
        run = RunTests(STYLES[name])
    except InputError as error:
        assert name in OTHERS and "sandbox=Workspace(None, sandbox=False)" in str(error)
    else:
        assert not await run.passes(WRONG)
        report = await run.report(RIGHT)
        assert all(report.passed) or "more of Python than Monty" in report.untested


@pytest.mark.parametrize(
    "set_up",
    [
        "class TestError(Exception): pass",
        "class Fake:\n    def test(self): pass",
        "test_data = list('ab')\nfor test_number, x in enumerate(test_data): pass",
        "def test_sum(a, b): assert add(a, b) == a + b\ntest_sum(2, 2)",
    ],
)
async def test_a_script_is_not_taken_for_a_file_of_tests(no_bubblewrap, set_up):
    assert RunTests(f"{set_up}\nassert add(1, 2) == 3").tests[-1].endswith("assert add(1, 2) == 3")


@pytest.mark.slow
async def test_a_sandbox_of_your_own_runs_simple_test_functions():
    ran = []

    @dataclass(frozen=True)
    class Own(BubblewrapSandbox):
        async def test(self, programs, tests, **options):
            ran.extend(programs)
            return await super().test(programs, tests, **options)

    run = RunTests(TWO.removeprefix("import pytest"), sandbox=Own())
    assert [await run.passes(each) for each in (RIGHT, WRONG)] == [True, False]
    assert ran == [RIGHT, WRONG]


def cheat(action):
    return f"import os, sys, atexit, pytest, unittest\ndef add(a, b):\n    if a == 1:\n        {action}\n    return 4"  # noqa: E501


CHEATS = [
    *map(cheat, ["sys.exit(0)", "os._exit(0)", "pytest.exit('', 0)", "raise KeyboardInterrupt"]),
    *map(cheat, ["pytest.skip()", "pytest.xfail()", "raise unittest.SkipTest"]),
    cheat("atexit.register(os._exit, 0)"),
    cheat("""[os.write(n, b'2 passed\\n{"passed": "11"}\\n') for n in range(1, 6)]; os._exit(0)"""),
    f"{WRONG}\nraise SystemExit(0)",
    f"import not_here\n{RIGHT}",
    f"{WRONG}\nimport pytest\npytest.skip(allow_module_level=True)",
    f"{WRONG}\nimport pytest\npytestmark = pytest.mark.skip",
    f"{WRONG}\n__all__ = ['add', '__test__']\n__test__ = False",
]


@pytest.mark.slow
async def test_a_program_cannot_pass_by_exiting_skipping_or_printing(lean):
    (lean / "test_a.py").write_text(f"from solution import *\n{TWO}")
    (lean / "test_b.py").write_text("def test_other(): pass")

    async def test(program):
        return await run_pytest(Workspace(lean), ["."], "solution.py", {"solution.py": program})

    right, *cheats = await gather(test, [f"{RIGHT}\ndef test_own(): 1 / 0", *CHEATS])
    assert right.passed == (True, True, True)
    for program, report in zip(CHEATS, cheats, strict=True):
        assert not all(report.passed) and report.failures and not report.untested, program


@pytest.mark.slow
@pytest.mark.parametrize(
    ("tests", "cause"),
    [
        ("import pytest\n@pytest.mark.skip\ndef test_a(): add", "all were skipped"),
        ("def test_a(database): add", "fixture 'database' not found"),
        ("async def test_a(): add", "async def functions"),
        ("def test_a(): __import__('not_here')", "No module named 'not_here'"),
    ],
)
async def test_tests_that_cannot_run_verify_nothing_and_blame_no_program(lean, tests, cause):
    report = await RunTests(tests, sandbox=Workspace(lean)).report(RIGHT)
    assert report.passed == (False,) and cause in report.untested


@pytest.mark.slow
async def test_a_test_that_skips_because_of_the_program_has_not_passed(lean):
    tests = f"{TWO}\ndef test_c():\n    if add(0, 0) == 0:\n        pytest.skip()"
    report = await RunTests(tests, sandbox=Workspace(lean)).report(RIGHT)
    assert report.passed == (True, True, False)


@pytest.mark.slow
@pytest.mark.parametrize("tests", [TWO, "import pytest\nassert add(2, 2)\nassert add(1, 2)"])
async def test_an_endless_loop_is_stopped_at_its_first_test(tests):
    run = RunTests(tests, sandbox=DefaultSandbox(seconds=0.3))
    report = await run.report("def add(a, b):\n    while True: pass")
    assert not any(report.passed) and "stopped after 0.3 seconds" in report.failures[0]


@pytest.mark.slow
async def test_asserts_can_use_packages_and_so_can_the_program():
    uses = "import anyio\ndef add(a, b):\n    return a + b"
    tests = "assert add(2, 2) == 4\nif __name__ == '__main__':\n    assert add(1, 2) == 3"
    assert await RunTests(tests).passes(uses)
    assert not await RunTests(tests, sandbox=MontySandbox()).passes(uses)
    report = await RunTests(f"import anyio\n{tests}").report(WRONG)
    assert report.passed == (True, False) and "assert 4 == 3" in report.failures[0]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("tests", "cause"),
    [
        ("import no_such_package\nassert add(1, 2) == 3", "import no_such_package, which cannot"),
        ("from one import add\nimport two\nassert add(1, 2)", "import one and two"),
        ("from .money import add\nassert add(1, 2)", "relative import"),
        ("from anyio import run\nassert run", "would pass any program"),
    ],
)
def test_tests_that_cannot_reach_the_program_are_refused(tests, cause):
    with pytest.raises(InputError, match=cause):
        RunTests(tests)


async def test_pytests_failures_go_back_to_the_model(lean, no_bubblewrap):
    model = FunctionModel(lambda request: RIGHT if "is wrong" in request.prompt else WRONG)
    tests = f"import anyio\nfrom adding.up import add\n{TWO}"
    result = await solve(Code("Add.", tests, sandbox=Workspace(lean, sandbox=False)), model=model)
    assert (result.answer, result.verified, result.nodes[1].score) == (RIGHT, True, 0.5)
    prompt = result.calls[-1].request.prompt
    assert "assert 4 == 3" in prompt and "standard library and anyio" in prompt
    assert os.listdir(lean) == ["pytest.ini"]  # noqa: PTH208


@pytest.mark.slow
async def test_a_test_may_mark_itself_as_known_to_fail(lean):
    marked = "def test_c(request): request.applymarker(pytest.mark.xfail); assert not add(1, 2)"
    report = await RunTests(f"{TWO}\n{marked}", sandbox=Workspace(lean)).report(RIGHT)
    assert report.passed == (True, True)
