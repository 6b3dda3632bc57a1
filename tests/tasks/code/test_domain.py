import json

import pytest

from benchmarks.live.code import measure
from benchmarks.replay.code import replay
from tot import FunctionModel, InputError, ModelError, solve
from tot.problems.files import with_columns
from tot_tasks.code import CodeDomain

RIGHT, WRONG = "def double(n):\n    return 2 * n", "def double(n):\n    return n"
HIDDEN = "assert double(4711) == 9422"
REFERENCE = "def double(n):\r\n  return n << 1"
ROWS = {
    "humaneval": {
        "prompt": 'def double(n):\n    """Return twice n."""\n',
        "entry_point": "double",
        "canonical_solution": "    return n << 1\n",
        "test": "def check(candidate):\n    assert candidate(4711) == 9422\n",
    },
    "mbpp": {
        "text": "Return twice n.",
        "code": REFERENCE,
        "test_setup_code": "",
        "test_list": [HIDDEN],
        "challenge_test_list": [],
    },
    "sanitized mbpp": {
        "prompt": "Return twice n.",
        "code": REFERENCE,
        "test_imports": ["import math"],
        "test_list": ["assert math.isclose(abs(double(4711)), 9422)"],
    },
}


def read(tmp_path, row):
    (path := tmp_path / "problems.jsonl").write_text(json.dumps(row) + "\n")
    [problem] = CodeDomain().read(path)
    return problem


@pytest.mark.parametrize("row", ROWS.values(), ids=ROWS)
async def test_hidden_tests_reach_only_the_grader(tmp_path, row):
    domain, problem = CodeDomain(samples=2), read(tmp_path, {"task_id": 7, **row})
    assert problem.id == "7"
    assert problem.input == {"spec": 'def double(n):\n    """Return twice n."""'}
    model = FunctionModel(lambda request: [RIGHT, WRONG][request.index])
    result = await solve(domain.task(problem.input), model=model)
    assert not any(
        secret in call.request.prompt for call in result.calls for secret in ("47", "<<")
    )
    assert [(await domain.grade(problem, each, model)).correct for each in (RIGHT, WRONG)] == [1, 0]


@pytest.mark.parametrize("tests", [HIDDEN, [HIDDEN], json.dumps([HIDDEN])])
async def test_a_row_with_only_its_own_tests_is_graded_by_them(tmp_path, tests):
    problem = read(tmp_path, {"spec": "Write double.", "tests": tests})
    assert problem.input["tests"] == HIDDEN
    assert not (await CodeDomain().grade(problem, WRONG, None)).correct


def test_a_python_file_is_one_problem(tmp_path):
    (spec := tmp_path / "double.py").write_text(ROWS["humaneval"]["prompt"])
    (tests := tmp_path / "tests.py").write_text(HIDDEN)
    domain = CodeDomain(tests=tests)
    [problem] = domain.read(spec)
    assert domain.task(problem.input).tests == [HIDDEN]


def test_hidden_tests_that_cannot_run_are_refused_with_their_line(tmp_path):
    error = read(tmp_path, {"prompt": "Write double.", "test": "assert ("})
    assert isinstance(error, InputError) and "line 1: the tests are not Python" in str(error)


async def test_a_program_that_cannot_be_run_is_not_graded_wrong(tmp_path, monkeypatch):
    monkeypatch.setattr("shutil.which", lambda name: None)
    with pytest.raises(ModelError, match="install bubblewrap"):
        await CodeDomain().grade(read(tmp_path, ROWS["mbpp"]), f"import ctypes\n{RIGHT}", None)


@pytest.mark.slow
async def test_a_slice_of_the_replay(data):
    figures = {method: round(row["pass_%"]) for method, row in (await replay(data, 1)).items()}
    assert figures["one sample"] == 67
    assert figures["Code k=20"] >= 80
    assert figures["Code k=100"] == figures["reference solutions"] == 100


async def test_the_live_methods_share_their_samples(tmp_path):
    (folder := tmp_path / "humaneval").mkdir()
    row = {**ROWS["humaneval"], "prompt": 'def double(n):\n    """double(1) == 2"""'}
    lines = (json.dumps({**row, "task_id": f"HumanEval/{n}"}) for n in range(21))
    (folder / "HumanEval.jsonl").write_text("\n".join(lines))
    asked = []

    def reply(request):
        asked.append(request)
        return (RIGHT if request.index == 2 else WRONG).ljust(40)

    model = FunctionModel(reply, cache_dir=tmp_path / "cache")
    model.small = True
    model.supports = ()
    outcomes = await measure(tmp_path, model, None)
    rights = {method: outcome.right for method, [outcome] in outcomes.items()}
    assert "best_of_k at cost of Code" in rights
    assert [rights[method] for method in ("greedy", "Code", "best_of_k k=4")] == [False, True, True]
    assert sorted(each.index for each in asked) == list(range(4))


async def test_a_row_of_mbpp_plus_is_graded_by_both_sets_of_tests(tmp_path):
    problem = read(tmp_path, {**ROWS["mbpp"], "test": "assert double(-1) == -2"})
    programs = RIGHT, "def double(n):\n    return abs(2 * n)", "def double(n):\n    return -2"
    assert [(await CodeDomain().grade(problem, p, None)).correct for p in programs] == [1, 0, 0]


@pytest.mark.parametrize("column", ["assertion", "tests"])
def test_the_columns_can_be_named_and_the_key_stays_hidden(tmp_path, column):
    (path := tmp_path / "rows.jsonl").write_text(json.dumps({"job": "Double.", column: HIDDEN}))
    reader = with_columns(CodeDomain(), path, problem_columns=["job"], answer_columns=[column])
    [problem] = reader.read(path)
    assert (problem.input, problem.expected) == ({"spec": "Double."}, HIDDEN)
