"""Looking at Python source without running it."""

import ast
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

from tot.parsing import free_names, parse_python

DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
PARSE_ERRORS = (SyntaxError, ValueError, RecursionError, MemoryError)


def tree_of(source: str) -> ast.Module | None:
    """Parse source; None if it is not Python."""
    with suppress(SyntaxError):
        return parse_python(source)
    return None


def normal_form(program: str) -> str:
    """Return text that is equal for programs that differ only in layout, comments or docstrings."""
    if (tree := tree_of(program)) is not None:
        for node in tree.body:
            if isinstance(node, DEFINITIONS) and ast.get_docstring(node, clean=False) is not None:
                del node.body[0]
        with suppress(*PARSE_ERRORS):
            return ast.unparse(tree)
    return program


def count_copies(programs: Sequence[str]) -> Counter[str]:
    """Count equal programs under the first of each kind."""
    first: dict[str, str] = {}
    return Counter(first.setdefault(normal_form(program), program) for program in programs)


def defined_names(tree: ast.Module) -> list[str]:
    """Return the names of the top-level functions and classes, in order."""
    return [node.name for node in tree.body if isinstance(node, DEFINITIONS)]


def called_names(tree: ast.AST) -> list[str]:
    """Return the plain names that are called, outer calls first."""
    calls = (node.func for node in ast.walk(tree) if isinstance(node, ast.Call))
    return [function.id for function in calls if isinstance(function, ast.Name)]


def name_under_test(tests: str) -> str | None:
    """Return the first function that tests call and that neither they nor Python define."""
    if (tree := tree_of(tests)) is None:
        return None
    unknown = free_names(tree)
    return next((name for name in called_names(tree) if name in unknown), None)


def lines_of(source: str, node: ast.stmt) -> str:
    """Return a statement as it was written, with its decorators."""
    first = min(each.lineno for each in (node, *getattr(node, "decorator_list", ())))
    return "\n".join(source.split("\n")[first - 1 : node.end_lineno])
