import pytest

from tot import Budget, FunctionModel, optimize_task, solve
from tot.optimize.edits import apply_edits
from tot.optimize.frame import Frame
from tot.optimize.texts import read_text

PROGRAM = """\
def total(items):
    result = 0

    for item in items:
        result += item.price * item.count
    return result
"""
LOOP = "    for item in items:\n        result += item.price * item.count"
SUM = "    result += sum(item.cost for item in items)"


def edit(old, new):
    return f"<<<<<<< SEARCH\n{old}\n=======\n{new}\n>>>>>>> REPLACE\n"


@pytest.mark.parametrize(
    "reply",
    [
        edit(LOOP, SUM),
        f"I use sum.\n```python\nshop.py\n{edit(LOOP, SUM)}```\nThat is all.",
        edit(LOOP.replace("\n    ", "\n").strip(), SUM.strip()),
        edit(LOOP.replace(" * ", "*") + "  ", SUM),
        edit(LOOP.replace("item.count", "item.cont"), SUM),
        edit(f"    result = 0\n{LOOP}", f"    result = 0\n\n{SUM}"),
        edit(LOOP, SUM).replace("<<<<<<< SEARCH", "<<<< search").replace("=======", "===="),
        edit(LOOP, "    pass") + edit("pass", SUM.strip()),
    ],
)
def test_edits_are_applied_as_models_write_them(reply):
    assert apply_edits(PROGRAM, reply) == PROGRAM.replace(LOOP, SUM)


@pytest.mark.parametrize(
    "reply",
    [
        edit("result", "sum"),
        edit("import os", "import re"),
        edit("", "import re"),
        edit(LOOP, SUM) + edit("import os", ""),
        edit(LOOP, SUM).partition(">>>")[0],
    ],
)
def test_an_edit_with_no_one_place_changes_nothing(reply):
    assert apply_edits(PROGRAM, reply) is None


@pytest.mark.parametrize("can_edit", [True, False])
async def test_a_long_text_is_edited_unless_the_model_cannot(can_edit):
    start = "".join(f"line_{number} = 0\n" for number in range(200))

    def write(request):
        if "SEARCH" not in request.prompt:
            return f"```\n{start}more = {request.index + 1}\n```"
        return edit(f"line_{request.index} = 0" if can_edit else "absent", "line = 1")

    task = optimize_task("More.", lambda text: text.count("= 1") + text.count("more"), start)
    result = await solve(task, model=FunctionModel(write), budget=Budget(calls=16))
    assert result.value > 1
    assert sum("SEARCH" in call.request.prompt for call in result.calls) == (16 if can_edit else 4)
    assert result.unparsed == (0 if can_edit else 4)


MARKED = "import os\ndef f():\n    # EDIT-START\n    x = 1\n    # EDIT-END\n    return x\n"


@pytest.mark.parametrize(
    "reply",
    [
        "x = 2",
        "    x = 2\n",
        "    # EDIT-START\n    x = 2\n    # EDIT-END",
        "import os\ndef f():\n    x = 2\n    return x",
        MARKED.replace("1", "2").replace("import os", "import evil").replace("return x", "exit()"),
    ],
)
@pytest.mark.parametrize("mark", ["EDIT", "EVOLVE-BLOCK"])
def test_only_marked_lines_change(reply, mark):
    start = MARKED.replace("EDIT", mark)
    assert Frame(start).fit(reply.replace("EDIT", mark)) == start.replace("1", "2")


def test_a_reply_must_say_which_of_several_marked_places_it_fills():
    frame = Frame(MARKED * 2)
    assert frame.fit("x = 2") is None
    assert frame.fit(MARKED + MARKED.replace("1", "2")) == MARKED + MARKED.replace("1", "2")


def test_candidates_keep_the_line_endings_of_the_start_so_that_a_copy_is_one():
    frame = Frame("\r\na\r\nb\r\n\r\n")
    assert frame.fit("a\nb") == "\r\na\r\nb\r\n\r\n"
    assert frame.fit("a\nc") == "a\r\nc\r\n"


def test_backticks_around_a_whole_one_line_reply_are_a_fence():
    for reply in "`\\d+`", "Here is the pattern:\n`\\d+`\n":
        assert read_text(reply, like="") == "\\d+"
    assert read_text("`a` or `b`", like="") == "`a` or `b`"
    assert read_text("`date`", like="`pwd`") == "`date`"


def test_a_text_with_fences_of_its_own_is_read_whole():
    page = "# Use\n\n```sh\nrun\n```\n\nDone."
    for reply in page, f"````markdown\n{page}\n````", f"Here is the page:\n```\n{page}\n```\nBye":
        assert read_text(reply, like=page) == page
