import io
import json
import re
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw, ImageFont

from chameleon_adapter import Chameleon, Query, Table, read_image, standard_modules
from chameleon_adapter.modules.lookups import read_selection
from tests.chameleon.support import PROGRAM, QUERY, SOLUTION, asked, scripted
from tot import Completion, InputError, Model, Reply, solve

BIG = Query("Sum?", table=Table.from_rows([[f"r{r}c{c}" for c in range(4)] for r in range(7)]))
LOOKUPS = [f"row_lookup, column_lookup, {SOLUTION}"]


async def test_lookups_cut_the_table_by_code():
    model = scripted(rows="Rows: 2, 4-5", columns="[3]", solution="Answer: 1")
    query = replace(BIG, table=Table.from_rows([[*row, "x", "y"] for row in BIG.table.rows]))
    result = await solve(Chameleon(query, plans=LOOKUPS), model=model)
    kept = "r0c0 | r0c2\nr2c0 | r2c2\nr4c0 | r4c2\nr5c0 | r5c2"
    assert f"Table:\n{kept}\nQuestion" in asked(result, "solution")[0]


async def test_an_unreadable_selection_keeps_the_whole_table():
    model = scripted(rows="r2c0 | 999", columns="9", solution="Answer: 1")
    result = await solve(Chameleon(BIG, plans=LOOKUPS), model=model)
    assert (result.state.query.table, result.unparsed) == (BIG.table, 2)


async def test_a_small_table_skips_the_lookups_calls():
    result = await solve(Chameleon(QUERY, plans=LOOKUPS), model=scripted(solution="Answer: 1"))
    assert (len(result.path), result.usage.calls) == (4, 1)


@given(st.sets(st.integers(1, 30), min_size=1), st.sampled_from([", ", " ", " and "]), st.text())
def test_a_selection_is_read_and_never_leaves_the_table(numbers, joint, noise):
    assert read_selection(f"Rows {joint.join(map(str, numbers))}.", 30) == sorted(numbers)
    assert set(read_selection(noise, 3) or ()) <= {1, 2, 3}


@pytest.mark.parametrize(
    "reply",
    [
        "ans = 1",
        "Here:\n```python\nans = 1\n```\nIt prints:\n```\n1\n```",
        "1. Code:\n   ```py\n   ans = 1\n   ```",
        "```\nans = 1",
    ],
)
async def test_a_program_is_found_in_a_reply(reply):
    result = await solve(Chameleon(QUERY, plans=[PROGRAM]), model=scripted(program=reply))
    assert result.state.get("program") == "ans = 1"


def as_regex(grammar, rule="root"):
    """Translate a GBNF grammar that has no recursion."""
    body = dict(line.split(" ::= ") for line in grammar.splitlines())[rule]

    def translate(token):
        if token[0] == '"':
            return re.escape(json.loads(token))
        return f"(?:{as_regex(grammar, token)})" if token.isalpha() else token

    return "".join(map(translate, re.findall(r'"(?:\\.|[^"])*"|\[.*?\]|[a-z]+|\S', body)))


@pytest.mark.parametrize(
    ("program", "allowed"),
    [
        ("x1 = 35\nans = x1 + 19", True),
        ("count = 0\nfor x in [1, 2]:\n    if x > 1:\n        count += 1\nans = count", True),
        ("ans = 0\nfor x in [1, 2]:\n    ans += x", True),
        ("if 2 > 1:\n    ans = 'yes'\nelse:\n    ans = 'no'", True),
        ("if 1 > 2:\n    ans = 1\nelif 2 > 1:\n    ans = 2\nelse:\n    ans = 3", True),
        ("import math\n\ndef root(x):\n    return math.sqrt(x)\n\nans = root(4)", True),
        ("total = 3", False),
        ("# First, we think.\nans = 1", False),
    ],
)
async def test_a_small_models_program_may_have_loops_and_branches(program, allowed):
    model = scripted(program="ans = 1")
    model.small = True
    [call] = (await solve(Chameleon(QUERY, plans=[PROGRAM]), model=model)).calls
    assert (
        bool(re.fullmatch(as_regex(call.request.grammar), f"```python\n{program}\n```")) == allowed
    )


@pytest.mark.parametrize(
    ("broken", "error"),
    [
        ("ans = (", "SyntaxError"),
        ("total = 3", "never sets `ans`"),
        ("ans = [][0]", "IndexError"),
        ("ans = 'maybe'", "not one of the choices"),
    ],
)
async def test_a_failed_program_goes_back_with_its_error(broken, error):
    model = scripted(program=lambda prompt: "ans = True" if error in prompt else broken)
    task = Chameleon(replace(QUERY, choices=("yes", "no")), plans=[PROGRAM])
    result = await solve(task, model=model)
    assert (result.answer, len(result.path)) == ("yes", 4)
    assert broken in asked(result, "program")[1]


