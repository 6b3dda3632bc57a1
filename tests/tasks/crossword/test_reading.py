import json
from contextlib import suppress

import puz
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.tasks.crossword.puzzles import ACROSS, CLUES, DOWN, PUZZLE, SOLUTION, SOLVED, solver
from tot import InputError
from tot.cli import main
from tot_tasks import Crossword
from tot_tasks.crossword import CrosswordDomain
from tot_tasks.crossword.examples import EXAMPLES

PRINTED, COUNTED = (1, 6, 7, 8, 9), (1, 2, 3, 4, 5)
LATTICE = EXAMPLES[2]


def listed(form, clues, numbers=COUNTED):
    return "".join(form.format(*pair) for pair in zip(numbers, clues, strict=False))


def headed(numbers=PRINTED, form="{}. {}\n", across=ACROSS, down=DOWN):
    return f"Across\n{listed(form, across, numbers)}\nDown\n{listed(form, down)}"


LABELLED = listed("h{}. {}\n", ACROSS) + listed("v{}. {}\n", DOWN)
DOWN_FIRST = "\n".join(reversed(headed().split("\n\n"))) + "\n"
TEXTS = [
    LABELLED,
    listed("V{}: {}\r\n", DOWN) + listed("H{}: {}\r\n", ACROSS),
    LABELLED.replace("\n", " "),
    LABELLED.replace("\n", ": _____\n"),
    headed(),
    headed(COUNTED),
    DOWN_FIRST,
    "Down\n" + "\n".join(DOWN) + "\nAcross\n" + "\n".join(ACROSS),
    listed("{}D. {}\n", DOWN) + listed("{}A. {}\n", ACROSS, PRINTED),
    headed().replace("\n4. ", "\nDown\n4. "),
    headed(form="{}\t{} (5)\n"),
    headed(form="{1}\n"),
    "Monday's mini\n\n" + headed().replace("Across", "## ACROSS:").replace("Down", "**down**"),
    headed().replace("that pumps", "that\n   pumps"),
    "_____\n" * 5 + headed(),
    listed("{}A. {}\n", ACROSS, PRINTED) + listed("{}-down: {}\n", DOWN),
    "\n".join(CLUES),
    listed("{}. {}\n", CLUES, range(1, 11)),
    json.dumps(CLUES),
]


def read(tmp_path, name, content, encoding="utf-8"):
    path = tmp_path / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode(encoding))
    return list(CrosswordDomain().read(path))


@pytest.mark.parametrize("text", TEXTS)
def test_every_way_to_write_the_clues_is_the_same_puzzle(text, tmp_path):
    assert Crossword(text).puzzle == PUZZLE
    for encoding in ("utf-8-sig", "utf-16"):
        [problem] = read(tmp_path, "mini.txt", text, encoding)
        assert (problem.input, problem.expected) == (PUZZLE.to_json(), None)


@pytest.mark.parametrize(
    "value",
    [
        CLUES,
        LABELLED.splitlines(),
        {"Across": dict(zip(PRINTED, ACROSS, strict=True)), "Down": DOWN},
        dict(line.split(". ") for line in LABELLED.splitlines()),
        {"clues": headed()},
    ],
)
def test_python_values(value):
    assert Crossword(value).puzzle == PUZZLE


def test_a_bare_clue_may_look_like_a_label():
    clues = ["3 wise men", "V8 ingredient", *CLUES[2:]]
    assert Crossword(clues).puzzle.across[:2] == Crossword("\n".join(clues)).puzzle.across[:2]
    assert Crossword(clues).puzzle.across[:2] == ("3 wise men", "V8 ingredient")


def test_black_cells_in_the_text_or_beside_it():
    text = headed((1, 4, 5), across=LATTICE["across"], down=LATTICE["down"])
    wanted = Crossword(LATTICE).puzzle
    assert Crossword(". . . . .\n. ■ . ■ .\n" * 2 + ". . . . .\n" + text).puzzle == wanted
    assert Crossword(text, grid="/".join(LATTICE["grid"])).puzzle == wanted
    assert len(Crossword(list("abcde"), grid=["___", "___"]).puzzle.down) == 3


