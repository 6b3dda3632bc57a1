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
    ],
)
def test_code(reply, code):
    assert read_code(reply, "f") == code
