"""Looking at Python source without running it."""

import ast
import builtins
import threading
import warnings
from contextlib import suppress

# The warning filters are global, and callbacks run in threads.
_filters = threading.Lock()
_BUILT_IN = frozenset(vars(builtins))


def parse_python(source: str) -> ast.Module:
    """Parse source as `ast.parse` does, but print no warning and raise only `SyntaxError`."""
    try:
        with _filters, warnings.catch_warnings(action="ignore"):
            return ast.parse(source)
    except (ValueError, RecursionError, MemoryError) as error:
        raise SyntaxError(str(error) or "it is nested too deeply") from None


def tree_of(source: str) -> ast.Module | None:
    """Parse source; None if it is not Python."""
    with suppress(SyntaxError):
        return parse_python(source)
    return None


def free_names(tree: ast.AST) -> set[str]:
    """Return the names that code uses, and that neither it nor Python defines anywhere."""
    nodes = list(ast.walk(tree))
    used = {node.id for node in nodes if isinstance(node, ast.Name)}
    return used.difference(_BUILT_IN, map(_name_bound_by, nodes))


def global_names(tree: ast.AST) -> set[str]:
    """Return the names that code binds outside its functions and classes."""
    names, nodes = set(), [tree]
    for node in nodes:
        names.add(_name_bound_by(node))
        if not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef | ast.Lambda):
            nodes += ast.iter_child_nodes(node)
    return names - {""}


def _name_bound_by(node: ast.AST) -> str:
    match node:
        case ast.Name(name, context):
            return name if isinstance(context, ast.Store) else ""
        case ast.alias(name, other):
            return other or name.partition(".")[0]
        case ast.arg(name):
            return name
    bound = getattr(node, "name", "")  # a definition, `except ... as` or a pattern
    return bound if isinstance(bound, str) else ""
