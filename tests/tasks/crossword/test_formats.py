import json

import pytest

from tests.tasks.crossword.puzzles import model_of
from tot import InputError, solve
from tot_tasks import Crossword
from tot_tasks.crossword import CrosswordDomain

SOLUTION = ["TOP", "A#A", "GUN"]
PLAIN = {"grid": ["___", "_#_", "___"], "across": ["Summit", "Firearm"], "down": ["Label", "Wok"]}


def ipuz(across=((1, "Summit"), (3, "Firearm")), corner=1, down=((1, "Label"), (2, "Wok")), **more):
    fields = {
        "dimensions": {"width": 3, "height": 3},
        "puzzle": [[corner, 0, 2], [0, "#", 0], [3, 0, 0]],
        "solution": [list(row) for row in SOLUTION],
        "clues": {"Across": across, "Down": down},
    }
    return CrosswordDomain().parse(json.dumps(fields | more))


@pytest.mark.parametrize(
    ("written", "read"),
    [
        ("one<br/>two<BR>three<br />four", "one two three four"),
        ('<p>one</p><p><span class="x">t</span>wo &amp; &lt;i&gt;</p>', "one two & <i>"),
        ("a <b or c> d", "a <b or c> d"),
    ],
)
def test_html_in_a_clue(written, read):
    assert ipuz([[1, written], [3, "Firearm"]]).input["across"][0] == read


LINKED = {"number": 1, "clue": "Ace (3,3)", "continued": [{"direction": "Across", "number": "3"}]}


@pytest.mark.parametrize(
    "across", [[LINKED], [LINKED, {"number": 3}], [{"numbers": [1, 3], "clue": "Ace (3,3)"}]]
)
def test_each_part_of_a_linked_answer_gets_the_clue(across):
    problem = ipuz(across)
    assert problem.input["across"] == [
        "Ace (3,3) [part 1 of 1-Across + 3-Across]",
        "Ace (3,3) [part 2 of 1-Across + 3-Across]",
    ]
    assert Crossword(problem.input).puzzle.to_json() == problem.input


def test_a_link_may_turn_a_corner_and_a_part_keeps_its_own_clue():
    turning = LINKED | {"continued": [{"direction": "Down", "number": 2}]}
    down = ipuz([turning, [3, "Firearm"]], down=[[1, "Label"]]).input["down"]
    assert down == ["Label", "Ace (3,3) [part 2 of 1-Across + 2-Down]"]
    assert ipuz([LINKED, [3, "See 1"]]).input["across"][1] == "See 1"


async def test_a_given_letter_is_on_the_board_and_never_changes():
    problem = ipuz(corner={"cell": 1, "value": "t"})
    assert problem.input == PLAIN | {"given": ["T__", "_#_", "___"]}
    assert problem.expected == SOLUTION
    offers = "h1. cap (certain)\nh1. top (low)\nh2. gun (high)\nv1. tag (high)\nv2. pan (high)"
    model = model_of(lambda prompt: "sure" if "Clue:" in prompt else offers)
    result = await solve(Crossword(problem.input), model=model)
    assert result.answer.split() == SOLUTION
    assert {node.state.grid[0][0] for node in result.nodes} == {"T"}


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"corner": {"cell": 1, "value": "X"}}, "column 1 is given as X, but the solution has T"),
        ({"corner": {"cell": 1, "style": {"barred": "R"}}}, "column 1 has a bar: barred grids"),
        ({"corner": {"cell": 1, "style": "b"}, "styles": {"b": {"barred": "TB"}}}, "barred grids"),
        ({"across": [LINKED | {"continued": [{"number": 9}]}]}, "no 9-Across"),
        ({"across": [{"numbers": [1] * 1000, "clue": "Ace"}]}, "more than 1,000,000 characters"),
        ({"across": [[1, "Summit"]]}, r"missing clue: h2 \(3-Across\)"),
    ],
)
def test_bad_ipuz_names_its_cause(fields, cause):
    with pytest.raises(InputError, match=cause):
        ipuz(**fields)


def test_a_bar_on_the_edge_is_decoration():
    assert ipuz(corner={"cell": 1, "style": {"barred": "TL"}}).input == PLAIN


TEXT = (
    "<ACROSS PUZZLE>\n<TITLE>\n\tSmall\n<AUTHOR>\n<SIZE>\n\t3x3\n<GRID>\n\tTOP\n\tA.A\n\tGUN\n"
    "<ACROSS>\n\tSummit\n\tFirearm\n<DOWN>\n\tLabel\n\tWok\n"
)
REBUS = "<REBUS>\n\tMARK;\n\t1:TEA:T\n<ACROSS>"


@pytest.mark.parametrize(
    "text",
    [
        TEXT,
        TEXT.replace("\n", "\r\n\r\n") + "<NOTEPAD>\nHave fun",
        TEXT.replace("PUZZLE", "PUZZLE V2").replace("TOP", "1oP").replace("<ACROSS>", REBUS),
    ],
)
def test_across_lite_text(text, tmp_path):
    assert Crossword(text).puzzle.to_json() == PLAIN
    (path := tmp_path / "two.txt").write_bytes(f"{text}\n{text}".encode())
    problems = CrosswordDomain().read(path)
    assert [(each.input, each.expected) for each in problems] == [(PLAIN, SOLUTION)] * 2


def test_a_grid_of_placeholders_is_no_answer_key():
    text = TEXT.replace("TOP", "XXX").replace("A.A", "X.X").replace("GUN", "XXX")
    assert CrosswordDomain().parse(text).expected is None


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (TEXT + "\tOne more", "<DOWN> has 3 clues for 2 words"),
        (TEXT.replace("3x3", "3x4"), "<SIZE> says '3x4', but <GRID> is 3x3"),
        (TEXT.replace("<GRID>", ""), "no <GRID>"),
        (TEXT * 2, "one crossword, not 2"),
    ],
    ids=["clues", "size", "grid", "two"],
)
def test_bad_across_lite_text_names_its_cause(text, cause):
    with pytest.raises(InputError, match=cause):
        Crossword(text)


def test_deep_nesting_is_a_clear_error():
    value = PLAIN
    for _ in range(2000):
        value = {"clues": value}
    with pytest.raises(InputError, match="nested too deeply"):
        Crossword(value)
