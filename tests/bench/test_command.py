import json
import subprocess
import sys
import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.bench import sums
from tests.players import perfect_game24
from tot import InputError
from tot.bench import Method, read_trials
from tot.cli import main

DOUBLING = f"{sums.__file__}:Doubling"


@pytest.fixture
def bench(server, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    monkeypatch.setenv("TOT_MODEL", "scripted")
    server.reply = sums.reply

    def run(*arguments):
        status = main(["bench", *arguments])
        return status, *capsys.readouterr()

    return run


def test_a_first_sweep_needs_no_file(bench, server, tmp_path):
    server.reply = lambda p, _: "Answer: 1 + 1" if "Answer:" in p else perfect_game24(p)
    status, out, err = bench("game24", "--limit", "3", "--price", "1,2")
    assert status == 0
    assert [line.split()[:3] for line in out.splitlines()[2:5]] == [
        ["io", "3", "0.0"],
        ["cot", "3", "0.0"],
        ["default", "3", "100.0"],
    ]
    assert out.count("Really billed") == 1 and "9 trials on scripted" in err
    written = {path.name for path in (tmp_path / "tot-bench" / "game24").iterdir()}
    assert written >= {"trials.jsonl", "summary.csv", "plot.png"}
    assert bench("--report", "tot-bench/game24")[1] == out


def test_flags_and_toml_give_the_same_grid(bench, server, tmp_path):
    (tmp_path / "sweeps").mkdir()
    (tmp_path / "sweeps" / "hands.txt").write_text("1 1 4 6\n2 3 4 6\n4 9 10 13\n1 2 3 4\n")
    (tmp_path / "sweeps" / "a.toml").write_text(
        """
        task = "game24"
        file = "hands.txt"
        range = [1, 4]
        seeds = 2
        target = 10
        max-calls = 7
        offline = false
        methods = ["io", "best_of_k k=2", {name = "bfs", verdicts = 3}]
        set = {b = [1, 5]}
        """
    )
    from_toml = bench("sweeps/a.toml", "--dry-run", "--json")[1]
    flags = "game24 --file sweeps/hands.txt --range 1:4 --seeds 2 --max-calls 7 -b 1,5 --dry-run"
    methods = ("-m", "io,best_of_k k=2", "-m", "bfs verdicts=3")
    assert bench(*flags.split(), *methods, "--json")[1] == from_toml
    assert (json.loads(from_toml)["trials"], json.loads(from_toml)["most_calls"]) == (24, 102)
    assert (
        bench("sweeps/a.toml", "--dry-run", "--seeds", "1")[1].split("Total")[1].split()[0] == "12"
    )
    assert not server.requests and not (tmp_path / "tot-bench").exists()


@pytest.mark.parametrize(
    ("toml", "message"),
    [
        ("seeds = 2", "must name a task"),
        ('task = "game24"\nseed_count = 2', "unknown key 'seed_count'"),
        ('task = "game24"\nseeds = ', "a.toml: Invalid value"),
        ('task = "game24"\nmethods = [3]', "a method is text"),
        ('task = "game24"\nseeds = 0', "1 or more"),
        ('task = "game24"\nplot = "a.gif"', ".png or .svg"),
        ('task = "game24"\nfile = "a.toml"', "line 1"),
        ('task = "game24"\nrange = "5:2"', "no problems"),
        ('task = "game24"\nmax_cost = 1', "needs a price"),
        ('task = "game24"\nout = "a.toml"', "Not a directory"),
    ],
)
def test_mistakes(bench, server, tmp_path, toml, message):
    (tmp_path / "a.toml").write_text(toml)
    status, _, err = bench("a.toml")
    assert (status, server.requests) == (2, [])
    assert message in err


@pytest.mark.parametrize("flags", [[], ["--dry-run"]])
@pytest.mark.parametrize("task", ["ask", "scienceqa"])
def test_a_file_with_no_key_is_refused(bench, server, tmp_path, task, flags):
    (tmp_path / "q.csv").write_text("question,label\nWhy?,4\n")
    status, _, err = bench(task, "--file", "q.csv", "-m", "cot", *flags)
    assert (status, server.requests) == (2, [])
    assert "nothing can grade" in err and "--answer-column" in err


def test_columns_by_flag(bench, server, tmp_path):
    (tmp_path / "q.csv").write_text("q,facts,label,source\nHow many?,Al has 4.,4,web\n")
    server.reply = lambda prompt, _: "Answer: 4" if "Al has 4.\n\nHow many?" in prompt else "No."
    flags = "--problem-column q --context-column facts --answer-column label -m cot --json -q"
    status, out, err = bench("ask", "--file", "q.csv", *flags.split())
    assert (status, json.loads(out)["rows"][0]["accuracy"]["value"]) == (0, 1)
    assert "not used: 'source'. " in err


def test_each_model_has_its_price(bench, tmp_path):
    def costs(*flags):
        status, out, err = bench(*flags, "-m", "io", "--limit", "1", "--json")
        assert status == 0
        return [row["cost"] for row in json.loads(out)["rows"]], err

    both = (DOUBLING, "--models", "a,b")
    (a, b), _ = costs(*both, "--price", "1,2", "--price", "b=10,20")
    assert b == pytest.approx(10 * a) and a > 0
    toml = f"task = '{DOUBLING}'\nmodels = ['a', 'b']\nprice = {{a = [1, 2], b = '10,20'}}"
    (tmp_path / "a.toml").write_text(toml)
    assert costs("a.toml")[0] == [a, b]
    assert "a, b share one price" in costs(*both, "--price", "1,2")[1]
    assert "--price names 'c'" in bench(*both, "--price", "c=1,2")[2]


@pytest.mark.parametrize(
    ("flags", "labels"),
    [
        ("-m io --temperature 0.5", ["io"]),
        ("-m io --temperature 0,1", ["io temperature=0.0", "io temperature=1.0"]),
        ("-m bfs --evaluator-model a,b", ["bfs evaluator_model=a", "bfs evaluator_model=b"]),
        ("-m io --set judge=a,b", ["io judge=a", "io judge=b"]),
        (
            "-m io,self_consistency --until 0.9,0.99",
            ["io", *(f"self_consistency until={p}" for p in (0.9, 0.99))],
        ),
    ],
)
def test_what_can_be_swept(bench, flags, labels):
    out = bench(DOUBLING, *flags.split(), "--dry-run", "--json")[1]
    assert [each["method"] for each in json.loads(out)["methods"]] == labels


def test_the_cap_has_its_own_status(bench):
    status, out, _ = bench(DOUBLING, "--price", "1000,2000", "--max-cost", "0", "--json")
    assert (status, json.loads(out)["missing"]) == (1, 24)


@pytest.mark.parametrize(
    "flags", ["--csv mine.csv", "--plot mine.png", "--out .", "--csv q.csv", "--csv o/trials.jsonl"]
)
def test_no_file_of_the_users_is_replaced(bench, server, tmp_path, flags):
    files = dict.fromkeys(["mine.csv", "mine.png", "summary.csv", "q.csv"], "problem,answer\n1,2\n")
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    out = [] if "--out" in flags else ["-o", "o"]
    assert bench(DOUBLING, "--file", "q.csv", *out, *flags.split())[0] == 2
    assert not server.requests
    assert {name: (tmp_path / name).read_text() for name in files} == files


def test_a_report_replaces_only_its_own_files(bench, tmp_path):
    bench(DOUBLING, "-m", "io", "-o", "o")
    assert [bench("--report", "o", "--csv", "a.csv")[0] for _ in range(2)] == [0, 0]
    (tmp_path / "a.csv").write_text("mine")
    assert bench("--report", "o", "--csv", "a.csv")[0] == 2
    assert (tmp_path / "a.csv").read_text() == "mine"


def test_kill_and_rerun(bench, server, tmp_path):
    arguments = [DOUBLING, "-m", "io,bfs", "--seeds", "3", "--concurrency", "4", "-q"]
    reached, killed = threading.Event(), threading.Event()

    def stall_once(prompt, choice):
        if len(server.requests) >= 40:
            reached.set()
            killed.wait(60)
        return sums.reply(prompt)

    server.reply = stall_once
    start = "import sys; from tot.cli import main; main(sys.argv[1:])"
    with subprocess.Popen([sys.executable, "-c", start, "bench", *arguments, "-o", "a"]) as process:
        try:
            assert reached.wait(120)
        finally:
            process.kill()
    killed.set()
    finished = list(read_trials(tmp_path / "a"))
    assert 10 < len(finished) < 48
    assert bench(*arguments, "-o", "a")[0] == 0
    assert 72 < len(server.requests) <= 72 + 4
    assert all(trial in list(read_trials(tmp_path / "a")) for trial in finished)
    assert bench(*arguments, "-o", "b", "--cache-dir", "other")[0] == 0
    assert sums.outcomes(tmp_path / "a") == sums.outcomes(tmp_path / "b")


@given(st.lists(st.sampled_from([*"=,: '\"\\-1b", "bfs", "label", "name", "self"])).map("".join))
def test_any_method_text_is_read_or_refused(text):
    try:
        assert Method.parse(text).name == "bfs"
    except InputError as error:
        assert "method" in str(error) or "setting" in str(error)
