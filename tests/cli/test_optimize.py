import itertools
import subprocess
from pathlib import Path

import pytest

SCORE = """\
import number
open("litter.txt", "w").write("x")
print("so far", number.x)
print(f"distance: {abs(number.x - 5):,} m")
"""


@pytest.fixture
def optimize(tot, server, tmp_path, monkeypatch):
    """Run in a project. Without `sandboxed`, no bubblewrap is needed."""
    (project := tmp_path / "project").mkdir()
    monkeypatch.chdir(project)
    Path("number.py").write_bytes(b"\xef\xbb\xbf# A number\r\nx = 2000")
    Path("score.py").write_text(SCORE)
    numbers = itertools.cycle(["9", "nothing", "4", "7"])
    server.reply = lambda *_: f"```python\n# A number\nx = {next(numbers)}\n```"

    def run(*more, command="python score.py", sandboxed=False):
        flags = "--minimize --max-calls 4 -q" + " --no-sandbox" * (not sandboxed)
        start = () if "--start" in more else ("--start", "number.py")
        return tot(f"solve optimize Five {flags}", "--run", command, *start, *more)

    return run


def files():
    return {path: path.read_bytes() for path in Path().rglob("*")}


@pytest.mark.parametrize("sandboxed", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_the_result_is_a_file_and_a_diff_and_the_folder_is_unchanged(optimize, tmp_path, sandboxed):
    before = files()
    ran = optimize("--out", tmp_path / "out", sandboxed=sandboxed)
    assert ran.status == 0, ran.err
    assert "1, from 1,995 at the start, after 7 evaluations" in ran.out
    assert "+x = 4" in ran.out
    assert files() == before
    best = (tmp_path / "out/number.py").read_bytes()
    assert best == b"\xef\xbb\xbf# A number\r\nx = 4"
    subprocess.run(["git", "apply", tmp_path / "out/number.py.diff"], check=True)
    assert Path("number.py").read_bytes() == best


def test_a_rerun_repeats_no_evaluation_until_the_metric_changes(optimize, tmp_path, server):
    log = tmp_path / "log"
    flags = ["--json", "--save", "run.json", "--cache-dir", "cache", "--out", "best"]

    def run():
        log.write_text("")
        [line] = optimize(*flags, command=f"echo >> {log}; python score.py").objects
        return line["value"], line["start_value"], line["file"], len(log.read_text())

    assert run() == (1, 1995, "best/number.py", 7)
    assert run() == (1, 1995, "best/number.py", 3)  # the one that failed, the start and the winner
    assert len(server.requests) == 4
    Path("score.py").write_text(SCORE.replace("- 5", "- 9"))
    assert run() == (0, 1991, "best/number.py", 7)


@pytest.mark.parametrize(
    ("command", "flags", "cause"),
    [
        ("python absent.py", [], "absent.py"),
        ("echo 1 of 2", [], "must hold one number"),
        ("echo 1", ["--out", "."], "would replace number.py"),
        ("echo 1", ["--start", "../elsewhere.py"], "--folder"),
        ("echo 1", ["--start", "absent.py"], "cannot read absent.py"),
    ],
)
def test_a_bad_setup_is_refused_before_any_call(optimize, server, command, flags, cause):
    ran = optimize(*flags, command=command)
    assert (ran.status, server.requests) == (2, [])
    assert cause in ran.err


def test_out_never_replaces_a_file_of_the_users(optimize, server):
    Path("lib").mkdir()
    Path("lib/number.py").write_text("mine")
    ran = optimize("--out", "lib")
    assert (ran.status, server.requests) == (2, []) and "did not write it" in ran.err


def test_each_problem_of_a_file_has_its_own_result(tot, optimize, tmp_path):
    Path("goals.csv").write_text("id,problem\n..,Five\na/b,Six\n")
    flags = "--file goals.csv --start number.py --no-sandbox --max-calls 1 -q"
    ran = tot(f"solve optimize {flags}", "--run", "echo 1", "--out", tmp_path / "out")
    assert ran.status == 0 and len(list(tmp_path.glob("out/*/number.py"))) == 2


def change(server, old, new):
    server.reply = lambda *_: f"<<<<<<< SEARCH\n{old}\n=======\n{new}\n>>>>>>> REPLACE"


@pytest.mark.parametrize("codec", ["utf-8", "cp1252", "utf-16", "utf-8-sig"])
def test_the_bytes_that_are_measured_are_those_delivered(optimize, server, codec):
    start = "\n# Größe für Köln \r\nx = 2000\ny = 1\r\n\n"
    Path("number.py").write_bytes(start.encode(codec))
    change(server, "x = 2000", "x = 2")
    [line] = optimize("--json", command="wc -c < number.py").objects
    best = Path(line["file"]).read_bytes()
    assert best == start.replace("2000", "2").encode(codec) and line["value"] == len(best)
    subprocess.run(["git", "apply", line["diff_file"]], check=True)
    assert Path("number.py").read_bytes() == best


def test_files_that_are_saved_during_the_search_change_neither_values_nor_diff(optimize, server):
    def reply(*_):
        Path("score.py").write_text("print('distance: 0 m')")
        Path("number.py").write_text("mine = 1")
        return "# A number\nx = 9"

    server.reply = reply
    [line] = optimize("--json").objects
    assert line["value"] == 4 and "-x = 2000" in line["diff"] and "mine" not in line["diff"]


def test_several_files_give_one_diff(optimize, server):
    Path("other.py").write_text("y = 7\n")
    server.reply = lambda *_: "number.py\n```\n# A number\nx = 1\n```\nother.py\n```\ny = 2\n```"
    command = "python -c 'import number, other; print(number.x + other.y)'"
    flags = "--start", "number.py", "--start", "other.py", "--json"
    [line] = optimize(*flags, command=command).objects
    assert line["value"] == 3 and "+x = 1" in line["diff"] and "+y = 2" in line["diff"]


@pytest.mark.parametrize(
    ("first", "second", "value"),
    [
        ("took 850 ms", "took 4.2 s", 850),
        ("took 4.2 s", "took 850 ms", 0.85),
        ("2 errors", "1 error", 1),
        ("900 ms", "3 apples", 900),
        ("0.25", "Duplicates left: 0", 0.25),
    ],
)
def test_a_number_counts_only_in_the_starts_unit(optimize, server, first, second, value):
    Path("number.py").write_text(first)
    server.reply = lambda *_: f"```\n{second}\n```"
    assert optimize("--json", command="cat number.py").objects[0]["value"] == value


@pytest.mark.parametrize(
    ("ending", "value"),
    [
        ("print('distance: 0 m'); exit()", 1995),
        ("import os; print('distance: 0 m', flush=True); os._exit(0)", 1995),
        ("if __name__ == '__main__':\n    exit(0)", 4),
    ],
)
def test_a_version_that_ends_the_script_does_not_win(optimize, server, ending, value):
    change(server, "x = 2000", f"x = 9\n{ending}")
    assert optimize("--json").objects[0]["value"] == value
