"""Testing programs by pytest in a workspace, and splitting tests for the quick sandbox."""

import ast
import json
import os
import re
import secrets
import sys
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from tot.base.errors import InputError
from tot.parsing import free_names, parse_python
from tot.sandbox.base import MOST_FAILURES, ProgramReport, script
from tot.sandbox.workspace import StrPath, Workspace

_LONGEST_FAILURE = 1_500
_ADDRESS = re.compile(r" at 0x[0-9a-f]+")
_CANNOT_RUN = re.compile(
    r"^(?:E +)?(fixture '\w+' not found|async def functions are not natively supported)", re.M
)
_NOT_INSTALLED = re.compile(r"^E +ModuleNotFoundError: (.*)", re.M)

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


async def run_pytest(
    workspace: Workspace,
    tests: Sequence[StrPath],
    program: StrPath | Sequence[StrPath],
    files: Mapping[str, str | bytes] | None = None,
    *,
    seconds: float = 5.0,
) -> ProgramReport:
    """Run pytest in a copy of a folder, with the folder's own settings and plugins.

    If the program lies under a folder named `src`, that is searched for modules last.

    The report is all passes only if at least one test passed, and every other that was collected
    passed or was left out by its own mark: `skip`, `skipif`, `xfail`, or a call of `skip` before
    the program has run in that test. Those are not listed. A test that the program skips, or
    that is never reached because it exits, has failed. Tests share a process with the program,
    so they catch mistakes and cheap tricks, but not a program that was written to attack pytest.

    Args:
        workspace: Where to run. Its limits hold for all the tests together.
        tests: The files and folders of tests, as pytest takes them.
        program: The file under test, or a list of them.
        files: Texts to write over the copy first, such as the program's, by path.
        seconds: The CPU time that one test may take. A time-out fails the remaining tests too.
    """
    listed = [program] if isinstance(program, str | os.PathLike) else program
    programs = [os.path.normpath(each) for each in listed]
    # The driver deletes the job before the program loads, so the program cannot sign a report.
    key = secrets.token_hex(16)
    job = {
        "key": key,
        "tests": [os.fspath(test) for test in tests],
        "programs": programs,
        "seconds": seconds,
        "failures": MOST_FAILURES,
    }
    ours = {"tot_driver.py": script("driver.py"), "tot_job.json": json.dumps(job)}
    command = ["python", "-c", "import tot_driver; tot_driver.main()"]
    result = await workspace.run(command, {**(files or {}), **ours})
    _, started, ending = result.stdout.partition(key)
    if not (started or result.limit):
        cause = result.stderr.strip().rpartition("\n")[2]
        return ProgramReport((False,), untested=f"pytest did not start: {cause}")
    if key not in ending:
        return ProgramReport((False,), (result.limit or "The program ended its interpreter.",))
    report = json.loads(ending.rpartition(key)[2].partition("\n")[0])
    passed = tuple(mark == "1" for mark in report["passed"])
    failures = tuple(_shortened(name, text) for name, text in report["failures"])
    causes = [_obstacle(text, programs) for _, text in report["failures"]]
    if copy := report["installed_copy"]:
        cause = f"the tests import {copy}, and not your own file; use `pip install -e .`"
        return ProgramReport((False,), untested=cause)
    if not passed:
        return ProgramReport((False,), untested=f"pytest ran no test: {report['nothing_ran']}")
    if causes and all(causes):
        return ProgramReport(passed, failures, f"pytest cannot run a test: {causes[0]}")
    return ProgramReport(passed, failures)


def _obstacle(failure: str, programs: Sequence[str]) -> str | None:
    """Return the cause of a failure that no program could fix."""
    is_programs = re.search(rf"(?<!\w)(?:{'|'.join(map(re.escape, programs))}):", failure)
    found = _CANNOT_RUN.search(failure) or (None if is_programs else _NOT_INSTALLED.search(failure))
    return found[1] if found else None


def _shortened(name: str, text: str) -> str:
    """Write a failure for a model to read, and the same on every run."""
    text, half = _ADDRESS.sub("", text).strip(), _LONGEST_FAILURE // 2
    if len(text) > _LONGEST_FAILURE:
        text = f"{text[:half]}\n...\n{text[-half:]}"
    return f"{name}\n{text}"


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
    reason = f"they import {min(modules)}" if (modules := _imports(tree)) else None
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


def _imports(tree: ast.AST) -> set[str]:
    """Return the modules outside the standard library that code imports, and not only tries to."""
    found: set[str] = set()
    for node in ast.iter_child_nodes(tree):
        match node:
            case ast.Import(names):
                found.update(alias.name for alias in names)
            case ast.ImportFrom(module, _, level):
                found.add("." * level + (module or ""))
            case ast.stmt() if not isinstance(node, ast.Try):
                found |= _imports(node)
    return {name for name in found if name.partition(".")[0] not in sys.stdlib_module_names}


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
        modules = sorted(_imports(whole))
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
        tests, files = list(self._files), {**self._files, self._path: program}
        return await run_pytest(self._workspace, tests, self._path, files, seconds=self._seconds)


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
