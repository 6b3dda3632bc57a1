"""What is asked for, and how a reply becomes a whole program."""

import ast
import re
import textwrap
from typing import NamedTuple

from tot import InputError
from tot.parsing import read_code
from tot_tasks.code.source import (
    DEFINITIONS,
    PARSE_ERRORS,
    defined_names,
    lines_of,
    name_under_test,
    parse,
    tree_of,
)

_LONGEST_SPEC = 200_000
_ANSWER_LABEL = re.compile(r"^[*# ]*Answer:\**[ \t]*", re.MULTILINE)
_CODE_START = re.compile(r"^(?:def |async def |class |import |from \S+ import |@\w)", re.MULTILINE)
_FUTURE = re.compile(r"^from __future__ import .*\n", re.MULTILINE)


class Spec(NamedTuple):
    """A problem, in words or as Python source.

    Attributes:
        text: As it was given.
        name: The function or class to write, if that is known.
        tree: The parsed text, if it is source.
        stub: If it ends in a function with no body: all of it up to where the body goes.
        indent: How that body is to be indented.
    """

    text: str
    name: str | None = None
    tree: ast.Module | None = None
    stub: str | None = None
    indent: str = "    "


def read_spec(text: str, tests: str = "") -> Spec:
    """Understand a problem, or raise `InputError`."""
    if not isinstance(text, str) or not text.strip():
        raise InputError(f"spec must say what to write, in words or as a stub, not {text!r:.60}")
    if len(text) > _LONGEST_SPEC:
        raise InputError(f"spec may have at most {_LONGEST_SPEC:,} characters, not {len(text):,}")
    text = textwrap.dedent(text.replace("\r\n", "\n")).strip("\n").rstrip()
    tree = tree_of(text) or tree_of(f"{text} ...")  # a signature alone
    if tree is None or not (names := defined_names(tree)):
        signature = re.search(r"\bdef (\w+)\(", text)
        return Spec(text, signature[1] if signature else name_under_test(tests))
    empty = [node for node in tree.body if isinstance(node, ast.FunctionDef) and _is_empty(node)]
    spec = Spec(text, empty[-1].name if empty else names[-1], tree)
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


def read_program(reply: str, spec: Spec) -> str | None:
    """Return the whole program that a reply gives, or None if it has no code.

    One with a syntax error is still a program: its test run tells the model what to repair.
    """
    if "```" not in reply:
        reply = _ANSWER_LABEL.split(reply)[-1]
    code = read_code(_ANSWER_LABEL.sub("", reply), spec.name)
    tree = tree_of(code)
    if spec.stub and tree and spec.name not in defined_names(tree) and _returns(tree):
        return f"{spec.stub}\n{textwrap.indent(code, spec.indent)}"
    if tree is None:
        if not (start := _CODE_START.search(code)):
            return None
        code = _without_talk(code[start.start() :])
        if (tree := tree_of(code)) is None:
            return code
    if all(isinstance(node, ast.Expr) and type(node.value) is not ast.Call for node in tree.body):
        return None  # "Sorry" is Python too
    return code if spec.tree is None else _fit_to_spec(code, tree, spec)


def _returns(node: ast.AST) -> bool:
    """Tell whether code returns outside any function of its own, as only a body can."""
    match node:
        case ast.Return() | ast.Expr(ast.Yield() | ast.YieldFrom()):
            return True
        case ast.expr() | ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
            return False
    return any(map(_returns, ast.iter_child_nodes(node)))


def _without_talk(code: str) -> str:
    """Cut off what follows the code: from the first unindented line that is not Python."""
    try:
        parse(code)
    except PARSE_ERRORS as error:
        lines = code.split("\n")
        number = min(getattr(error, "lineno", None) or 1, len(lines))
        if (
            number > 1
            and lines[number - 1][:1].strip()
            and not _CODE_START.match(lines[number - 1])
        ):
            shorter = "\n".join(lines[: number - 1]).rstrip()
            return shorter if tree_of(shorter) else code
    return code


def _fit_to_spec(code: str, tree: ast.Module, spec: Spec) -> str:
    """Drop the model's demo and asserts, and add what it took for granted from the spec."""
    assert spec.tree is not None
    defined = defined_names(tree)
    if spec.name in defined:
        last = next(node for node in reversed(tree.body) if not _is_demo(node, spec.name))
        if last is not tree.body[-1]:
            code = "\n".join(code.split("\n")[: last.end_lineno])
    written = set(code.split("\n"))
    needed = [
        source
        for node in spec.tree.body
        if isinstance(node, (ast.Import, ast.ImportFrom, ast.Assign, ast.AnnAssign, *DEFINITIONS))
        and getattr(node, "name", "") not in (*defined, spec.name)
        and (source := lines_of(spec.text, node)) not in written
    ]
    if not needed:
        return code
    return "".join(_FUTURE.findall(code)) + "\n\n".join([*needed, _FUTURE.sub("", code)])


def _is_demo(node: ast.stmt, name: str) -> bool:
    match node:
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
            return False
        case ast.Assert() | ast.Expr(ast.Call(ast.Name("print"))):
            return True
        case ast.If(ast.Compare(ast.Name("__name__"))):
            return True
    names = (each for each in ast.walk(node) if isinstance(each, ast.Name))
    return {type(each.ctx) for each in names if each.id == name} == {ast.Load}