@pytest.mark.parametrize("repairs", [0, 3])
async def test_repairs_are_bounded_over_the_verifier_and_the_executor_together(repairs):
    model = scripted(program=lambda prompt: "ans = 1 / 0" if "failed" in prompt else "ans = (")
    task = Chameleon(QUERY, modules=standard_modules(repairs=repairs), plans=[PROGRAM])
    result = await solve(task, model=model)
    assert (result.answer, result.usage.calls) == (None, 1 + repairs)


async def test_a_program_gets_all_of_a_table_too_long_for_its_prompt():
    table = Table.from_rows([["Day", "Sales"], *([day, "$1,000.50"] for day in range(2000))])
    model = scripted(program="ans = sum(row[1] for row in table[1:])")
    result = await solve(Chameleon(Query("Total?", table=table), plans=[PROGRAM]), model=model)
    assert result.answer == "2001000"
    assert "1961 more rows ...\n1998 | $1000.50\n1999 | $1000.50" in asked(result, "program")[0]


@pytest.mark.parametrize("plan", [PROGRAM, SOLUTION])
async def test_a_reply_that_was_cut_short_gives_no_answer(plan):
    class Cut(Model):
        async def complete(self, request):
            return Reply([Completion("ans = 35\nans += 1", truncated=True)])

    result = await solve(Chameleon(QUERY, plans=[plan]), model=Cut("cut", cache=False))
    assert result.answer is None
    assert any("token limit" in note for note in result.notes)


async def test_the_captioner_sends_the_picture_to_its_own_model_once(server, picture):
    server.reply = lambda prompt, choice: "An orange square."
    query = Query("Colour?", choices=("blue", "orange"), image=read_image(picture))
    modules = standard_modules(vision_model=server.model("eyes"))
    task = Chameleon(query, modules=modules, plans=[f"image_captioner, {SOLUTION}"])
    for _ in range(2):
        result = await solve(task, model=scripted(solution="Answer: B"))
    [body] = server.requests
    assert body["messages"][-1]["content"][0]["image_url"]["url"].startswith("data:image/png;")
    assert "Picture:\nAn orange square." in asked(result, "solution")[0]
    assert (result.answer, result.usage.calls) == ("orange", 2)


async def test_plans_that_see_less_of_a_picture_are_only_reserves(picture):
    modules = [each for each in standard_modules() if each.name != "text_detector"]
    task = Chameleon(Query("Colour?", image=read_image(picture)), modules=modules)
    for caption, steps in (("Orange.", 3), ("", 2)):
        result = await solve(task, model=scripted(plan="?", caption=caption, solution="Answer: x"))
        assert (len(result.path), len(asked(result, "solution"))) == (steps, 1)


def test_without_the_ocr_extra_the_run_says_how_to_get_it(monkeypatch, picture):
    monkeypatch.setattr("chameleon_adapter.modules.vision.find_spec", lambda name: None)
    query = Query("What?", image=read_image(picture))
    assert "[ocr]" in Chameleon(query).notes[0]
    with pytest.raises(InputError, match=r"\[ocr\]"):
        Chameleon(query, plans=[f"text_detector, {SOLUTION}"])


@pytest.mark.slow
@pytest.mark.parametrize(("words", "found"), [("Quartz 7319", "Quartz 7319"), ("", "(none)")])
async def test_the_text_detector_reads_a_picture_that_nobody_has_seen(tmp_path, words, found):
    drawn = Image.new("RGBA", (420, 120))
    ImageDraw.Draw(drawn).text((20, 30), words, "black", ImageFont.load_default(48))
    drawn.save(tmp_path / "new.png")
    query = Query("What?", image=read_image(tmp_path / "new.png"))
    task = Chameleon(query, plans=[f"text_detector, {SOLUTION}"])
    result = await solve(task, model=scripted(solution="Answer: x"))
    assert result.state.get("text_in_the_picture") == found


@pytest.mark.parametrize(
    ("name", "mode"),
    [("a.jpg", "CMYK"), ("a.webp", "RGB"), ("a.gif", "P"), ("a.png", "RGBA"), ("a.tif", "I;16")],
)
def test_any_picture_becomes_one_that_servers_take(tmp_path, name, mode):
    Image.new(mode, (3000, 30)).save(tmp_path / name)
    image = read_image(tmp_path / name)
    opened = Image.open(io.BytesIO(image.data))
    assert (opened.mode, opened.width) == ("RGB", 2048)
    assert image.media_type == opened.get_format_mimetype()


def test_a_photo_is_turned_upright(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new("RGB", (40, 20)).save(tmp_path / "photo.jpg", exif=exif)
    assert Image.open(io.BytesIO(read_image(tmp_path / "photo.jpg").data)).size == (20, 40)
