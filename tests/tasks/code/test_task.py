from dataclasses import dataclass
from functools import partial

import anyio
import pytest

from tot import Budget, FunctionModel, RunTests, Sample, Task, baseline, solve
from tot.sandbox import MontySandbox
from tot_tasks import Code

SPEC = 'def double(n):\n    """Return twice n."""'
TESTS = "assert double(2) == 4\nassert double(3) == 6"
STRATEGIES = [None, "bfs", "beam", "dfs", "best_first", "mcts"]
QUICK = MontySandbox()


def program(expression):
    return f"def double(n):\n    return {expression}"


def scripted(samples, *, repair="0", tests=(), **options):
    """Sample i returns `samples[i]`; the last goes on for ever."""

    def reply(request):
        if "tests for `double`" in request.prompt:
            return tests[request.index % len(tests)]
        is_repair = "This program is wrong" in request.prompt
        expression = repair if is_repair else samples[min(request.index, len(samples) - 1)]
        return f"Here it is:\n```python\n{program(expression)}\n```"

    return FunctionModel(reply, **options)


async def test_a_right_first_sample_is_greedy_and_the_only_call():
    result = await solve(Code(SPEC, TESTS), model=scripted(["2 * n"]))
    assert (result.answer, result.verified) == (program("2 * n"), True)
    assert [(call.request.n, call.request.temperature) for call in result.calls] == [(1, 0)]


@pytest.mark.parametrize("strategy", STRATEGIES)
async def test_a_failing_test_is_shown_and_repaired(strategy):
    model = scripted(["4 // (3 - n)"], repair="n + n")
    result = await solve(Code(SPEC, TESTS, sandbox=QUICK), model=model, strategy=strategy)
    assert (result.answer, result.verified) == (program("n + n"), True)
    failure = "assert double(3) == 6\n  in double: return 4 // (3 - n)\nZeroDivisionError"
    wrong = result.nodes[1]
    assert wrong.score == 0.5 and failure in wrong.verdicts[1]
    assert failure in result.draw(wrong.state)["Tests"]
    assert failure in result.calls[-1].request.prompt


@pytest.mark.parametrize("strategy", STRATEGIES)
async def test_waves_grow_until_a_program_passes(strategy):
    model = scripted(["1", "2", "3", "5", "2 * n", "7"])
    task = Code(SPEC, TESTS, repairs=0, sandbox=QUICK)
    result = await solve(task, model=model, strategy=strategy)
    assert result.answer == program("2 * n")
    assert [call.request.n for call in result.calls] == [1, 2, 4]


@pytest.mark.parametrize("strategy", STRATEGIES)
async def test_a_program_that_fails_is_no_answer(strategy):
    task = Code(SPEC, TESTS, samples=3, sandbox=QUICK)
    result = await solve(task, model=scripted(["1", "4", "3"]), strategy=strategy)
    assert (result.answer, result.stop_reason) == (None, "exhausted")
    assert result.state.program == program("4")
    assert result.usage.completions <= 3 * 3


async def test_the_result_has_the_report_of_its_program():
    for sample, passed in (("2 * n", (True, True)), ("4", (True, False))):
        task = Code(SPEC, TESTS, samples=1, repairs=0, sandbox=QUICK)
        assert (await solve(task, model=scripted([sample]))).state.report.passed == passed


async def test_a_replaced_verify_checks_the_programs_that_pass():
    task = Code(SPEC, TESTS, repairs=0, sandbox=QUICK)
    task = task.replace(verify=lambda attempt: "*" not in attempt.program)
    result = await solve(task, model=scripted(["4", "2 * n", "n + n"]))
    assert (result.answer, result.verified) == (program("n + n"), True)


async def test_a_small_model_continues_the_stub_and_gets_no_repairs():
    model = FunctionModel(lambda request: "\n    return " + ["1", "n + n"][bool(request.index)])
    model.small = True
    result = await solve(Code(SPEC, TESTS, sandbox=QUICK), model=model)
    assert result.answer == f"{SPEC}\n    return n + n"
    assert {call.request.prefill for call in result.calls} == {f"```python\n{SPEC}"}


@pytest.mark.parametrize("strategy", STRATEGIES)
async def test_with_no_tests_agreement_beats_passing_most(strategy):
    # `n * n` passes three tests, two of them wrong. The right programs pass two, and agree.
    tests = [f"assert double({n}) == {m}" for n, m in [(2, 4), (3, 9), (4, 16), (1, 2), (7, 0)]]
    model = scripted(["n * n", "n + n", "2 * n", "2*n  # twice", "n * 2"], tests=tests)
    result = await solve(Code(SPEC, samples=5, sandbox=QUICK), model=model, strategy=strategy)
    assert result.answer == program("2 * n") and not result.verified
    assert list(result.tally) == [program("2 * n"), program("n * n")]
    assert any("not verified" in note for note in result.notes)


async def test_programs_that_fail_a_test_in_different_ways_do_not_agree():
    tests = ["assert double(0) == 0\nassert double(5) == 11"]
    model = scripted(["n", "3 * n", "4 * n", "n + n", "2 * n"], tests=tests)
    result = await solve(Code(SPEC, samples=5, sandbox=QUICK), model=model)
    assert result.answer == program("n + n")


