import pytest

from tot import InputError
from tot_tasks import Code
from tot_tasks.code.reading import read_program
from tot_tasks.code.spec import read_spec
from tot_tasks.code.writing import read_asserts

STUB = 'import math\n\ndef root(x):\n    """The whole square root."""\n'
FUNCTION = "def root(x):\n    return math.isqrt(x)"
WHOLE = f"import math\n\n{FUNCTION}"


@pytest.mark.parametrize(
    "reply",
    [
        FUNCTION,
        WHOLE,
        f"Sure:\n```python\n{FUNCTION}\n```\nUse it so:\n```python\nprint(root(4))\n```",
        f"Here's my try.\n\n{FUNCTION}\n\nIt's exact, as it uses integers.",
        f"First a plan.\nAnswer: ```python\n{FUNCTION}\n```",
        f"```python\n{FUNCTION}\n\nassert root(4) == 3\nr = root(9)\nprint(r)\n```",
        f"```python\n{FUNCTION}\nif __name__ == '__main__':\n    root(input())",
        f"```python\n{FUNCTION}\nn = int(input())\nm = n + 1\nprint(root(m))\n```",
        f"```python\n{FUNCTION}\nwhile True:\n    print(root(int(input())))\n```",
        f"Let me think.\n**Answer:** {FUNCTION}",
        f"def root(x): wrong\nAnswer:\n{FUNCTION}\nIt is exact.",
        f"So: ```python\n{FUNCTION}``` That is all.",
        "So:\n\n    def root(x):\n        return math.isqrt(x)\n\nThat is all.",
        f"{FUNCTION}\n\nAnswer: the function above",
        f"```python\nimport math\n```\nThen:\n```python\n{FUNCTION}\n```",
    ],
)
def test_the_program_is_read_out_of_fences_and_talk(reply):
    assert read_program(reply, read_spec(STUB)) == WHOLE


@pytest.mark.parametrize("form", ["{}", "```python\n{}\n```", "So.\nAnswer:\n{}"])
def test_a_label_inside_a_string_stays_there(form):
    code = 'def card(a):\n    return f"""Question\nAnswer: {a}"""\n\ndef other(): pass'
    assert read_program(form.format(code), read_spec("Write card(a).")) == code


@pytest.mark.parametrize(
    ("ending", "kept"),
    [
        ("assert f(2) == 5", ""),
        ("try:\n    f(None)\nexcept KeyError:\n    pass", ""),
        ("print(f(1))\nMEMO = {}\nf(2)", "\nMEMO = {}"),
        ("MEMO = {1: f(0)}\nf = cache(f)\nf.calls = 0\ndouble = f", None),
        ("input = sys.stdin.readline\nsys.setrecursionlimit(9999)", None),
        ("def test_f(): assert f(1)\ntest_f()", "\ndef test_f(): assert f(1)"),
        ("a, b = sys.argv[1:]\nn = int(sys.stdin.read())\nprint(f(n))", ""),
        ("import sys\nsys.exit(f(1))", "\nimport sys"),
    ],
)
def test_a_demo_is_dropped_and_set_up_is_kept(ending, kept):
    function, spec = "def f(n):\n    return MEMO", read_spec("Write it.", "assert f(double(1))")
    expected = function + (f"\n{ending}" if kept is None else kept)
    assert read_program(f"{function}\n{ending}", spec) == expected


@pytest.mark.parametrize("reply", ["return xs", "def f(xs: List[int]) -> Any:\n    return xs"])
def test_types_that_the_stub_does_not_import_are_imported(reply):
    program = read_program(reply, read_spec("def f(xs: List[int]) -> Any:"))
    assert program == "from typing import Any, List\n\ndef f(xs: List[int]) -> Any:\n    return xs"


def test_other_types_that_the_stub_does_not_import_are_never_looked_up():
    spec = read_spec("import math\ndef f(xs: typing.List[Tree]) -> Any:")
    exec(read_program("def f(xs: Tree) -> Any: return xs", spec), names := {})
    assert names["f"](1) == 1


def test_a_program_may_stand_inside_a_sentence():
    assert read_program("Use ```def f(): pass``` here.", read_spec("Write f().")) == "def f(): pass"


