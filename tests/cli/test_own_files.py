"""Tasks from the user's file or package, and their settings as flags."""

import json
import sys
from pathlib import Path

import pytest

SOURCE = '''
from pathlib import Path
from typing import Literal
from pydantic import Field
from tot import Domain, Task, Thought

def echo(text):
    async def generator(state, ctx):
        if text == "bad":
            raise KeyError("mine")
        return [Thought(text, text)]
    return Task(root="", depth=1, generator=generator)

fixed = echo("fixed")
grid = fixed.replace(draw=lambda state: [["A", "#"], ["", "B"]])
number = 5

def build():
    return fixed

def wrong(text):
    return text

class Settings(Domain):
    """Shows its settings."""

    choices: tuple[str, ...] = ()
    sizes: list[int] | None = None
    picture: Path | None = Field(None, alias="image")
    start: tuple[Path, ...] = ()
    refine: bool = True
    """Whether to refine 100% of it."""
    rule: Literal["most_likely", 2] = 2
    weights: dict[str, float] = {}
    seed: int = 0
    examples_: int = 0

    def task(self, input):
        return echo(self.model_dump_json(exclude_defaults=True))

class Needy(Settings):
    table: Path

preset = Settings(seed=7)
'''


@pytest.fixture(autouse=True)
def source(tot, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("tasks.py").write_text(SOURCE)


@pytest.mark.parametrize(
    ("words", "answer"), [("fixed", "fixed"), ("build", "fixed"), ("echo a b", "a b")]
)
def test_what_a_file_may_name(tot, words, answer):
    assert tot(f"solve tasks.py:{words} --json").objects[0]["answer"] == answer
    assert "tasks" not in sys.modules or sys.modules["tasks"].__spec__.origin is None


def test_an_installed_function(tot, monkeypatch, tmp_path):
    Path("plugin_of_mine.py").write_text(SOURCE)
    (info := Path("mine-1.dist-info")).mkdir()
    (info / "METADATA").write_text("Name: mine\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[tot.tasks]\necho = plugin_of_mine:echo\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert tot("solve echo hello --json").objects[0]["answer"] == "hello"


def test_a_grid_is_printed(tot):
    assert "     A #\n     . B\n" in tot("solve tasks.py:grid").out


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("tasks.py", "as in tasks.py:name"),
        ("none.py:echo", "no file none.py"),
        ("tasks.py:ecko", "did you mean 'echo'"),
        ("tasks.py:number", "must be a Task, a Domain or"),
        ("tasks.py:wrong x", "must return a Task"),
        ("tasks.py:fixed x", "takes no input"),
        ("tasks.py:Needy x", "needs --table"),
        ("tasks.py:Settings x --rule best", "--rule best: Input should be 'most_likely' or 2"),
        ("tasks.py:Settings goal --start a.py b.py", "between 'goal' and 'b.py'"),
        ("tasks.py:Settings --start a.py b.py goal", "b.py looks like a second file"),
        ("tasks.py:Settings --start=a.txt broken.py", "broken.py looks like a second file"),
        ("tasks.py:Settings x --picture a.png --picture=b.png", "--picture takes one value"),
        ("broken.py:task", "broken.py, line 2: ZeroDivisionError"),
    ],
)
def test_what_it_may_not(tot, words, cause):
    Path("broken.py").write_text("\n1 / 0")
    status, _, err = tot(f"solve {words}")
    assert status == 2
    assert cause in err


def test_a_fault_in_the_task_loses_no_other_problem(tot):
    Path("lines.txt").write_text("one\nbad\nthree")
    outcome = tot("solve tasks.py:echo --file lines.txt --json")
    assert outcome.status == 3
    assert [each["answer"] for each in outcome.objects] == ["one", None, "three"]
    assert "problem 2: the task raised KeyError: 'mine'" in outcome.err
    assert 'tasks.py", line 10' in outcome.err


@pytest.mark.parametrize(
    ("flags", "settings"),
    [
        ("Settings --choice 1,5 --choice b x", {"choices": ["1,5", "b"]}),
        ("Settings x --choices 1,5 b", {"choices": ["1,5", "b"]}),
        ("Settings x --choices 1,5|b", {"choices": ["1,5", "b"]}),
        ('Settings x --choices [1,"b"] --sizes 1,2', {"choices": ["1", "b"], "sizes": [1, 2]}),
        ("Settings --picture a.png --no-refine x", {"picture": "a.png", "refine": False}),
        ("Settings --start a,b.py --start c.py x", {"start": ["a,b.py", "c.py"]}),
        ("Settings --start c.py -- b.py", {"start": ["c.py"]}),
        ("Settings x --examples 3", {"examples_": 3}),
        ("Settings x --rule most-likely", {"rule": "most_likely"}),
        ('Settings x --rule 2 --weights {"a":1}', {"weights": {"a": 1}}),
        ("Settings x --seed 1 --task-seed 2", {"seed": 2}),
    ],
)
def test_fields_are_flags(tot, flags, settings):
    assert json.loads(tot(f"solve --json tasks.py:{flags}").objects[0]["answer"]) == settings


def test_a_file_of_ours_is_kept_while_it_is_a_task_s_input(tot):
    assert tot("solve tasks.py:Settings x --save run.json").status == 0
    for flag in ("--start", "--picture"):
        assert "also uses" in tot(f"solve tasks.py:Settings x {flag} run.json --save run.json").err


def test_help_lists_the_fields_and_an_instance_sets_their_defaults(tot):
    text = " ".join(tot("solve tasks.py:preset -h").out.split())
    for part in ("Shows its settings.", "refine 100% of it", "{most_likely,2}", "(default: 7)"):
        assert part in text
