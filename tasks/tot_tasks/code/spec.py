"""What is asked for."""

import ast
import re
import textwrap
import typing
from typing import NamedTuple

from tot import InputError
from tot.parsing import free_names
from tot_tasks.code.source import defined_names, name_under_test, tree_of

_LONGEST_SPEC = 200_000
_HINTS = ("annotation", "returns")
TYPES = frozenset(name for name in typing.__all__ if name[0].isupper())


class Spec(NamedTuple):
    """A problem, in words or as Python source.

    Attributes:
        text: As it was given.
        name: The function or class to write, if that is known.
        tree: The parsed text, if it is source.
        stub: If it ends in a function with no body: all of it up to where the body goes.
        indent: How that body is to be indented.
        mentioned: The names that the problem calls or that its tests use.
        types: The names from `typing`, or in annotations, that it uses without importing them.
    """

    text: str
    name: str | None = None
    tree: ast.Module | None = None
    stub: str | None = None
    indent: str = "    "
    mentioned: frozenset[str] = frozenset()
    types: frozenset[str] = frozenset()


def read_spec(text: str, tests: str = "") -> Spec:
    """Understand a problem, or raise `InputError`."""
    if not isinstance(text, str) or not text.strip():
        raise InputError(f"spec must say what to write, in words or as a stub, not {text!r:.60}")
    if len(text) > _LONGEST_SPEC:
        raise InputError(f"spec may have at most {_LONGEST_SPEC:,} characters, not {len(text):,}")
    text = textwrap.dedent(text.replace("\r\n", "\n")).strip("\n").rstrip()
    tree = tree_of(text) or tree_of(f"{text} ...")  # a signature alone
    mentioned = frozenset(re.findall(r"\b\w++(?=[(`])", text) + re.findall(r"\w+", tests))
    if tree is None or not (names := defined_names(tree)):
        signature = re.search(r"\bdef (\w+)\(", text)
        name = signature[1] if signature else name_under_test(tests)
        types = TYPES.intersection(re.findall(r"\w+", text))
        return Spec(text, name, mentioned=mentioned, types=types)
    empty = [node for node in tree.body if isinstance(node, ast.FunctionDef) and _is_empty(node)]
    name = empty[-1].name if empty else names[-1]
    hints = (getattr(node, kind, None) for node in ast.walk(tree) for kind in _HINTS)
    types = TYPES.union(*map(free_names, filter(None, hints))) & free_names(tree)
    spec = Spec(text, name, tree, mentioned=mentioned, types=types)
    return _with_stub(spec, empty[0]) if empty == tree.body[-1:] else spec


def _is_empty(function: ast.FunctionDef) -> bool:
    return all(
        isinstance(statement, ast.Pass)
        or (isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant))
        or ast.unparse(statement).startswith("raise NotImplementedError")
        for statement in function.body
    )


def _with_stub(spec: Spec, function: ast.FunctionDef) -> Spec:
    first, lines = function.body[0], spec.text.split("\n")
    before = lines[first.lineno - 1].encode()[: first.col_offset].decode()
    has_docstring = ast.get_docstring(function) is not None
    if before.strip():  # the placeholder is on the signature's line
        signature = "\n".join([*lines[: first.lineno - 1], before.rstrip()])
        return spec if has_docstring else spec._replace(stub=signature)
    end = first.end_lineno if has_docstring else first.lineno - 1
    return spec._replace(stub="\n".join(lines[:end]).rstrip(), indent=before)
