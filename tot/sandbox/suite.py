"""Tests that were given as source: split for the quick sandbox, or written out for pytest."""

import ast
import re
import sys
import textwrap
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tot.base.errors import InputError
from tot.parsing import free_names, parse_python
from tot.sandbox.base import ProgramReport
from tot.sandbox.pytests import run_pytest
from tot.sandbox.workspace import Workspace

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
_DEFAULT_MODULE = "tot_program"
# Only the names that the tests use are taken, so a program cannot add tests, marks or fixtures.
_TAKE_NAMES = "__import__('tot_driver').take_names(globals(), {module!r}, {names!r})"
_RAISE_AGAIN = """\
@__import__('pytest').mark.parametrize('number', range(1, {count} + 1))
def test_statement(number):
    __import__('tot_driver').raise_again(number)"""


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
    try:
        tree = parse_python(textwrap.dedent(source.removeprefix("\ufeff")))
    except SyntaxError as error:
        line = f" (line {error.lineno})" if error.lineno else ""
        raise InputError(f"the tests are not Python: {error.msg}{line}") from None
    # The tests are run for it, and `exit=False` would hide a failure.
    tree.body = [node for node in tree.body if not _starts_a_runner(node)]
    modules = sorted(name for name in _imports(tree) if not _is_standard(name))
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
        calls = [f"{node.name}()" for node in defined if isinstance(node, _FUNCTIONS)]
        return Tests(_split(tree, calls), text, reason)
    return Tests(_split(tree, list(_unused_checks(tree, used))), needs_pytest=reason)


def _imports(tree: ast.AST) -> Iterator[str]:
    """Yield the modules that code imports, but for those that it only tries to."""
    for node in ast.iter_child_nodes(tree):
        match node:
            case ast.Import(names):
                yield from (alias.name for alias in names)
            case ast.ImportFrom(module, _, level):
                yield "." * level + (module or "")
            case ast.stmt() if not isinstance(node, ast.Try):
                yield from _imports(node)


def _is_standard(module: str) -> bool:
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


def _is_plain(node: ast.stmt) -> bool:
    """Tell whether a test is a function that only needs to be called."""
    if not isinstance(node, ast.FunctionDef) or node.decorator_list or _needs_a_caller(node):
        return False
    return not any(isinstance(each, ast.Yield | ast.YieldFrom) for each in ast.walk(node))


def _needs_a_caller(function: ast.FunctionDef | ast.AsyncFunctionDef) -> bool:
    given = function.args
    has_required = len(given.posonlyargs + given.args) > len(given.defaults)
    return has_required or None in given.kw_defaults or isinstance(function, ast.AsyncFunctionDef)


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


class Suite:
    """Tests programs by pytest, in a workspace. A test may take `seconds` of CPU time.

    Attributes:
        packages: The modules outside the standard library that the tests import, but for pytest.
    """

    def __init__(self, sources: Sequence[Tests], workspace: Workspace, seconds: float) -> None:
        self._workspace, self._seconds = workspace, seconds
        trees = [parse_python(each.file) for each in sources if each.file]
        if plain := [test for each in sources if not each.file for test in each.tests]:
            trees.append(_as_file(plain))
        whole = ast.Module([node for tree in trees for node in tree.body], [])
        modules = sorted({name for name in _imports(whole) if not _is_standard(name)})
        missing = [name for name in modules if not workspace.can_import(name.partition(".")[0])]
        found = {name.partition(".")[0] for name in modules if name not in missing}
        self.packages = sorted(found - {"pytest"})
        module = _module_under_test(whole, missing, self.packages)
        self._path = module.replace(".", "/") + ".py"
        self._files = {
            f"test_tot_{number}.py": _with_names_of(module, tree)
            for number, tree in enumerate(trees, 1)
        }

    async def test(self, program: str) -> ProgramReport:
        """Run all the tests on one program."""
        return await run_pytest(
            self._workspace,
            list(self._files),
            self._path,
            {**self._files, self._path: program},
            seconds=self._seconds,
        )


def _module_under_test(tests: ast.Module, missing: list[str], packages: list[str]) -> str:
    """Return the name by which the tests import the program: that of the module that is missing."""
    nodes = list(ast.walk(tests))
    has_star = any(isinstance(node, ast.alias) and node.name == "*" for node in nodes)
    free = {name for name in free_names(tests) if not name.startswith("__")}
    # If they call the program without importing it, what is missing is something else.
    bare = free - {node.attr for node in nodes if isinstance(node, ast.Attribute)}
    if any(name.startswith(".") for name in missing):
        raise InputError("the tests have a relative import; in a project, use --start FILE")
    if len(missing) > 1 or (missing and bare and not has_star):
        raise InputError(
            f"the tests import {' and '.join(missing)}, which cannot be found; install what is "
            "missing, or for a project's tests use --start FILE"
        )
    if packages and not (missing or free):
        raise InputError(
            f"the tests use only {' and '.join(packages)}, which exists already, so they would "
            "pass any program; to change a file of a project, use --start FILE"
        )
    return missing[0] if missing else _DEFAULT_MODULE


def _as_file(tests: Sequence[str]) -> ast.Module:
    """Run plain tests as the module is loaded, as a script would, and report each as a test."""
    body = parse_python("__name__ = '__main__'").body
    for number, test in enumerate(tests, 1):
        [block] = parse_python(f"with __import__('tot_driver').statement({number}): pass").body
        assert isinstance(block, ast.With)
        statements = parse_python(test).body
        body += filter(_is_future, statements)
        block.body = [node for node in statements if not _is_future(node)]
        body.append(block)
    return ast.Module(body + parse_python(_RAISE_AGAIN.format(count=len(tests))).body, [])


def _with_names_of(module: str, tree: ast.Module) -> str:
    """Write a file of tests out, so that it sees the program's names."""
    used = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
    names = sorted(name for name in used if not name.startswith(("__", "pytest")))
    take = parse_python(_TAKE_NAMES.format(module=module, names=names)).body
    return ast.unparse(ast.Module(sorted(take + tree.body, key=_is_future, reverse=True), []))


def _is_future(node: ast.stmt) -> bool:
    return isinstance(node, ast.ImportFrom) and node.module == "__future__"