@pytest.mark.parametrize(
    ("clues", "cause"),
    [
        (LABELLED.replace(f"h3. {ACROSS[2]}\n", ""), r"missing clue: h3 \(7-Across\)$"),
        (headed(down=DOWN[:4]), r"missing clue: v5 \(5-Down\)$"),
        (headed(across=ACROSS[:4], down=DOWN[:4]), "9-Across.*5-Down"),
        (CLUES[:9], "v5"),
        (LABELLED + "v2. Again", "line 11: a second clue for v2"),
        (LABELLED + SOLVED, "line 11: 'HEART' is not"),
        (headed((1, 4, 6, 7, 8)), "black cells"),
        (headed(form="{}. {} (4)\n"), "has 5 cells, not 4"),
        ({"across": ACROSS, "down": DOWN, "grid": ["___", "__"]}, "rows of 2 and of 3"),
        ([CLUES, list("ABC")], "solution's 3 cells"),
        ([*CLUES[:9], 7], "must be text"),
        ("A clue\n" * 10_000, "too many clues"),
        ("Across\n" + listed("{}. {}\n", ACROSS), "missing clue: v1"),
        ("Down\n" + "\n".join(DOWN), "missing clue: h1"),
        ("_ _|_ _ _\n" * 5 + headed(), "barred grids are not supported"),
        ("<crossword>\n<clue>Pet</clue>\n<clue>Hat</clue>\n</crossword>", "line 1: .* format"),
        (listed("A{}. {} ~ WORD\n", DOWN[:4]), "line 1: .* format"),
        ("", "no clues"),
        (None, "a crossword is"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_input_names_its_cause(clues, cause):
    with pytest.raises(InputError, match=cause):
        Crossword(clues)


def as_puz(locked=False):
    file = puz.Puzzle()
    file.width = file.height = 5
    file.solution = "".join(LATTICE["solution"]).replace("#", ".")
    file.fill = "".join(LATTICE["grid"]).replace("#", ".").replace("_", "-")
    file.clues = [LATTICE["across"][0], *LATTICE["down"], *LATTICE["across"][1:]]
    if locked:
        file.lock_solution(1234)
    return file.tobytes()


IPUZ = json.dumps(
    {
        "kind": ["http://ipuz.org/crossword#1"],
        "dimensions": {"width": 5, "height": 5},
        "puzzle": [
            [{"cell": 1, "style": {"shapebg": "circle"}}, 0, 2, 0, 3],
            [0, "#", 0, None, 0],
            ["4", 0, 0, 0, 0],
            [0, "#", 0, "#", 0],
            [5, 0, 0, 0, 0],
        ],
        "solution": [list(row) for row in LATTICE["solution"]],
        "clues": {
            "Across": [[n, f"<i>{c}</i>"] for n, c in zip("145", LATTICE["across"], strict=True)],
            "Down:Down": [{"number": n, "clue": c} for n, c in enumerate(LATTICE["down"], 1)],
        },
    }
)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.PUZ", as_puz()),
        ("a.ipuz", IPUZ),
        ("b.ipuz", f"ipuz({IPUZ})"),
        ("c.json", IPUZ),
        ("d.json", json.dumps([LATTICE])),
        ("e.txt", json.dumps(LATTICE)),
    ],
    ids=lambda value: value if len(value) < 9 else "",
)
def test_an_answer_key_goes_to_expected_only(name, content, tmp_path):
    [problem] = read(tmp_path, name, content)
    assert problem.input == {part: LATTICE[part] for part in ("grid", "across", "down")}
    assert problem.expected == LATTICE["solution"]


def test_locked_and_damaged_puz_files(tmp_path):
    assert read(tmp_path, "a.puz", as_puz(locked=True))[0].expected is None
    for length in range(0, len(as_puz()) - 1, 13):
        [error] = read(tmp_path, "a.puz", as_puz()[:length])
        assert isinstance(error, InputError)


def test_the_papers_json(tmp_path):
    game = [CLUES, list("".join(SOLUTION))]
    for value, count in ((game, 1), ([game], 1), ([game, game], 2)):
        problems = read(tmp_path, "a.json", json.dumps(value, indent=2))
        assert [(p.input, p.expected) for p in problems] == [(PUZZLE.to_json(), SOLUTION)] * count


def test_a_table_leaves_its_other_columns_out(tmp_path):
    rows = listed("{1};X;across;{0}\n", ACROSS, PRINTED) + listed("{1};X;Down;{0}\n", DOWN)
    [problem] = read(tmp_path, "a.csv", f"Mini;;;\nClue;Answer;Direction;Number\n{rows}")
    assert problem.input == PUZZLE.to_json()


@pytest.mark.parametrize(
    ("header", "across", "down"),
    [
        ("direction;number;clue", "Across.;{}.0;{}", "Ｄown;{}E+00;{}"),
        ("direction;number;clue", "A;{};{}", "D;{}.;{}"),
        ("direction;clue", "across;{1}", "down;{1}"),
        ("direction;slot;clue", "across;h{};{}", "down;{}-Down;{}"),
        ("slot;clue", "h{};{}", "v{};{}"),
    ],
)
def test_tables_of_clues_with_down_first(header, across, down, tmp_path):
    text = f"{header}\n" + listed(f"{down}\n", DOWN) + listed(f"{across}\n", ACROSS)
    assert read(tmp_path, "a.csv", text)[0].input == PUZZLE.to_json()


@pytest.mark.parametrize(
    ("row", "cause"),
    [("up;1;Pet", "across or down, not 'up'"), ("down;n/a;Pet", "'n/a' is not a clue's number")],
)
def test_a_bad_cell_is_named(row, cause, tmp_path):
    with pytest.raises(InputError, match=f"line 2: .*{cause}"):
        read(tmp_path, "a.csv", f"direction;number;clue\n{row}")


def test_a_bad_puzzle_does_not_lose_the_others(tmp_path):
    text = f"One\n{headed()}\nTwo\n{headed()}1. Again\n\nThree\n{LABELLED}"
    first, bad, third = read(tmp_path, "a.txt", text)
    assert first.input == third.input == PUZZLE.to_json()
    assert "puzzle 2: line 30: a second clue" in str(bad)
    bad, good = read(tmp_path, "a.jsonl", f"{json.dumps(CLUES[:9])}\n{json.dumps(CLUES)}")
    assert "line 1" in str(bad) and good.input == PUZZLE.to_json()


def test_puzzles_in_one_file_may_each_have_their_own_order(tmp_path):
    text = "\n".join([DOWN_FIRST, DOWN_FIRST, headed(), DOWN_FIRST, TEXTS[1], TEXTS[1], LABELLED])
    assert [each.input for each in read(tmp_path, "a.txt", text)] == [PUZZLE.to_json()] * 7


def test_all_public_games_are_read(data):
    path = data / "tree-of-thought-llm/src/tot/data/crosswords/mini0505.json"
    problems = list(CrosswordDomain().read(path))
    assert [len(problem.expected) for problem in problems] == [5] * 156


KEYS = st.sampled_from(
    ["across", "down", "grid", "clues", "solution", "puzzle", "dimensions", "h1"]
)
PIECES = st.sampled_from(["\n", " ", "Across", "Down", "h1.", "v2", "1.", "__", "#", "a", "(2)"])
VALUES = st.recursive(
    st.none() | st.integers(0, 3) | st.lists(PIECES).map("".join),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(KEYS, inner),
    max_leaves=12,
)


@given(VALUES)
def test_anything_is_a_puzzle_that_reads_back_or_an_input_error(value):
    with suppress(InputError):
        puzzle = Crossword(value).puzzle
        assert len(puzzle.clues) == len(puzzle.across) + len(puzzle.down)


@pytest.mark.parametrize("strategy", ["bfs", "dfs", "beam"])
def test_the_command_prints_the_grid(strategy, server, capsys):
    server.reply = solver(EXAMPLES[2])
    flags = ["--base-url", server.url, "--model", "scripted", "--strategy", strategy, "-b", "1"]
    assert main(["solve", "crossword", json.dumps(LATTICE), "--json", *flags]) == 0
    assert json.loads(capsys.readouterr().out)["answer"].split() == LATTICE["solution"]


def test_nine_clues_are_status_2(capsys):
    assert main(["solve", "crossword", headed(down=DOWN[:4])]) == 2
    assert "5-Down" in capsys.readouterr().err
