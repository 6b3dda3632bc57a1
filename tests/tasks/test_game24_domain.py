from fractions import Fraction
from itertools import islice

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.players import can_reach, perfect_game24
from tot import Budget, FunctionModel, InputError, Problem, Result, baseline, solve
from tot_tasks.game24 import Game24Domain
from tot_tasks.game24.domain import _can_reach

DOMAIN = Game24Domain()
HANDS = [[4, 9, 10, 13], [1, 1, 4, 6]]
PROBLEM = Problem(HANDS[0])


def read(path):
    return [each.input if isinstance(each, Problem) else str(each) for each in DOMAIN.read(path)]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("h.txt", "4 9 10 13\r\n\r\n1 1 4 6\r\n"),
        ("h.txt", "4,9,10,13\nA;A;4;6"),
        ("h.txt", "[4, 9, 10, 13]\n[1, 1, 4, 6]"),
        ("h.txt", "1) 4 9 10 13\n2) 1 1 4 6"),
        ("h.csv", "4,9,10,13\n,,,\n1,1,4,6"),
        ("h.csv", "4 9 10 13\n1 1 4 6"),
        ("h.csv", 'Hand\n4,9,10,13\n"1,1,4,6"'),
        ("h.csv", "Puzzles\n\nRank;Puzzles;Solved rate\n1;4 9 10 13;9,5%\n2;1 1 4 6;99%"),
        ("h.csv", "No,Card 1,Card 2,Card 3,Card 4\n1,4,9,10,K\n2,1,1,4,6"),
        ("h.csv", ",0,1,2,3\n0,4,9,10,13\n1,1,1,4,6"),
        ("h.csv", "Unnamed: 0;1;2;3;4\n7;4;9;10;13.0\n3;1;1;4;6"),
        ("h.csv", "i,a,b,c,d\n7,4,9,10,13\n8,1,1,4,6"),
        ("h.csv", ",4,9,,10,13\n,1,1,,4,6"),
        ("h.json", "[[4, 9, 10, 13], [1, 1, 4, 6]]"),
        ("h.json", '{"hands": ["4 9 10 13", "1 1 4 6"]}'),
        ("h.jsonl", '[4, 9, 10, "K"]\n{"nums": [1, 1, 4, 6], "target": 24}'),
    ],
)
def test_every_form_of_a_file(tmp_path, name, text, encoding):
    (path := tmp_path / name).write_bytes(text.encode(encoding))
    assert read(path) == HANDS


@pytest.mark.parametrize("text", ["[4, 9, 10, 13]", '{"hand": [4, 9, 10, 13]}', "4,9,10,13"])
def test_a_file_of_one_hand(tmp_path, text):
    (path := tmp_path / "hand").write_text(text)
    assert read(path) == HANDS[:1]


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("h.csv", "17,4 9 10 13", "mixes separators"),
        ("h.txt", "17\t4 9 10 13", "mixes separators"),
        ("h.txt", "1,000 2 3", "mixes separators"),
        ("h.csv", "no,w,x,y,z\n17,4,9,10,13", "no column or field is called 'hand'"),
        ("h.csv", "a,b,c,d\n4,,10,13", "empty"),
        ("h.csv", "a,b,c,d\n2,4,6", "empty"),
        ("h.csv", ",0,1,2,3\n0,2,4,6", "empty"),
        ("h.jsonl", '{"nums": [1, 2], "target": 3}', "its target is 3"),
    ],
)
def test_what_could_be_another_hand_is_refused(tmp_path, name, text, cause):
    (path := tmp_path / name).write_text(text)
    [error] = read(path)
    assert cause in error


def test_no_card_is_lost(tmp_path):
    (path := tmp_path / "h.csv").write_text("a,b,c,d,e\n4,9,10,13,2")
    assert read(path) == [[2, 4, 9, 10, 13]]
    path.write_text("4,9,10,13\n2,,4,6")
    assert read(path) == [HANDS[0], f"{path}, line 2: a card's cell is empty"]


def test_the_examples_are_the_hands_of_the_papers_file(data):
    problems = list(DOMAIN.read(data / "tree-of-thought-llm/src/tot/data/24/24.csv"))
    assert (problems[900].id, len(problems)) == ("901", 1362)
    examples = [each.input for each in DOMAIN.examples()]
    assert sorted(examples) == sorted(each.input for each in problems)
    assert examples[:5] == [each.input for each in islice(DOMAIN.examples(), 5)]


@given(st.lists(st.integers(-2, 6), min_size=1, max_size=3), st.integers(-2, 8))
def test_the_solver_agrees_with_trying_every_step(hand, target):
    numbers = tuple(map(Fraction, sorted(hand)))
    assert _can_reach(numbers, target) == can_reach(numbers, target)


async def test_grading():
    assert (await DOMAIN.grade(Problem([3, 3, 8, 8]), "8 / (3 - 8 / 3) = 24", None)).correct
    assert not (await DOMAIN.grade(Problem([2, 3, 4, 6]), "(6 + 3) * 4 / 2 = 24", None)).correct
    with pytest.raises(InputError):
        DOMAIN.parse("4 9 ten")


@pytest.mark.parametrize("step", [1, 2, 3])
async def test_the_step_at_which_a_search_failed(step, tmp_path):
    def player(request):
        label, _, numbers = request.prompt.splitlines()[-1].partition(": ")
        silent = label == "Numbers left" and len(numbers.split()) == 5 - step
        return "" if silent else perfect_game24(request.prompt)

    task = DOMAIN.task(PROBLEM.input)
    result = await solve(task, strategy="bfs", b=2, widen=False, model=FunctionModel(player))
    result.save(tmp_path / "run.json")
    assert DOMAIN.failed_step(PROBLEM, result) == step
    assert DOMAIN.failed_step(PROBLEM, Result.load(tmp_path / "run.json")) == step


async def test_no_step_is_blamed_without_evidence():
    model = FunctionModel(lambda request: perfect_game24(request.prompt))
    task = DOMAIN.task(PROBLEM.input)
    for result in (
        await solve(task, model=model),
        await solve(task, model=model, budget=Budget(calls=2)),
        await solve(baseline(task, "cot"), model=FunctionModel(lambda request: "Hm.")),
    ):
        assert DOMAIN.failed_step(PROBLEM, result) is None
