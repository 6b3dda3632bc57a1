"""Telling plain tests from those that need pytest, and splitting plain ones into single tests."""

import ast
import re
import sys
import textwrap
from collections.abc import Iterator
from typing import NamedTuple

from tot.base.checks import require_type
from tot.base.errors import InputError
from tot.parsing.python import parse_python

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_IMPORTS = (ast.Import, ast.ImportFrom)
_SETUP = (*_IMPORTS, *_FUNCTIONS, ast.ClassDef, ast.Assign, ast.AnnAssign, ast.AugAssign)
_STARTS_A_RUNNER = re.compile(r"\b(?:unittest\.main|pytest\.main|doctest\.testmod)\(")
# Words by which a file tells a test runner what to run, and how.
_RUNNERS_WORDS = re.compile(
    r"\b(?:(?:setup|teardown)_(?:module|function|class|method)|(?:setUp|tearDown)Module"
    r"|__test__|SkipTest|skipTest)\b"
)
_SETS_NAMES = re.compile(r"\b(?:(?:globals|locals|vars)\(\)(?:\[|\.update)|setattr\()")
_NAMES_A_TEST = re.compile(r"'(?:test_|Test)")


class Tests(NamedTuple):
    """One source of tests.

    Attributes:
        tests: For the quick sandbox: each statement that checks something, with the set-up before
            it. If only pytest can find the tests, the whole file.
        file: The source for pytest, if it defines tests for a runner to find.
        needs_pytest: Why the quick sandbox cannot run it in full, if so.
    """

    tests: list[str]
    file: str | None = None
    needs_pytest: str | None = None


def read_tests(source: str) -> Tests:
    """Understand a source, or raise `InputError`."""
    require_type(str, "Python source", tests=source)
    try:
        tree = parse_python(textwrap.dedent(source.removeprefix("\ufeff")))
    except SyntaxError as error:
        line = f" (line {error.lineno})" if error.lineno else ""
        raise InputError(f"the tests are not Python: {error.msg}{line}") from None
    # The tests are run for it, and `exit=False` would hide a failure.
    tree.body = [node for node in tree.body if not _starts_a_runner(node)]
    modules = sorted(name for name in imports(tree) if not is_standard(name))
    reason = f"they import {modules[0]}" if modules else None
    if "def " not in source and "test" not in source.lower():  # the usual case, and quick
        return Tests(_split(tree, []), needs_pytest=reason)
    used = {n.id for n in ast.walk(tree) if isinstance(n, ast.Name) and type(n.ctx) is ast.Load}
    classes = {node.name for node in tree.body if isinstance(node, ast.ClassDef)}
    defined = [node for node in tree.body if _defines_tests(node, used, classes)]
    text = ast.unparse(tree)
    if _SETS_NAMES.search(text) and _NAMES_A_TEST.search(text):
        return Tests([text], text, "they make tests as they load")
    if odd := [node for node in defined if not _is_plain(node)]:
        return Tests([text], text, reason or f"line {odd[0].lineno} is more than a plain function")
    if defined and (word := _RUNNERS_WORDS.search(text)):
        return Tests([text], text, f"they use {word[0]}")
    if defined:
        return Tests(_split(tree, list(_test_calls(defined))), text, reason)
    return Tests(_split(tree, list(_unused_checks(tree, used))), needs_pytest=reason)


def imports(tree: ast.AST) -> Iterator[str]:
    """Yield the modules that code imports, but for those that it only tries to."""
    for node in ast.iter_child_nodes(tree):
        match node:
            case ast.Import(names):
                yield from (alias.name for alias in names)
            case ast.ImportFrom(module, _, level):
                yield "." * level + (module or "")
            case ast.stmt() if not isinstance(node, ast.Try):
                yield from imports(node)


def is_standard(module: str) -> bool:
    """Tell whether the quick sandbox can import a module."""
    return module.partition(".")[0] in sys.stdlib_module_names


