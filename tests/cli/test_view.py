import pytest

from tests.export import runs
from tot import Result
from tot.cli import main


@pytest.fixture
def saved(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runs.backtracking().save("run.json")
    return Result.load("run.json")


@pytest.mark.parametrize(
    ("arguments", "name", "view"),
    [
        ("", "run.html", "to_html"),
        ("-o pages/a.html", "pages/a.html", "to_html"),
        ("-o .", "run.html", "to_html"),
        ("-o a.mmd", "a.mmd", "to_mermaid"),
        ("-o a.GV", "a.GV", "to_dot"),
        ("--format graphml", "run.graphml", "to_graphml"),
    ],
)
def test_it_writes_the_view_and_names_the_file(saved, tmp_path, capsys, arguments, name, view):
    assert main(["view", "run.json", *arguments.split()]) == 0
    assert capsys.readouterr().out == f"{name}\n"
    assert (tmp_path / name).read_text(encoding="utf-8") == getattr(saved, view)()


def test_it_replaces_its_own_page_and_not_a_user_s(saved, tmp_path):
    assert [main(["view", "run.json"]) for _ in range(2)] == [0, 0]
    (tmp_path / "run.html").write_text("mine")
    assert main(["view", "run.json"]) == 2
    assert (tmp_path / "run.html").read_text() == "mine"


def test_standard_output(saved, capsys):
    assert main(["view", "run.json", "-o", "-", "--format", "dot", "--max-nodes", "5"]) == 0
    assert capsys.readouterr().out == saved.to_dot(max_nodes=5)


def test_open(saved, tmp_path, monkeypatch):
    opened = []
    monkeypatch.setattr("webbrowser.open", opened.append)
    assert main(["view", "run.json", "--open"]) == 0
    assert opened == [(tmp_path / "run.html").resolve().as_uri()]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("missing.json", "cannot read missing.json"),
        (".", "cannot read"),
        ("run.json -o run.json", "saved run"),
        ("run.json -o run.json/page.html", "cannot write"),
        ("run.json --max-nodes 5", "mermaid and dot"),
    ],
)
def test_bad_usage_names_the_cause_and_harms_nothing(saved, capsys, arguments, cause):
    assert main(["view", *arguments.split()]) == 2
    assert cause in capsys.readouterr().err
    assert Result.load("run.json").answer == saved.answer
