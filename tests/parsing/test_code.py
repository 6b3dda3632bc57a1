import pytest

from tot.parsing import read_code


@pytest.mark.parametrize(
    ("reply", "code"),
    [
        ("x = 1\n", "x = 1"),
        ("Here:\r\n```python\r\nx = 1\r\n```\r\nDone.", "x = 1"),
        ("1. Run:\n   ~~~\n   if x:\n       y()\n   ~~~", "if x:\n    y()"),
        ("```sh\npip install x\n```\n```py\nimport x\n```", "import x"),
        ("```python\nx = 1", "x = 1"),
        ("x = 1\n```", "x = 1"),
        ("````\ns = '''\n```\n'''\n````", "s = '''\n```\n'''"),
        ("```\ndef f(): 1\n```\nNo:\n```\ndef f(): 2\n```\nUse:\n```\nf() == 2\n```", "def f(): 2"),
        ("```\nx = 1\n```\n```\nf = 2\n```", "f = 2"),
        ("```\n```", ""),
        ("Here it is: ```python\nx = 1\n```\nDone.", "x = 1"),
        ("### Code: ```\nx = 1```\nDone.", "x = 1"),
        ("Use `f`: ```python\nx = 1\n``` That is all.", "x = 1"),
        ("So: ```python def f(): return 1```", "def f(): return 1"),
        ("```python def f():\n  return 1\n```", "def f():\n  return 1"),
        ("- ```python\n  x = 1\n  ```", "x = 1"),
        ("> ```python\n> if x:\n>     y()\n> ```", "if x:\n    y()"),
        ("1. So:\n    ```python\nif x:\n  y()\n    ```", "if x:\n  y()"),
        ("def f(): 1\n```\nThat is all.", "def f(): 1"),
        ("def f(): 1\n```\nUse:\n```python\nf()\n```", "def f(): 1"),
        ("Call ```f(2)```\n```python\nx = 1\n```", "x = 1"),
        ("A stray ''':\n```\nx = '''a'''\n```", "x = '''a'''"),
        ("```\ndef f(): 1\n```\nNo:\n```\ndef f(:\n```", "def f(:"),
        ("```\ndef f(): 1\n```\n```\ns = 'def f'; g(f=2)\n```", "def f(): 1"),
    ],
)
def test_code(reply, code):
    assert read_code(reply, "f") == code


@pytest.mark.parametrize("form", ["{}", "Here:\n```python\n{}\n```\nDone.", "```python\n{}"])
@pytest.mark.parametrize(
    "code",
    [
        'def f():\n    """Use it so:\n\n    ```\n    f()\n    ```\n    """',
        'def f(x):\n    return f"""\n```python\n{x}\n```\n"""',
        "f = '''Reply in ```\nor ~~~\n~~~\n'''",
        'f = "```python"  # and ends with ```\ng = 1',
    ],
)
def test_a_fence_inside_the_program_stays_there(form, code):
    assert read_code(form.format(code), "f") == code


F, G = "def f(): return g()", "def g(): return math.pi"


@pytest.mark.parametrize(
    ("blocks", "name", "parts"),
    [
        (["import math", f"{G}\nassert g() == 3", F, "f()"], "f", ["import math", G, F]),
        ([F, G, "import math", "from mine import f, g"], "f", ["import math", F, G]),
        (["import math", G, F, "def test_f(): f()"], None, ["import math", G, F]),
        (["import numpy\ndef slow(): 1", F], "f", [F]),
        (["def h(): 1", "def f(): 2"], "f", ["def h(): 1", "def f(): 2"]),
        (["x = []\nx.append(1)\nprint(x)", "f = x"], "f", ["x = []\nx.append(1)", "f = x"]),
        (["def g(): return N\nN = 1\ng()", F], "f", ["def g(): return N\nN = 1", F]),
    ],
)
def test_blocks_that_the_program_needs_are_joined(blocks, name, parts):
    reply = "\nThen:\n".join(f"```python\n{block}\n```" for block in blocks)
    assert read_code(reply, name, also=["h"]) == "\n\n".join(parts)
