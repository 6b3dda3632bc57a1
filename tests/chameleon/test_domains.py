import json

import pytest

from benchmarks.replay import scienceqa, tabmwp
from chameleon_adapter.domain import read_choices
from chameleon_adapter.scienceqa import ScienceQADomain
from chameleon_adapter.tabmwp import TabMWPDomain
from tests.chameleon.support import FERRIES, PROGRAM, SOLUTION, script
from tot import InputError
from tot.cli import main

PICTURE_PLAN = f"image_captioner, {SOLUTION}"


@pytest.fixture
def tot(server, capsys):
    def run(*arguments):
        status = main(["solve", *map(str, arguments), "--model", "m", "--base-url", server.url])
        return status, *capsys.readouterr()

    return run


def test_a_table_question_shows_the_plan_and_each_output(tot, server, tmp_path):
    (tmp_path / "t.txt").write_text(FERRIES)
    server.reply = script(plan=f"[{PROGRAM}]", program="ans = 35 + 19", solution="Answer: 54")
    status, out, _ = tot("tabmwp", "How many on the Otter?", "--table", tmp_path / "t.txt")
    assert status == 0
    for shown in ("Plan: program_generator →", "ans = 35 + 19", "program_executor: Answer: 54"):
        assert shown in out


def test_a_picture_question_with_a_vision_model_of_its_own(tot, server, picture, tmp_path):
    server.reply = script(plan=PICTURE_PLAN, caption="Orange.", solution="Answer: B")
    arguments = ["scienceqa", "Colour?", "--image", picture, "--choices", "blue", "orange"]
    arguments += ["--vision-model", "eyes", "--cache-dir", tmp_path / "cache"]
    status, out, _ = tot(*arguments)
    assert (status, "image_captioner: Orange." in out) == (0, True)
    assert [body["model"] for body in server.requests] == ["m", "eyes", "m"]
    status, out, _ = tot(*arguments, "--offline", "--json")
    assert (status, json.loads(out)["answer"], len(server.requests)) == (0, "orange", 3)


def test_the_main_key_does_not_go_to_another_vision_server(tot, server, web, picture, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "main-key")
    server.reply = script(solution="Answer: orange")
    web.replies = [(200, {"choices": [{"message": {"content": "Orange."}}]})] * 2
    vision = ["--vision-model", "eyes", "--vision-url", web.url]
    status, *_ = tot("scienceqa", "Colour?", "--image", picture, "--plan", PICTURE_PLAN, *vision)
    assert status == 0 and web.requests
    assert "main-key" not in str(web.requests)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["tabmwp", "Sum?"], "--table"),
        (["tabmwp", "Sum?", "--table", "gone.csv"], "gone.csv"),
        (["tabmwp", "Sum?", "--table", "picture.png"], "picture.png"),
        (["tabmwp", "Sum?", "--table", "t.txt", "--plan", "oracle"], "oracle"),
        (["tabmwp", "--table", "t.txt"], "no question"),
        (["scienceqa", "What?", "--image", "gone.png"], "gone.png"),
        (["scienceqa", "What?", "--image", "t.txt"], "not a picture"),
        (["scienceqa", "What?", "--image", "half.png"], "broken"),
        (["scienceqa", "What?", "--choices", "only"], "2 to 26 choices"),
        (["scienceqa", "What?", "--search", "searxng"], "--search-url"),
    ],
)
def test_bad_input_is_a_clear_error_before_any_call(
    tot, server, picture, monkeypatch, arguments, cause
):
    monkeypatch.chdir(picture.parent)
    picture.with_name("t.txt").write_text(FERRIES)
    picture.with_name("half.png").write_bytes(picture.read_bytes()[:60])
    status, _, err = tot(*arguments)
    assert (status, server.requests) == (2, [])
    assert cause in err


