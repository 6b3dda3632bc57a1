"""The papers' presets, on a loopback model."""

import json
import shutil
from collections import Counter
from random import Random

import pytest

from benchmarks.replay.game24_recording import Recording, read_prompt, state_of
from tot.bench.config import PAPERS, read_config
from tot.cli import main


@pytest.fixture
def bench(data, server, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("TOT_DATA", str(data.absolute()))
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        flags = f"--model m --base-url {server.url} --mirror {server.url}"
        return main(["bench", *arguments, *flags.split()]), *capsys.readouterr()

    return run


@pytest.mark.parametrize("task", sorted(path.stem for path in PAPERS.glob("*.toml")))
def test_each_runs_and_shows_the_published_figures(bench, server, task):
    server.reply = lambda prompt, choice: "Answer: 1"
    offline = ["--search", "off"] if task == "scienceqa" else []
    status, out, err = bench(task, "--paper", "--limit", "1", "--price", "1,2", *offline)
    assert status == 0, out + err
    assert "can spend at most" in err and " tokens and $" in err
    preset = read_config(PAPERS / f"{task}.toml")
    shown = [line for line in out.partition("Published")[2].splitlines() if line]
    for method, figures in preset.published.items():
        for figure in figures.values():
            assert any(x.startswith(method) and x.endswith(f" {figure:g}") for x in shown)
    assert shown[-1] == preset.notes[-1]


@pytest.mark.parametrize(
    ("task", "problems"),
    [("game24", 100), ("writing", 100), ("crossword", 20), ("tabmwp", 1000), ("scienceqa", 100)],
)
def test_a_copy_has_the_papers_problems(bench, server, task, problems):
    shutil.copy(PAPERS / f"{task}.toml", "mine.toml")
    out = bench("mine.toml", "-m", "cot", "--dry-run", "--json")[1]
    assert (json.loads(out)["trials"], server.requests) == (problems, [])


def test_what_stops_it_before_any_call(bench, server, tmp_path, monkeypatch):
    assert "--paper is for crossword, game24" in bench("ask", "--paper")[2]
    monkeypatch.setenv("TOT_DATA", str(tmp_path / "empty"))
    status, _, err = bench("game24", "--paper")
    assert (status, server.requests) == (3, [])
    assert "cannot get" in err and "127.0.0.1" in err


@pytest.mark.slow
@pytest.mark.parametrize(("label", "solved"), [("ToT b=5", 76), ("Our default", 83)])
def test_game24_gives_the_replayed_figures(bench, server, data, tmp_path, label, solved):
    recording, drawn = Recording.read(data), Counter()

    def replay(prompt, choice):
        judging, numbers = read_prompt(prompt)
        state = state_of(numbers)
        replies = list((recording.verdicts if judging else recording.proposals).get(state, ()))
        if judging:
            Random(f"0 {state}").shuffle(replies)
        drawn[prompt] += 1
        return [*replies, ""][min(drawn[prompt] - 1, len(replies))]

    server.reply = replay
    lines = (PAPERS / "game24.toml").read_text().splitlines()
    kept = [line for line in lines if "label =" not in line or f'"{label}"' in line]
    (tmp_path / "one.toml").write_text("\n".join(kept))
    (row,) = json.loads(bench("one.toml", "--json", "--jobs", "1")[1])["rows"]
    assert round(100 * row["accuracy"]["value"]) == solved
