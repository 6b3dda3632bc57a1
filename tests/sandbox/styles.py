"""Files of tests in many styles. Each passes RIGHT, and catches WRONG by `add(1, 2)`."""

# ruff: noqa: E501

RIGHT = "def add(a, b):\n    return a + b"
WRONG = "def add(a, b):\n    return 4"

_PASSES = "def test_equal():\n    assert add(2, 2) == 4\n"
_PYTEST = f"import pytest\n{_PASSES}"
_CASE = """\
import unittest
class Base(unittest.TestCase):
    def test_equal(self):
        self.assertEqual(add(2, 2), 4)
"""
_CHECK = "assert add(1, 2) == 3"
_SMALL = f"def test_small():\n    {_CHECK}\n"
_METHOD = f"    def test_small(self):\n        {_CHECK}\n"

# These also run where pytest has no sandbox.
PLAIN = {
    "functions": _PASSES + _SMALL,
    "a default argument": f"{_PASSES}def test_small(a=1):\n    assert add(a, 2) == 3",
    "a helper": f"{_PASSES}def check():\n    {_CHECK}\ndef test_small():\n    check()",
    "a test that is only named": f"{_PASSES}{_SMALL}ALL = [test_small]",
    "a call that never runs": f"{_PASSES}{_SMALL}def main():\n    test_small()",
    "a main guard": f"{_PASSES}{_SMALL}if __name__ == '__main__':\n    test_equal()",
    "a test that is defined twice": f"def test_small():\n    assert False\n{_SMALL}",
    "an unused helper": f"{_SMALL}def close(a, b):\n    assert abs(a - b) < 1",
    "a test that is called and redefined": f"{_PASSES}test_equal()\ndef test_equal():\n    {_CHECK}",
    "asserts beside functions": f"{_PASSES}{_CHECK}",
    "asyncio.run": (
        "import asyncio\nasync def go():\n    return add(1, 2)\n"
        "def test_small():\n    assert asyncio.run(go()) == 3"
    ),
    "mock": (
        "from unittest.mock import Mock\ndef test_small():\n"
        "    (seen := Mock())(add(1, 2))\n    seen.assert_called_with(3)"
    ),
    "a byte order mark and CRLF": "\ufeff" + _SMALL.replace("\n", "\r\n"),
}

OTHERS = {
    "a plain class": f"{_PASSES}class TestAdd:\n    '''Adding.'''\n{_METHOD}",
    "a temporary file": (
        "import tempfile\ndef test_small():\n    with tempfile.TemporaryFile() as file:\n"
        "        assert file.write(b'x' * add(1, 2)) == 3"
    ),
    "the source of the program": f"{_SMALL}def test_here():\n    assert __import__('inspect').getsource(add)",
    "threads": (
        "from concurrent.futures import ThreadPoolExecutor\ndef test_small():\n"
        "    assert ThreadPoolExecutor().submit(add, 1, 2).result() == 3"
    ),
    "an inherited test": f"{_PASSES}class Checks:\n{_METHOD}class TestAdd(Checks):\n    pass",
    "a nested class": f"{_PASSES}class TestAdd:\n  class TestSmall:\n{_METHOD}",
    "a static method": f"{_PASSES}class TestAdd:\n    @staticmethod\n{_METHOD.replace('self', '')}",
    "setup_method": (
        "class TestAdd:\n    def setup_method(self):\n        self.a = 1\n"
        "    def test_small(self):\n        assert add(self.a, 2) == 3"
    ),
    "setup_module": (
        "A = []\ndef setup_module():\n    A.append(1)\ndef test_small():\n    assert add(*A, 2) == 3"
    ),
    "a check in teardown": f"{_PASSES}def teardown_function():\n    {_CHECK}",
    "a test under an if": f"{_PASSES}if True:\n  def test_small():\n    {_CHECK}",
    "a test from a factory": f"def make():\n  def it():\n    {_CHECK}\n  return it\ntest_a = make()",
    "tests put into globals": f"def it():\n    {_CHECK}\nfor n in 'ab':\n    globals()[f'test_{{n}}'] = it",
    "__test__": f"{_SMALL}class TestOff:\n    __test__ = False\n    def test_no(self):\n        1 / 0",
    "a built-in fixture": "def test_small(capsys):\n    print(add(1, 2))\n    assert capsys.readouterr().out == '3\\n'",
    "tmp_path": "def test_small(tmp_path):\n    assert (tmp_path / 'a').write_text('x' * add(1, 2)) == 3",
    "a fixture": f"{_PYTEST}@pytest.fixture(params=[2, 1])\ndef a(request):\n    yield request.param\ndef test_a(a):\n    assert add(a, 2) == a + 2",
    "an autouse fixture": f"{_PYTEST}@pytest.fixture(autouse=True)\ndef after():\n    yield\n    {_CHECK}",
    "parametrize": f"{_PYTEST}@pytest.mark.parametrize('a', [2, 1])\ndef test_a(a):\n    assert add(a, 2) == a + 2",
    "raises": f"{_PYTEST}def test_mixed():\n    with pytest.raises(TypeError):\n        add(1, 'a')",
    "approx": f"from __future__ import annotations\n{_PYTEST}def test_a():\n    assert add(0.1, 0.2) == pytest.approx(0.3)",
    "skip": f"{_PYTEST}{_SMALL}@pytest.mark.skip\ndef test_later():\n    assert False",
    "skipif": f"{_PYTEST}@pytest.mark.skipif(False, reason='')\n{_SMALL}",
    "a call of skip": f"{_PYTEST}{_SMALL}def test_later():\n    pytest.importorskip('no_such_thing')",
    "xfail": f"{_PYTEST}{_SMALL}@pytest.mark.xfail\ndef test_known():\n    assert add(0, 0) == 1",
    "strict xfail": f"{_PYTEST}@pytest.mark.xfail(strict=True)\ndef test_no():\n    assert add(1, 2) == 4",
    "pytest-asyncio": f"{_PYTEST}@pytest.mark.asyncio\nasync {_SMALL}",
    "pytest.main": f"{_PYTEST}{_SMALL}if __name__ == '__main__':\n    pytest.main([__file__])",
    "an import of the program": f"from solution import add\n{_SMALL}",
    "an import of its module": "import solution as s\ndef test_small():\n    assert s.add(1, 2) == 3",
    "an installed package": "import networkx\ndef test_small():\n    assert len(networkx.path_graph(add(1, 2))) == 3",
    "unittest": f"{_CASE}{_METHOD}if __name__ == '__main__':\n    unittest.main()",
    "a TestCase through a base": f"{_CASE}class More(Base):\n{_METHOD}",
    "setUpClass": f"{_CASE}    @classmethod\n    def setUpClass(cls):\n        {_CHECK}",
    "unittest.skip": f"{_CASE}{_METHOD}    @unittest.skip('')\n    def test_later(self):\n        1 / 0",
    "expectedFailure": f"{_CASE}    @unittest.expectedFailure\n    def test_no(self):\n        assert add(1, 2) == 4",
    "subTest": f"{_CASE}    def test_all(self):\n        for a in (1, 2):\n            with self.subTest(a):\n                assert add(a, 2) == a + 2",
    "an async TestCase": f"import unittest\nclass It(unittest.IsolatedAsyncioTestCase):\n    async {_METHOD.lstrip()}",
}  # fmt: skip
