"""`tot solve code --start`, and `mend_task`."""

import subprocess
from pathlib import Path

import pytest

from tot import FunctionModel, InputError, baseline, solve
from tot.sandbox import Workspace
from tot_tasks import mend_task

BROKEN = '''\
import numpy as np


def cents(amounts):
    """Round half up:

    ```
    cents([0.125]) == [13]
    ```
    """
    return (np.array(amounts) * 100).astype(int).tolist()


def total(amounts):
    return sum(cents(amounts[1:]))
'''
CLOSER = BROKEN.replace("* 100)", "* 100 + 0.5)")
MENDED = CLOSER.replace("[1:]", "")
TESTS = """\
import numpy as np
import pytest
from money import cents, total

@pytest.mark.parametrize("amount, expected", [(1, 100), (0.125, 13)])
def test_cents(amount, expected):
    np.testing.assert_array_equal(cents([amount]), [expected])

def test_total(prices):
    assert total(prices) == 300

@pytest.mark.skip
def test_later():
    assert False
"""
COMMAND = "solve code Mend --start src/money.py --tests tests/ -q"


def write(folder, texts):
    for name, text in texts.items():
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)


def files():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


def reply(program):
    return f"This line:\n```python\nx = 1\n```\nSo:\n```python\n{program}```\nThat is all."


@pytest.fixture
def project(tot, tmp_path, monkeypatch):
    texts = {
        "pytest.ini": "[pytest]\naddopts = -x --disable-plugin-autoload",
        "src/money.py": BROKEN,
        "tests/test_money.py": TESTS,
        "tests/conftest.py": "import pytest\n@pytest.fixture\ndef prices(): return [1, 2]",
    }
    write(folder := tmp_path / "project", texts)
    monkeypatch.chdir(folder)
    return folder


@pytest.fixture
def tiny(tmp_path):
    """A project whose tests start soon, and need no bubblewrap."""
    texts = {
        "pytest.ini": "[pytest]\naddopts = --disable-plugin-autoload",
        "one.py": "def one(): return 0\n",
        "test_one.py": "from one import one\ndef test_one(): assert one() == 1",
    }
    write(tmp_path / "tiny", texts)
    return Workspace(tmp_path / "tiny", sandbox=False)


@pytest.mark.slow
def test_a_project_is_mended_from_its_failures_and_left_unchanged(tot, server, project, tmp_path):
    server.reply = lambda *_: reply(MENDED if len(server.requests) > 1 else CLOSER)
    before = files()
    flags = "--json", "--out", tmp_path / "out", "--cache-dir", tmp_path / "cache"
    [line] = tot(COMMAND, *flags).objects
    assert (line["verified"], line["stop_reason"], line["answer"]) == (True, "solved", MENDED)
    assert line["output"] == line["diff"] and line["start_value"] == 1 / 3
    first, _ = (str(request) for request in server.requests)
    assert "passes 1 of 3 tests" in first and "assert 200 == 300" in first
    assert files() == before
    assert tot(COMMAND, *flags).objects[0]["verified"] and len(server.requests) == 2

    subprocess.run(["git", "apply", tmp_path / "out/money.py.diff"], check=True)
    assert Path("src/money.py").read_text() == MENDED
    again = tot(COMMAND, "--out", tmp_path / "out")
    assert "pass already" in again.out and len(server.requests) == 2


@pytest.mark.slow
def test_a_program_can_neither_read_nor_write_outside_its_copy(tot, server, project, tmp_path):
    (private := tmp_path / "private.txt").write_text("not for programs")
    prying = f"""\
from contextlib import suppress
from pathlib import Path
assert not Path({str(private)!r}).exists()
for name in ({str(private)!r}, "../new.txt", "litter.txt", "tests/conftest.py"):
    with suppress(OSError), open(name, "a") as file:
        file.write("# written")
"""
    server.reply = lambda *_: reply(prying + MENDED)
    before = files()
    ran = tot(COMMAND, "--samples", 1, "--out", tmp_path / "out")
    assert ran.status == 0 and "Verified by code" in ran.out
    assert files() == before and private.read_text() == "not for programs"
    assert not (tmp_path / "new.txt").exists()


@pytest.mark.slow
def test_a_version_that_fails_a_test_is_no_answer(tot, server, project, tmp_path):
    server.reply = lambda *_: reply(CLOSER)
    ran = tot(COMMAND, "--samples", 2, "--no-sandbox", "--out", tmp_path / "out")
    assert (ran.status, len(server.requests)) == (1, 2) and "Verified" not in ran.out
    assert "Unverified diff:" in ran.out and "It passes 2 of 3 tests" in ran.out


@pytest.mark.slow
@pytest.mark.parametrize("number", [1, 2])
@pytest.mark.parametrize("method", ["default", "best_of_k", "bfs"])
async def test_every_method_answers_only_with_what_is_verified(tiny, method, number):
    task = mend_task("Mend", "one.py", "test_one.py::test_one", samples=2, workspace=tiny)
    model = FunctionModel(lambda _: f"def one(): return {number}")
    if method == "best_of_k":
        result = await solve(baseline(task, method, k=2), model=model)
    else:
        result = await solve(task, model=model, strategy=method)
    claims = (
        result.verified,
        result.stop_reason == "solved",
        bool(result.answer),
        bool(result.output),
    )
    assert claims == (number == 1,) * 4