@pytest.mark.parametrize("ending", ["", "    pass\n", "    ...\n", "    raise NotImplementedError"])
@pytest.mark.parametrize("reply", ["    return math.isqrt(x)", "```\nreturn math.isqrt(x)\n```"])
def test_a_body_alone_goes_under_the_stub(ending, reply):
    assert read_program(reply, read_spec(STUB + ending)) == f"{STUB}    return math.isqrt(x)"


@pytest.mark.parametrize("spec", ["def f(x):", "def f(x): ...", "def f(x):\n    pass"])
def test_a_signature_is_a_stub(spec):
    assert read_program("return x", read_spec(spec)) == "def f(x):\n    return x"


@pytest.mark.parametrize("reply", ["Sorry", "I cannot help with that.", "42", "```python\n```"])
def test_talk_is_no_program(reply):
    assert read_program(reply, read_spec(STUB)) is None


def test_a_runaway_expression_is_read_like_any_other():
    reply = f"{WHOLE}\nx = 1" + " + 1" * 1500
    assert read_program(reply, read_spec(STUB)) == reply
    assert read_asserts("assert root(1)" + " + 1" * 1500, "root") == []


def test_a_script_keeps_its_output_and_a_broken_program_is_kept_for_repair():
    assert read_program("x = 2\nprint(x)", read_spec("Print two.")) == "x = 2\nprint(x)"
    assert read_program("def root(x:\n    pass", read_spec(STUB)) == "def root(x:\n    pass"


@pytest.mark.parametrize(
    ("example", "tests"),
    [
        (">>> f(1)\n2", ["assert f(1) == 2"]),
        (">>> f('a')\n[1,\n 2]", ["assert f('a') == [1, 2]"]),
        (">>> f(1)\n0\nNote that it is even.", ["assert f(1) == 0"]),
        (">>> f(1) == 2", ["assert f(1) == 2"]),
        (">>> xs = [2, 1]\n>>> f(xs)\n>>> xs\n[1, 2]", ["xs = [2, 1]\nf(xs)\nassert xs == [1, 2]"]),
        (">>> f(2)\nFraction(1, 2)", ["assert repr(f(2)) == 'Fraction(1, 2)'"]),
        ("f((1, 2), k=3) => 'x'", ["assert f((1, 2), k=3) == 'x'"]),
        ("* f(1) ➞ None\nf(2)  # returns 0.", ["assert f(1) == None", "assert f(2) == 0"]),
        ("For example, `f(1)` should return `True`.", ["assert f(1) == True"]),
        ("f(n) == 2\nf(1) = 3\nf(2) -> twice that\nIf f(1) == 2", []),
        (">>> f(1)  # doctest: +SKIP\n2\n>>> f(2)\n[1, ...]", []),
    ],
)
def test_examples_in_a_docstring_are_tests(example, tests):
    body = example.replace("\n", "\n    ")
    assert Code(f'def f(x):\n    """Do it.\n\n    {body}\n    """').tests == tests


def test_examples_can_be_left_out():
    spec = 'def f(x):\n    """f(1) == 3"""'
    assert Code(spec, "assert f(1) == 2", examples=False).tests == ["assert f(1) == 2"]


def test_only_whole_asserts_about_the_function_are_read():
    reply = (
        "```\nassert f(1) == 2, 'one'\nassert True\nassert f(\n 2) == 3\n```\nassert f(3) == [1,"
    )
    assert read_asserts(reply, "f") == ["assert f(1) == 2", "assert f(2) == 3"]


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"spec": " "}, "spec must say"),
        ({"spec": "x" * 10**6}, "at most 200,000"),
        ({"tests": "assert f(1) =="}, "not Python"),
        ({"tests": "import math"}, "check nothing"),
        ({"tests": "import doctest\ndoctest.testmod()"}, "check nothing"),
        ({"tests": "def check(f):\n    assert f(1)"}, "never call it"),
        ({"tests": len}, "tests must be"),
        ({"samples": 0}, "samples must be"),
        ({"repairs": -1}, "repairs must be"),
        ({"sandbox": "monty"}, "sandbox must be"),
    ],
)
def test_bad_input_is_refused_by_name(settings, cause):
    with pytest.raises(InputError, match=cause):
        Code(**{"spec": STUB, **settings})
