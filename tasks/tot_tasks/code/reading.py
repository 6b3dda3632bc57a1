"""How a reply becomes a whole program."""

import ast
import re
import textwrap

from tot.parsing import free_names, parse_python, read_code
from tot_tasks.code.source import DEFINITIONS, called_names, defined_names, lines_of, tree_of
from tot_tasks.code.spec import TYPES, Spec

# Long strings are matched too, so that a label inside one is passed over.
_ANSWER_LABEL = re.compile(r"(?s:\"\"\".*?\"\"\"|'''.*?''')|(^[*# ]*+Answer:\**[ \t]*)", re.M)
_CODE_START = re.compile(r"^(?:def |async def |class |import |from \S+ import |@\w)", re.MULTILINE)
_INDENTED = re.compile(r"^([ \t]++)(?:def |async def |class )", re.MULTILINE)
_FUTURE = re.compile(r"^from __future__ import .*\n", re.MULTILINE)
# Only a demo calls these as the program is loaded.
_DEMO_CALLS = {"print", "pprint", "input", "exit", "quit", "main", "testmod"}
_USERS_INPUT = {"argv", "stdin"}


def read_program(reply: str, spec: Spec) -> str | None:
    """Return the whole program that a reply gives, or None if it has no code.

    One with a syntax error is still a program: its test run tells the model what to repair.
    """
    code = read_code(reply, spec.name, also=spec.mentioned)
    tree = tree_of(code)
    if not (tree and _CODE_START.search(code)) and (answer := _after_label(code)):
        code = read_code(answer)
        tree = tree_of(code)
    if spec.stub and tree and spec.name not in defined_names(tree) and _returns(tree):
        code = f"{spec.stub}\n{textwrap.indent(code, spec.indent)}"
        return _preceded_by(_types_left_out(code, spec), code)
    if tree is None:
        if not _CODE_START.search(code) and (indented := _INDENTED.search(code)):
            code = re.sub(f"(?m)^{indented[1]}", "", code)
        if not (start := _CODE_START.search(code)):
            return None
        code = _without_talk(code[start.start() :])
        if (tree := tree_of(code)) is None:
            return code
    if all(isinstance(node, ast.Expr) and type(node.value) is not ast.Call for node in tree.body):
        return None  # "Sorry" is Python too
    code = _without_demo(code, tree, spec)
    code = _preceded_by(_taken_for_granted(code, tree, spec), code)
    return _preceded_by(_types_left_out(code, spec), code)


def _after_label(text: str) -> str:
    """Return what follows the last "Answer:", unless the only code comes before it."""
    ends = [found.end() for found in _ANSWER_LABEL.finditer(text) if found[1]]
    rest = text[ends[-1] :] if ends else ""
    return rest if _CODE_START.search(rest) or not _CODE_START.search(text) else ""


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
        parse_python(code)
    except SyntaxError as error:
        lines = code.split("\n")
        number = min(error.lineno or 1, len(lines))
        line = lines[number - 1]
        if number > 1 and line[:1].strip() and not _CODE_START.match(line):
            shorter = "\n".join(lines[: number - 1]).rstrip()
            return shorter if tree_of(shorter) else code
    return code


def _without_demo(code: str, tree: ast.Module, spec: Spec) -> str:
    """Drop the statements that only try out what was asked for. A script keeps all of its own."""
    asked = set(defined_names(tree)) & (spec.mentioned | {spec.name})
    if not asked or isinstance(tree.body[-1], DEFINITIONS):
        return code
    definitions = [node for node in tree.body if isinstance(node, DEFINITIONS)]
    ending = tree.body[tree.body.index(definitions[-1]) + 1 :]
    # The model's own tests and `main` are demos once they are called.
    demos = {node.name for node in definitions if _is_demo(node, set())} - asked
    needed = free_names(ast.Module([n for n in definitions if n.name not in demos], []))
    kept: list[ast.stmt] = [definitions[-1]]
    for node in ending:
        stored = _names(node, ast.Store)
        sets_up = stored & (needed | asked | {"input"}) or _is_alias(node, spec)
        if _is_demo(node, set() if sets_up else asked | demos | _USERS_INPUT):
            demos |= stored - asked
        else:
            kept.append(node)
    lines = code.split("\n")[: kept[-1].end_lineno]
    dropped = {n for node in ending for n in _line_numbers(node)}
    dropped -= {n for node in kept for n in _line_numbers(node)}
    return "\n".join(line for number, line in enumerate(lines, 1) if number not in dropped)


def _is_demo(node: ast.stmt, tried: set[str]) -> bool:
    """Tell whether a statement asserts, talks to a person, or uses one of the names `tried`."""
    match node:
        case ast.FunctionDef(name) | ast.AsyncFunctionDef(name):
            return name.startswith(("test", "check")) or "input" in called_names(node)
        case ast.ClassDef():
            return False
        case ast.Assert() | ast.If(ast.Compare(ast.Name("__name__"))):
            return True
        case ast.Assign([ast.Attribute()]) | ast.Assign(value=ast.Lambda()):
            return False
    calls = (each.func for each in ast.walk(node) if isinstance(each, ast.Call))
    called = {getattr(each, "id", None) or getattr(each, "attr", None) for each in calls}
    read = {getattr(each, "attr", None) for each in ast.walk(node)} & _USERS_INPUT
    return bool(called & _DEMO_CALLS or (read | _names(node, ast.Load)) & tried)


def _is_alias(node: ast.stmt, spec: Spec) -> bool:
    """Tell whether a statement gives a function another name, which the problem uses."""
    match node:
        case ast.Assign([ast.Name(name)], ast.Name()):
            return name in spec.mentioned
    return False


def _names(node: ast.AST, use: type[ast.expr_context]) -> set[str]:
    return {n.id for n in ast.walk(node) if isinstance(n, ast.Name) and isinstance(n.ctx, use)}


def _line_numbers(node: ast.stmt) -> range:
    return range(node.lineno, (node.end_lineno or node.lineno) + 1)


def _taken_for_granted(code: str, tree: ast.Module, spec: Spec) -> list[str]:
    """Return the spec's imports, constants and helpers that the program did not repeat."""
    own, written = (*defined_names(tree), spec.name), set(code.split("\n"))
    return [
        source
        for node in (spec.tree.body if spec.tree else ())
        if isinstance(node, (ast.Import, ast.ImportFrom, ast.Assign, ast.AnnAssign, *DEFINITIONS))
        and getattr(node, "name", "") not in own
        and (source := lines_of(spec.text, node)) not in written
    ]


def _types_left_out(code: str, spec: Spec) -> list[str]:
    """Return what lets a program use the types, such as `List`, that the spec does not import."""
    if not spec.types or (tree := tree_of(code)) is None:
        return []
    missing = spec.types & free_names(tree)
    lines = ["from __future__ import annotations"] if missing - TYPES else []
    names = ", ".join(sorted(missing & TYPES))
    return lines + ([f"from typing import {names}"] if names else [])


def _preceded_by(first: list[str], code: str) -> str:
    if not first:
        return code
    code = "\n\n".join([*first, code])
    return "".join(dict.fromkeys(_FUTURE.findall(code))) + _FUTURE.sub("", code)