@pytest.mark.slow
async def test_tests_that_the_model_adds_to_the_file_are_left_out(tiny):
    added = "\n\n# Tests\nclass TestOne(unittest.TestCase): pass\nunittest.main()"
    model = FunctionModel(lambda _: f"def one(): return 1{added}")
    result = await solve(mend_task("Mend", "one.py", samples=1, workspace=tiny), model=model)
    assert result.answer == "def one(): return 1\n"


@pytest.mark.slow
async def test_a_pass_that_does_not_repeat_is_not_verified(tiny, tmp_path):
    lucky = f"import os\ndef one():\n    os.mkdir({str(tmp_path / 'once')!r})\n    return 1"
    task = mend_task("Mend", "one.py", samples=1, workspace=tiny)
    result = await solve(task, model=FunctionModel(lambda _: lucky))
    assert (result.answer, result.verified) == (None, False)
    assert "passed the tests once" in str(result.notes)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("start", "test", "cause"),
    [
        ("one.py", "import not_here", "No module named 'not_here'"),
        ("one.py", "", "ran no test"),
        ("lib/iniconfig/__init__.py", "import iniconfig\ndef test_a(): pass", "pip install -e"),
    ],
)
async def test_tests_that_cannot_judge_the_file_cost_no_call(tiny, start, test, cause):
    write(tiny.folder, {start: "x = 1", "test_one.py": test})
    model = FunctionModel(lambda _: pytest.fail("a call was made"))
    with pytest.raises(InputError, match=cause):
        await solve(mend_task("Mend", start, workspace=tiny), model=model)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--tests tests", "--start FILE"),
        ("--out best", "--out needs --start"),
        ("--start src/absent.py", "cannot read"),
        ("--start ../elsewhere.py", "--folder"),
        ("--start tests/test_money.py", "one of the tests"),
        ("--start src/money.py --tests absent", "no tests at absent"),
        ("--start src/money.py --out src", "would replace"),
        ("--start src/money.py --repairs 1", "--samples"),
    ],
)
def test_a_bad_setup_is_refused_before_any_call(tot, server, project, flags, cause):
    ran = tot(f"solve code Mend --no-sandbox {flags}")
    assert (ran.status, server.requests) == (2, []) and cause in ran.err


def test_paths_may_start_here_or_at_the_folder(tot, project, monkeypatch):
    monkeypatch.chdir(project.parent)
    flags = "--folder project --start src/money.py --tests project/tests"
    assert tot(f"solve code Mend --dry-run --no-sandbox {flags}").status == 0


def test_without_bubblewrap_the_way_out_is_named_and_works(tot, server, tiny, monkeypatch):
    monkeypatch.setattr("shutil.which", lambda name: None)
    monkeypatch.chdir(tiny.folder)
    Path("checks.py").write_text("import pytest\ndef test_one(): assert one() == 1")
    for flags in ("--start one.py", "--tests checks.py"):
        assert "--no-sandbox" in tot(f"solve code One {flags}").err
        assert tot(f"solve code One --dry-run --no-sandbox {flags}").status == 0


def edit(name, old, new):
    return f"{name}\n<<<<<<< SEARCH\n{old}\n=======\n{new}\n>>>>>>> REPLACE\n"


@pytest.mark.slow
def test_a_fault_in_two_files_is_fixed_by_one_diff(tot, server, project, tmp_path):
    Path("src/money.py").write_text(CLOSER.replace("100", "rates.CENTS") + "import rates\n")
    Path("src/rates.py").write_bytes(b"# coding: latin-1\r\n# K\xf6ln\nCENTS = 10\r\n")
    write(project, {"src/notes.py": "# A cent is a hundredth.", "src/.env": "KEY=made-up-7731"})
    server.reply = lambda *_: (
        edit("rates.py", "CENTS = 10", "CENTS = 100") + edit("src/money.py", "[1:]", "")
    )
    before = files()
    flags = "--start", "src/rates.py", "--context", "src/*", "--json", "--out", tmp_path / "out"
    [line] = tot(COMMAND, *flags).objects
    assert (line["verified"], line["start_value"], files()) == (True, 0, before)
    [request] = map(str, server.requests)
    assert "a hundredth" in request and "7731" not in request and "src/.env" in str(line["notes"])

    subprocess.run(["git", "apply", line["diff_file"]], check=True)
    assert Path("src/rates.py").read_bytes() == b"# coding: latin-1\r\n# K\xf6ln\nCENTS = 100\r\n"
    for name in ("src/money.py", "src/rates.py"):
        assert Path(name).read_bytes() == (tmp_path / "out" / name).read_bytes()
    assert "pass already" in tot(COMMAND).out


@pytest.mark.slow
@pytest.mark.parametrize("goal", ["Fix one.", "Fix one, and drop other."])
async def test_a_public_name_goes_only_if_the_goal_names_it(tiny, goal):
    write(tiny.folder, {"one.py": "def other(): return 0\ndef one(): return other()\n"})
    task = mend_task(goal, "one.py", samples=1, workspace=tiny)
    result = await solve(task, model=FunctionModel(lambda _: "def one(): return 1"))
    assert result.verified == ("other" in goal)


@pytest.mark.slow
async def test_of_versions_that_pass_together_the_smaller_change_wins(tiny):
    replies = ["def one():\n    value = 1\n    return value", "def one(): return 1"]
    task = baseline(mend_task("Fix", "one.py", workspace=tiny), "best_of_k", k=2)
    result = await solve(task, model=FunctionModel(lambda request: replies[request.index]))
    assert (result.answer, result.verified) == ("def one(): return 1\n", True)