@pytest.mark.parametrize(
    "value",
    ['["a b", "c"]', "a b | c", "a b; c", "a b, c", "(A) a b (B) c", ["A) a b", "B) c"], ["a b|c"]],
)
def test_choices_as_people_write_them(value):
    assert read_choices(value) == ["a b", "c"]


def test_choices_may_stand_in_the_question():
    parse = ScienceQADomain().parse
    assert parse("Which barks? (A) cat (B) dog").input == (
        ScienceQADomain(choices=("cat", "dog")).parse("Which barks?").input
    )
    assert parse("Look at sample A. Then at sample B. Why?").input["choices"] == []


async def test_a_file_of_science_problems_finds_its_pictures_and_hides_its_keys(tmp_path, picture):
    entry = {"question": "Q?", "choices": ["1", "0"], "answer": 0, "solution": "SECRET"}
    problems = {name: {**entry, "image": "image.png"} for name in ("5", "6")}
    (tmp_path / "problems.json").write_text(json.dumps(problems))
    (folder := tmp_path / "images" / "test" / "5").mkdir(parents=True)
    picture.rename(folder / "image.png")
    domain = ScienceQADomain()
    found, lost = domain.read(tmp_path / "problems.json")
    assert found.input["image"] == str(folder / "image.png")
    assert "SECRET" not in json.dumps(found.input)
    assert (await domain.grade(found, "1", None)).correct
    assert isinstance(lost, InputError)
    assert "problem 6" in str(lost)


@pytest.mark.parametrize(
    ("key", "answer", "correct"),
    [
        ("4,656", "4656", True),
        ("5/13", "0.3846", True),
        ("5/13", "0.38", False),
        ("3.30", "3.31", False),
        ("0.0001", "0.0004", False),
        ("Otter", "otter", True),
    ],
)
async def test_grading_a_table_question(key, answer, correct):
    domain = TabMWPDomain()
    problem = domain.parse_record({"question": "What?", "table": FERRIES, "answer": key})
    assert (await domain.grade(problem, answer, None)).correct == correct


@pytest.mark.parametrize("domain", [TabMWPDomain(), ScienceQADomain()])
async def test_the_examples_can_be_posed_and_graded(domain):
    for problem in domain.examples():
        assert problem.input["question"] in domain.task(problem.input).direct.question
        assert (await domain.grade(problem, problem.expected, None)).correct


async def test_the_tabmwp_replay_works_on_any_folder_with_its_three_files(tmp_path):
    recorded = {"a": ("ans = 54", 54, "The answer is 1."), "b": ("ans =", None, "Answer: 54")}
    problem = {"question": "How many?", "table": FERRIES, "answer": "54"}
    rows = [{"id": k, "generated": v[0], "executed": v[1]} for k, v in recorded.items()]
    solutions = {name: {"output": each[2]} for name, each in recorded.items()}
    (tmp_path / "problems_test1k.json").write_text(json.dumps(dict.fromkeys(recorded, problem)))
    (tmp_path / "codex_programs.jsonl").write_text("\n".join(map(json.dumps, rows)))
    (tmp_path / "gpt3_solutions.json").write_text(json.dumps(solutions))
    figures = await tabmwp.replay(tmp_path)
    assert [figures[method]["solved"] for method in tabmwp.METHODS] == [1, 1, 2]


@pytest.mark.slow
async def test_the_tabmwp_replay(data):
    figures = await tabmwp.replay(data)
    for method, least in {"program": 720, "solution": 615, "default": 798}.items():
        assert (figures[method]["solved"] >= least, figures[method]["problems"]) == (True, 1000)
    for sandbox in ("default sandbox", "monty alone"):
        assert figures[sandbox]["same_result"] >= 0.99 * figures[sandbox]["programs"] > 940


async def test_the_scienceqa_replay(data):
    figures = (await scienceqa.replay(data))["default"]
    assert (figures["same_choice"], figures["empty"], figures["empty_answered"]) == (88, 12, 0)