def _starts_a_runner(node: ast.stmt) -> bool:
    return isinstance(node, ast.Expr | ast.If) and bool(_STARTS_A_RUNNER.search(ast.unparse(node)))


def _defines_tests(node: ast.AST, used: set[str], classes: set[str]) -> bool:
    """Tell whether a statement may define a test that a runner would find."""
    match node:
        case ast.FunctionDef(name) | ast.AsyncFunctionDef(name):
            is_helper = name in used and not node.decorator_list and _needs_a_caller(node)
            return name.startswith(("test", "runTest")) and not is_helper
        case ast.Assign([ast.Name(name)], ast.Lambda() | ast.Call() | ast.Name() | ast.Attribute()):
            return name.startswith(("test", "Test")) and name not in used
        case ast.ClassDef(name, bases, _, body):
            parents = {ast.unparse(base) for base in bases}
            if any("TestCase" in each for each in parents):
                return True
            has_tests = any(_defines_tests(member, set(), classes) for member in body)
            if name.startswith("Test"):
                return has_tests or bool(parents & classes)
            return has_tests and bool(parents)
        case ast.expr():
            return False
    return any(_defines_tests(child, used, classes) for child in ast.iter_child_nodes(node))


def _is_plain(node: ast.stmt, arguments: int = 0) -> bool:
    """Tell whether calling a test, or each method of a class, is all that it takes to run it."""
    match node:
        case ast.FunctionDef(decorator_list=[]):
            yields = any(isinstance(each, ast.Yield | ast.YieldFrom) for each in ast.walk(node))
            return _required_arguments(node) == arguments and not yields
        case ast.ClassDef(name, [], [], body, []) if name.startswith("Test") and not arguments:
            members = [each for each in body if not isinstance(each, ast.Expr)]
            return all(_is_plain(each, arguments=1) for each in members)
    return False


def _required_arguments(function: ast.FunctionDef | ast.AsyncFunctionDef) -> int:
    given = function.args
    return len(given.posonlyargs + given.args) - len(given.defaults) + given.kw_defaults.count(None)


def _needs_a_caller(function: ast.FunctionDef | ast.AsyncFunctionDef) -> bool:
    return _required_arguments(function) > 0 or isinstance(function, ast.AsyncFunctionDef)


def _test_calls(defined: list[ast.stmt]) -> Iterator[str]:
    """Call plain tests, for where pytest cannot run."""
    for node in defined:
        match node:
            case ast.ClassDef(name, _, _, body):
                methods = (each.name for each in body if isinstance(each, ast.FunctionDef))
                yield from (f"{name}().{each}()" for each in methods if each.startswith("test"))
            case ast.FunctionDef(name):
                yield f"{name}()"


def _unused_checks(tree: ast.Module, used: set[str]) -> Iterator[str]:
    """Call a script's checks that are only defined. Left alone, they would pass any program."""
    for node in tree.body:
        checks = (isinstance(each, ast.Assert) for each in ast.walk(node))
        if isinstance(node, _FUNCTIONS) and node.name not in used and any(checks):
            if _needs_a_caller(node):
                raise InputError(f"the tests define {node.name} and never call it; add a call")
            yield f"{node.name}()"


def _split(tree: ast.Module, calls: list[str]) -> list[str]:
    """Make a test of each statement that checks something, with the set-up that comes before it."""
    tests, setup = list[str](), ""
    for statement in tree.body:
        match statement:
            case ast.Expr(ast.Constant()) | ast.Pass():
                pass
            case _ if isinstance(statement, _SETUP):
                setup += f"{ast.unparse(statement)}\n"
            case _:
                tests.append(setup + ast.unparse(statement))
                setup = ""
    for call in calls:
        tests.append(setup + call)
        setup = ""
    if setup and tests:  # it may raise too
        tests[-1] += f"\n{setup.rstrip()}"
    elif any(isinstance(each, ast.Assign) and type(each.value) is ast.Call for each in tree.body):
        tests = tests or [setup.rstrip()]
    return tests
