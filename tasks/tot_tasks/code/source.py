"""Looking at Python source without running it."""

import ast
import builtins
import threading
import warnings
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
PARSE_ERRORS = (SyntaxError, ValueError, RecursionError, MemoryError)

# The warning filters are global, and callbacks run in threads.
_filters = threading.Lock()


def parse(source: str) -> ast.Module:
    """Parse source, without the warnings that a bad escape in it would print."""
    with _filters, warnings.catch_warnings(action="ignore"):
        return ast.parse(source)


def tree_of(source: str) -> ast.Module | None:
    """Parse source; None if it is not Python."""
    with suppress(*PARSE_ERRORS):
        return parse(source)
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
    known = set(dir(builtins))
    for node in ast.walk(tree):
        match node:
            case ast.FunctionDef(name) | ast.ClassDef(name) | ast.arg(name):
                known.add(name)
            case ast.alias(name, other):
                known.add(other or name)
            case ast.Name(name, ast.Store()):
                known.add(name)
    return next((name for name in called_names(tree) if name not in known), None)


def lines_of(source: str, node: ast.stmt) -> str:
    """Return a statement as it was written, with its decorators."""
    first = min(each.lineno for each in (node, *getattr(node, "decorator_list", ())))
    return "\n".join(source.split("\n")[first - 1 : node.end_lineno])