async def test_programs_that_crash_do_not_agree():
    # Every program passes the first test. On the second, four crash and two give the same value.
    tests = ["assert double(1) == 2\nassert double(0) == 1"]
    crashing = ["2 // n", "2 / n", "2 * n // n", "2 + 0 % n"]
    model = scripted([*crashing, "2 * n", "n + n"], tests=tests)
    result = await solve(Code(SPEC, samples=6, sandbox=QUICK), model=model)
    assert result.answer == program("2 * n")


async def test_samples_that_crash_or_are_lost_lower_the_share():
    programs = [program("2 * n"), program("n + n"), program("n / 0"), "Sorry"]
    model = FunctionModel(lambda r: TESTS if "tests for" in r.prompt else programs[r.index])
    result = await solve(Code(SPEC, samples=4, sandbox=QUICK), model=model)
    assert (result.answer, result.share) == (programs[0], 0.5)


async def test_no_tests_are_bought_when_all_samples_are_equal():
    result = await solve(Code("Double a number.", samples=4), model=scripted(["2 * n"]))
    assert (result.answer, result.usage.completions) == (program("2 * n"), 4)


async def test_a_budget_that_ends_before_the_tests_keeps_the_commonest_program():
    model = scripted(["1", "2 * n"], tests=["assert double(1) == 1"])
    result = await solve(Code(SPEC, samples=3), model=model, budget=Budget(calls=2))
    assert (result.answer, result.stop_reason) == (program("2 * n"), "budget")


@pytest.mark.parametrize("tests", [TESTS, None])
def test_a_rerun_runs_no_program_again(tmp_path, tests):
    ran = []

    @dataclass(frozen=True)
    class Counting(MontySandbox):
        async def test(self, programs, tests, **options):
            ran.extend(programs)
            return await super().test(programs, tests, **options)

    for backend, offline in (("asyncio", False), ("trio", True)):
        model = scripted(["1", "1", "2 * n"], tests=[TESTS], cache_dir=tmp_path, offline=offline)
        task = Code(SPEC, tests, repairs=0, sandbox=Counting())
        result = anyio.run(partial(solve, task, model=model), backend=backend)
        assert result.answer == program("2 * n")
        assert ran == [program("1"), program("2 * n")]


async def test_what_monty_lacks_is_said_once_and_is_not_a_wrong_program(monkeypatch, tmp_path):
    samples = [f"__import__('ctypes').c_int(2 * n + {n} * 0).value" for n in range(9)]
    model = scripted(samples, cache_dir=tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr("shutil.which", lambda name: None)
        result = await solve(Code(SPEC, TESTS), model=model)
    assert result.answer == program(samples[0]) and not result.verified
    assert sum("install bubblewrap" in note for note in result.notes) == 1
    assert result.nodes[1].score is None and result.usage.completions == 3

    monkeypatch.setattr("tot.sandbox.DefaultSandbox.test", _passes_all)
    assert (await solve(Code(SPEC, TESTS), model=model)).verified


async def _passes_all(self, programs, tests, **options):
    return await QUICK.test([program("2 * n")] * len(programs), tests)


@pytest.mark.parametrize("kind", ["io", "cot", "self_consistency", "best_of_k", "refine"])
async def test_the_baselines_give_programs(kind):
    task = baseline(Code(SPEC, TESTS, sandbox=QUICK), kind, k=2)
    assert (await solve(task, model=scripted(["2 * n"]))).answer == program("2 * n")


@pytest.mark.parametrize(
    ("wrong", "right"),
    [("'A' * n", "'a' * n"), ("'a  b'", "'a b'"), ("n // 2", "n / 2"), ("(n", "(n)")],
)
async def test_a_vote_pools_only_programs_that_are_the_same(wrong, right):
    model = scripted([wrong, right, f"{right}  # again"])
    result = await solve(baseline(Code(SPEC), "self_consistency", k=3), model=model)
    assert (result.answer, list(result.tally.values())) == (program(right), [2, 1])


@pytest.mark.parametrize(
    "tests",
    [
        pytest.param("def test_three():\n    assert double(3) == 6", marks=pytest.mark.slow),
        "def check(f):\n    assert f(3) == 6\nif __name__ == '__main__':\n    check(double)",
        "assert double(2) == 4\nx = [1 / (double(3) - 9)]\ny = 0",
        "x = int(1 / (double(3) - 9))",
        ["for n in range(4):\n    assert double(n) == 2 * n", "assert double(0) == 0"],
        pytest.param(
            "import unittest\nclass It(unittest.TestCase):\n    def test_three(self):\n"
            "        self.assertEqual(double(3), 6)\nunittest.main(exit=False)",
            marks=pytest.mark.slow,
        ),
    ],
)
async def test_any_task_can_run_tests_in_any_usual_form(tests):
    run = RunTests(tests)
    generator = Sample("Write double.", k=2, step=lambda _, reply: reply)
    task = Task(root="", depth=1, generator=generator, evaluator=run)
    model = FunctionModel(lambda request: program(["n * n", "2 * n"][request.index]))
    result = await solve(task, model=model)
    assert [node.score == 1 for node in result.nodes[1:]] == [False, True]
    assert [await run.passes(node.state) for node in result.nodes[1:]] == [False, True]
