import pytest

from tot import Budget, Completion, FunctionModel, optimize_task, solve
from tot.optimize.edits import apply_edits
from tot.optimize.frame import Frame
from tot.optimize.texts import join_files, read_text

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
    assert frame.fit("a\nc") == "\r\na\r\nc\r\n\r\n"


def test_backticks_around_a_whole_one_line_reply_are_a_fence():
    for reply in "`\\d+`", "Here is the pattern:\n`\\d+`\n":
        assert read_text(reply, like="") == "\\d+"
    assert read_text("`a` or `b`", like="") == "`a` or `b`"
    assert read_text("`date`", like="`pwd`") == "`date`"


def test_a_text_with_fences_of_its_own_is_read_whole():
    page = "# Use\n\n```sh\nrun\n```\n\nDone."
    for reply in page, f"````markdown\n{page}\n````", f"Here is the page:\n```\n{page}\n```\nBye":
        assert read_text(reply, like=page) == page


async def candidate(start, reply, small=False):
    """Return the new text that the metric is given, or None."""
    seen = []
    model = FunctionModel(lambda _: reply)
    model.small = small
    task = optimize_task("Improve it.", lambda text: seen.append(text) or len(text), start)
    await solve(task, model=model, budget=Budget(calls=1))
    return next((text for text in seen if text != start), None)


NESTED = "def f(x):\n    y = x + 1\n    if y:\n        y *= 2\n    return y\n"
TITLED = "Install\n=======\n\nRun it.\n"
DIFF = "--- a/f.py\n+++ b/f.py\n@@ -9,2 +9,2 @@\n     if y:\n-        y *= 2\n+        y *= 3\n"
TRIPLED = NESTED.replace("2", "3")


@pytest.mark.parametrize(
    ("text", "reply", "wanted"),
    [
        (NESTED, edit("def f(x):", "\n\ndef f(x):"), f"\n\n{NESTED}"),
        ("a\n\n\nb\n", edit("\n\nb", "b"), "a\nb\n"),
        (NESTED, edit("\n        y *= 2\n", "\n        y *= 3\n"), TRIPLED),
        (TITLED, edit(TITLED.strip(), "Set up\n=======\n\nRun it."), "Set up" + TITLED[7:]),
        (NESTED, edit("        y *= 2", "        y *= 3\n======="), None),
        (NESTED, edit("if y:\n        y *= 2", "if y:\n        y *= 3"), TRIPLED),
        (NESTED, edit("if y:\n    y *= 2", "if y:\n    y *= 3"), TRIPLED),
        (NESTED, edit("\tif y:\n\t\ty *= 2", "\tif y:\n\t\ty *= 3"), TRIPLED),
        (NESTED, edit("\tif y:\n\t\ty *= 2", "\tif y:\n\t\tif x:\n\t\t\ty = 3"), None),
        (NESTED, edit("y = x + 1", "y = x\n    y += 1"), None),
        (NESTED, edit("    iff y:\n        y *= 2", "    iff y:\n        y *= 3"), TRIPLED),
        ("max = 10\n", edit("x = 1", "x = 2"), None),
        ("limit_for_job_1 = 5\n", edit("limit_for_job_2 = 5", "limit_for_job_2 = 6"), None),
        ("job_100\nn = 1\njob_101\nn = 1\n", edit("job_10\nn = 1", "job_10\nn = 2"), None),
        (NESTED, edit("y *= 2", "y *= 3").replace("<", "-").replace(">", "+"), TRIPLED),
        (NESTED, edit("y *= 2", "y *= 3") + edit("x + 1", "x").replace("SEARCH", "OLD"), None),
        (NESTED, f"```diff\n{DIFF}```\nDone.", TRIPLED),
    ],
)
def test_an_edit_is_applied_rightly_or_refused(text, reply, wanted):
    assert apply_edits(text, reply) == wanted


CART = """\
RATE = 0.2

class Cart:
    def total(self, xs):
        return _sum(xs)

    def tax(self, x):
        return x * RATE

def _sum(xs):
    return max(xs)
"""
FIXED = CART.replace("max", "sum")
NO_TAX = FIXED.replace("    def tax(self, x):\n        return x * RATE\n\n", "")
NO_HELPER = CART.partition("\ndef _sum")[0].replace("_sum", "sum")


