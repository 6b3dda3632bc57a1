"""Tests that were given as source, written out as files for pytest."""

import ast
from collections.abc import Sequence

from tot.base.errors import InputError
from tot.parsing.python import free_names, parse_python
from tot.sandbox.base import ProgramReport
from tot.sandbox.pytests import run_pytest
from tot.sandbox.splitting import Tests, imports, is_standard
from tot.sandbox.workspace import Workspace

_DEFAULT_MODULE = "tot_program"
# Only the names that the tests use are taken, so a program cannot add tests, marks or fixtures.
_TAKE_NAMES = "__import__('tot_driver').take_names(globals(), {module!r}, {names!r})"
_RAISE_AGAIN = """\
@__import__('pytest').mark.parametrize('number', range(1, {count} + 1))
def test_statement(number):
    __import__('tot_driver').raise_again(number)"""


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
        modules = sorted({name for name in imports(whole) if not is_standard(name)})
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
