import pytest

from tot.sandbox import BubblewrapSandbox, DefaultSandbox, MontySandbox

RIGHT = "def half(n):\n    return n // 2"
TESTS = ["assert half(4) == 2", "x = 0\nassert half(x) == 0", "assert half(x + 9) == 4"]


@pytest.fixture(params=[MontySandbox, pytest.param(BubblewrapSandbox, marks=pytest.mark.slow)])
def kind(request):
    return request.param


async def test_a_failure_names_the_test_the_line_and_the_value(kind):
    programs = [RIGHT, "def half(n):\n    return 8 // n", "def half(n:"]
    right, wrong, broken = await kind().test(programs, TESTS)
    assert right == ((True, True, True), (), None, (0, 0, 0))
    assert wrong.passed == (True, False, False)
    assert wrong.failures[0].startswith(f"{TESTS[1]}\n  in half: return 8 // n\nZeroDivisionError")
    assert wrong.failures[1].endswith(("got 0", "assert 0 == 4"))
    assert not any(broken.passed) and "SyntaxError" in broken.failures[0]


async def test_outputs_tell_whether_programs_fail_in_the_same_way(kind):
    programs = [f"def f():\n    return {each}" for each in ("2", "1 + 1", "3", "1 / 0")]
    reports = await kind().test(programs, ["assert f() == 0"])
    [two], [also_two], [three], [crashed] = (report.outputs for report in reports)
    assert two == also_two != three and two and not crashed


@pytest.mark.parametrize(("restarts", "passed"), [(0, (False, False)), (1, (False, True))])
async def test_an_endless_loop_cannot_catch_its_time_out(kind, restarts, passed):
    stubborn = "def f(n):\n    while n:\n        try:\n            n += 1\n        except: pass"
    reports = await kind(seconds=0.05).test(
        [stubborn, "while True: pass", "def f(n): pass"], ["f(1)", "f(0)"], restarts=restarts
    )
    assert [report.passed for report in reports] == [passed, (False, False), (True, True)]
    assert reports[0].failures[0].endswith("TimeoutError: stopped after 0.05 seconds")


@pytest.mark.parametrize(
    "program",
    [
        "raise SystemExit(0)",
        "def half(n):\n    raise SystemExit(0)",
        "import os\ndef half(n):\n    os._exit(0)",
        "exec('def half(n): raise SystemExit')",
        "import sys\nhalf = lambda n, end=sys.exit: end()",
        "import sys\nhalf = sys.exit",
        "def half(n):\n    return half(n)",
        "def half(n):\n    return len('x' * 10**10)",
    ],
)
async def test_a_program_that_ends_early_has_not_passed(kind, program):
    ended, right = await kind().test([program, RIGHT], TESTS)
    assert not any(ended.passed) and all(right.passed)


async def test_only_the_tests_run_as_main(kind):
    demo = f"{RIGHT}\nprint('x' * 10**5)\nif __name__ == '__main__':\n    half(input())"
    [report] = await kind().test([demo], [TESTS[0], "if __name__ == '__main__':\n    assert 0"])
    assert report.passed == (True, False)


@pytest.mark.slow
async def test_a_program_has_asyncio_and_real_streams():
    program = (
        "import asyncio, sys\nsys.stdout.buffer.write(sys.stdin.buffer.read())\n"
        "ans = asyncio.run(asyncio.sleep(0.001, 7))"
    )
    tests = ["assert ans == 7 and open(0).read() == ''", "sys.exit(0)"]
    [report] = await BubblewrapSandbox().test([program], tests)
    assert report.passed == (True, True)
    assert (await BubblewrapSandbox().run(program)).result == "7"


@pytest.mark.slow
async def test_a_program_leaves_no_trace_for_the_next():
    vandal = "import math, builtins\nmath.pi = 3\nbuiltins.abs = None"
    sleeper = "import time\ntime.sleep(3600)"
    tests = ["import math\nassert abs(math.pi) > 3"]
    reports = await BubblewrapSandbox().test([vandal, sleeper, *["x = 1"] * 30], tests)
    assert [report.passed[0] for report in reports] == [False, False, *[True] * 30]
    assert "TimeoutError" in reports[1].failures[0]


@pytest.mark.slow
async def test_a_program_that_gets_no_cpu_time_is_not_called_wrong():
    blocked = "import threading\nthreading.Event().wait()"
    [report] = await BubblewrapSandbox(seconds=0.5).test([blocked], TESTS)
    assert "stood still" in report.untested and not report.failures


@pytest.mark.parametrize(
    ("program", "untested"),
    [
        ("import ctypes", True),
        ("x = [1]\ndel x[0]", True),
        ("x = globals()", True),
        ("import no_such_module", False),
        ("x = no_such_name", False),
        ("x = 'a'.no_such_method()", False),
        ("x = 1 + 'a'", False),
    ],
)
async def test_what_monty_lacks_is_told_from_a_mistake(monkeypatch, program, untested):
    monkeypatch.setattr("shutil.which", lambda name: None)
    [report] = await DefaultSandbox().test([program], ["pass"])
    assert ("install bubblewrap" in (report.untested or "")) == untested
    assert report.passed == (False,)