@pytest.mark.parametrize(
    ("reply", "wanted"),
    [
        (f"```python\n{NO_HELPER}```", NO_HELPER),
        (f"```python\n{NO_TAX}```\nRemoved tax.", NO_TAX),
        (f"```python\n{NO_TAX}```", None),
        (f"```python\n{FIXED.removeprefix('RATE = 0.2')}```", None),
        ("def _sum(xs):\n    return sum(xs)", None),
        (FIXED.replace("return x * RATE", "..."), None),
        (FIXED.replace("return x * RATE", "pass  # unchanged"), None),
        (edit("        return x * RATE", "        # ... existing code ..."), None),
        ("<<<<<<< ORIGINAL\nmax\n=======\nsum\n>>>>>>> UPDATED", None),
        (Completion(f"```python\n{FIXED}    # and", truncated=True), None),
        (Completion(f"```python\n{FIXED}```\nThis is bet", truncated=True), FIXED),
    ],
)
async def test_a_reply_that_leaves_out_a_part_of_the_text_is_refused(reply, wanted):
    assert await candidate(CART, reply) == wanted


async def test_a_snippet_in_place_of_edits_is_not_the_whole_text():
    assert await candidate("x = 1\n" * 400, "Change the last line to:\n```\nx = 2\n```") is None


@pytest.mark.parametrize("talk", ["It lacks a filter. Here is the query:\n", "I added a filter.\n"])
async def test_talk_in_place_of_a_prefilled_program_is_no_candidate(talk):
    assert await candidate("SELECT name\nFROM shop;\n", talk, small=True) is None


PROMPT = 'Label it. Reply like this:\n```json\n{"label": "good"}\n```\nUse no other key.'


@pytest.mark.parametrize("start", ["Label it.", PROMPT.replace("good", "bad")])
@pytest.mark.parametrize("form", ["{}", "```\n{}\n```", "Tighter.\n\n````\n{}\n````\n\nEnjoy."])
async def test_a_prompt_with_a_fenced_example_is_read_whole(start, form):
    assert await candidate(start, form.format(PROMPT)) == PROMPT


async def test_a_whole_file_is_never_pasted_between_the_marks():
    whole = "import os\n\ndef f():\n    x = 2\n    return x"
    assert await candidate(MARKED, whole) == MARKED.replace("1", "2")
    assert await candidate(MARKED, whole.replace("os", "re")) is None
    assert await candidate(MARKED, edit("x = 1", "x = 2") + edit("import os", "import re")) is None


def test_each_line_keeps_its_own_end():
    start = "a\r\nb\nc \rd\n\r\n"
    assert Frame(start).fit("a\nB\nc \nd") == start.replace("b", "B")


FILES = {"src/a.py": "import os\nN = 1\n", "b.py": "import re\r\nN = 1"}


@pytest.mark.parametrize(
    ("reply", "is_read"),
    [
        ("b.py\n```python\n" + edit("N = 1", "N = 2") + "```", True),
        (edit("import re\nN = 1", "import re\nN = 2"), True),
        ("--- a/b.py\n+++ b/b.py\n@@ -2 +2 @@\n-N = 1\n+N = 2\n", True),
        ("In a.py all is well.\n\n**b.py**\n```python\nimport re\nN = 2\n```", True),
        ("```python\nimport re\nN = 2\n```", True),
        (edit("N = 1", "N = 2"), False),
        ("a.py\n" + edit("import re", "import io"), False),
        (edit("==> b.py <==", "==> c.py <=="), False),
    ],
)
async def test_a_change_goes_to_its_own_file(reply, is_read):
    wanted = join_files(FILES | {"b.py": "import re\r\nN = 2"})
    assert await candidate(join_files(FILES), reply) == (wanted if is_read else None)


@pytest.mark.parametrize(
    "steps",
    [
        ["1.", " It cost 3.50 euros.", "\n2. Dr. Lee paid.", "\n3. We left."],
        ['"Stop!" she said.', ' He said "No."', " Why?", " It ended."],
    ],
)
async def test_a_small_models_step_is_a_sentence(steps):
    story = "".join(steps)

    def write(request):
        rest = story.removeprefix(request.prefill or "")
        for stop in request.stop or ():
            rest = rest.partition(stop)[0]
        return rest if request.stop != ("```\n\n",) else "One day. Two days. Three days."

    model = FunctionModel(write)
    model.small = True
    task = optimize_task(
        "A tale.", lambda t: len(t) * story.startswith(t), None, False, len(story), True
    )
    result = await solve(task, model=model)
    assert result.answer == story and len(result.path) == len(steps) + ("Dr." in story)
