import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import combinations

import anyio
import pytest

from tot.base.threads import in_thread
from tot.parsing import algebra, same_answer
from tot.parsing.algebra import OutOfTime

ENDLESS = r"\binom{10^{12}}{10^{11}} + \gcd(9^{9^{9}}, 6)"


def test_threads_get_their_own_replies():
    def compare(n):
        return same_answer(rf"\sqrt{{{n * n}}}", str(n + n % 2))

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(compare, range(2, 22))) == [True, False] * 10


def test_an_endless_expression_ends_the_process_and_the_next_request_gets_another():
    worker = algebra.AlgebraProcess(cpu_seconds=0.5)
    try:
        assert worker.ask("value", ENDLESS) is None
        assert worker._process is None
        assert worker.ask("value", "2^3") == [8, 0]
    finally:
        worker.stop()


def test_a_process_that_cannot_start_is_reported(monkeypatch, tmp_path):
    (tmp_path / "sympy.py").write_text("raise ImportError('sympy is broken')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    with pytest.warns(RuntimeWarning, match="sympy is broken"):
        assert algebra.AlgebraProcess().ask("value", "2^3") is None


def test_sympy_cannot_run_text_in_the_process():
    program = (
        "import sympy; from tot.parsing.algebra_worker import _forbid_eval; _forbid_eval();"
        "print(sympy.sympify('1/2')); sympy.sympify('print(42)')"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, check=False)
    assert (done.returncode, done.stdout.split()) == (1, [b"1/2"])


PROGRAM = """
import sys
from tot.parsing import algebra, same_answer
assert same_answer("1/2", "0.5") and algebra._worker._process is None
assert same_answer("2^3", "8") and "sympy" not in sys.modules
print(algebra._worker._process.pid)
"""


def test_the_process_starts_only_for_algebra_and_ends_with_the_program():
    done = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, check=True)
    assert done.stderr == b""
    with pytest.raises(ProcessLookupError):
        os.kill(int(done.stdout), 0)


def test_formulas_that_differ_in_value_are_not_simplified(monkeypatch):
    asked, ask = [], algebra._worker.ask
    monkeypatch.setattr(algebra._worker, "ask", lambda *r: asked.append(r[0]) or ask(*r))
    formulas = [f"(x+y+z+1)^{{{power}}}" for power in range(70, 76)]
    assert not any(same_answer(*pair) for pair in combinations(formulas, 2))
    assert asked == ["value"] * 6
    assert same_answer("(x+y)^2", "x^2+2xy+y^2")


async def test_cancelled_algebra_frees_the_process_and_is_not_remembered():
    slow = "(x+y+z+1)^{90}", "(x+y+z+1)^{91}"
    worker, outcomes = algebra.AlgebraProcess(cpu_seconds=50), []

    def compare():
        try:
            outcomes.append(worker.ask("same", *slow))
        except OutOfTime as error:
            outcomes.append(error)

    try:
        await in_thread(worker.ask, "value", "1")
        with anyio.move_on_after(0.3):
            await in_thread(compare)
        assert await in_thread(worker.ask, "value", "2^3") == [8, 0]
        while not outcomes:
            await anyio.sleep(0.01)
        assert isinstance(outcomes[0], OutOfTime)
    finally:
        worker.stop()
