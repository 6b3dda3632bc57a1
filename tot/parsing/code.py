"""The program in a reply, and looking at Python source without running it."""

import ast
import builtins
import re
import textwrap
import threading
import warnings
from collections.abc import Collection
from contextlib import suppress

from tot.parsing.markup import fenced_blocks

_PYTHON = ("", "py", "py3", "python", "python3")
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_IMPORTS = (ast.Import, ast.ImportFrom)
_MOST_BLOCKS = 50
_BUILT_IN = frozenset(vars(builtins))
_filters = threading.Lock()  # the warning filters are global, and callbacks run in threads

_LONG_STRING = re.compile(r"\"\"\".*?\"\"\"|'''.*?'''", re.DOTALL)
# While fences are looked for, these private characters stand for the marks inside strings.
_HIDE, _SHOW = str.maketrans("`~", "\ue0f0\ue0f1"), str.maketrans("\ue0f0\ue0f1", "`~")
_CODE_LINE = re.compile(r"^(?:def |class |import |from \S+ import |\w+ = |[ \t]+return\b)", re.M)
_FUTURE = re.compile(r"^from __future__ import .*\n?", re.MULTILINE)
_STARTS_CODE = "(?:def|class|import|from) "
_INLINE_BLOCK = re.compile(rf"[\w ,:.]*+```(?:py\w*+ )?({_STARTS_CODE}[^`\n]*+)```[^`\n]*+")
_QUOTED_BLOCK = re.compile(r"^ *+>[> ]*+(?:```|~~~).*+(?:\n *+>.*+)*+", re.MULTILINE)
# Fences that Markdown would miss. Each match is replaced by its groups, a line each.
_MISPLACED_FENCES = (
    # Here it is: ```python def f(): ...```
    re.compile(rf"^([^`\n]*+)(```py\w*+) ++({_STARTS_CODE}[^`\n]*+)(```)?$", re.M),
    #     return n``` That is all.
    re.compile(r"^([ \t]++return [^`#'\"\n]*+)(```) [^`\n]*+$", re.M),
    # Here it is: ```python          or          return n```          but not in a comment
    re.compile(r"^(?![ \t>]*+``)((?:##++ )?(?:[^`#\n]|`(?!``)|#(?! ))++)(`{3,}+\w*+) *+$", re.M),
    # ``` That is all.
    re.compile(r"^([ \t]*+```) *+(?!(?i:py))([A-Z][\w']*+[ ,.!:][^`\n]*+)$", re.M),
)


def read_code(text: str, name: str | None = None, *, also: Collection[str] = ()) -> str:
    """Return the code in a reply: a fenced block, or all of a reply that has none.

    A block marked as Python, or not marked, goes before one in another language. Of several, it
    is the last that defines or assigns `name`, so that a correction wins and a usage example does
    not; otherwise the first, or a later one that builds on it. Other blocks are added if they
    define what it needs, or a function or class named in `also`. The code is dedented, and a
    block left open runs to the end.
    """
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    hidden = _LONG_STRING.sub(lambda string: string[0].translate(_HIDE), text)
    # If that gives no program, the quotes were stray ones, and the fences between them are real.
    if hidden != text and tree_of(code := _program(hidden, name, also).translate(_SHOW)):
        return code
    return _program(text, name, also)


def _program(text: str, name: str | None, also: Collection[str]) -> str:
    blocks = [textwrap.dedent(block).strip("\n").rstrip() for block in _blocks(text)]
    if len(blocks) == 1:
        return blocks[0]
    del blocks[_MOST_BLOCKS // 2 : -_MOST_BLOCKS // 2]
    trees = {place: tree for place, block in enumerate(blocks) if (tree := tree_of(block))}
    main = _main_block(blocks, trees, name)
    if main not in trees or not (parts := _helpers(blocks, trees, main, also)):
        return blocks[main]
    parts[main] = blocks[main]
    order = sorted(parts, key=lambda place: (not _only_imports(trees[place]), place))
    code = "\n\n".join(parts[place] for place in order)
    return "".join(_FUTURE.findall(code)) + _FUTURE.sub("", code)


def _blocks(text: str) -> list[str]:
    """Return the blocks of Python; else those in any language; else the text before any fence."""
    if "```" not in text and "~~~" not in text:
        return [text]
    if inline := _INLINE_BLOCK.fullmatch(text):
        return [inline[1]]
    text = _QUOTED_BLOCK.sub(lambda quote: re.sub(r"(?m)^ *>(?: ?>)*", "", quote[0]), text)
    for pattern in _MISPLACED_FENCES:
        text = pattern.sub(lambda line: "\n".join(filter(None, line.groups())), text)
    # A reply that goes on from a fence in the prompt has only the closing one.
    before, _, rest = text.partition("```\n")
    if "```" not in before and text.count("```") % 2 and _CODE_LINE.search(before):
        text = f"```\n{before}```\n{rest}"
    blocks = list(fenced_blocks(text))
    filled = [block for block in blocks if block.content.strip()]
    python = [block for block in filled if block.language in _PYTHON]
    end = blocks[0].start if blocks else None
    return [block.content for block in python or filled] or [text[:end]]


def _main_block(blocks: list[str], trees: dict[int, ast.Module], name: str | None) -> int:
    if name is not None:
        # A block with a syntax error may still be the program, and one to repair.
        defines = re.compile(r"\b(?:def|class) {0}\b|\b{0} ?=(?!=)".format(re.escape(name)))
        for place, block in reversed(list(enumerate(blocks))):
            if name in _own_names(trees[place]) if place in trees else defines.search(block):
                return place
    main, known = 0, global_names(trees[0]) if 0 in trees else set()
    for place, tree in trees.items():
        new = {each for each in _defined(tree) - known if not each.lower().startswith("test")}
        if new - {"main"} and known & free_names(tree):
            main, known = place, known | global_names(tree)
    return main


def _helpers(
    blocks: list[str], trees: dict[int, ast.Module], main: int, also: Collection[str]
) -> dict[int, str]:
    """Return the other blocks that the main one needs, each without the demo at its end."""
    sources = {name: place for place, tree in trees.items() for name in global_names(tree)}
    # A definition counts before the import of that name in a usage example.
    sources |= {name: place for place, tree in trees.items() for name in _own_names(tree)}
    asked = {name for tree in trees.values() for name in _defined(tree) if name in also}
    known, wanted = global_names(trees[main]), free_names(trees[main]) | asked
    parts = {}
    while missing := sorted((wanted - known) & sources.keys()):
        place = sources[missing[0]]
        body = list(trees[place].body)
        functions = ast.Module([node for node in body if isinstance(node, _DEFINITIONS)], [])
        values = (wanted | free_names(functions)) - _defined(functions)
        while len(body) > 1 and not _is_needed(body[-1], values):
            body.pop()
        parts[place] = "\n".join(blocks[place].split("\n")[: body[-1].end_lineno])
        known |= global_names(trees[place])
        wanted |= free_names(ast.Module(body, []))
    return parts


def _is_needed(statement: ast.stmt, values: set[str]) -> bool:
    """Tell whether a statement defines something, or may set or change one of `values`."""
    match statement:
        case ast.Assert() | ast.Expr(ast.Call(ast.Name("print"))):
            return False
    names = {node.id for node in ast.walk(statement) if isinstance(node, ast.Name)}
    return isinstance(statement, _DEFINITIONS + _IMPORTS) or bool(names & values)


def _defined(tree: ast.Module) -> set[str]:
    return {node.name for node in tree.body if isinstance(node, _DEFINITIONS)}


def _own_names(tree: ast.Module) -> set[str]:
    return global_names(ast.Module([n for n in tree.body if not isinstance(n, _IMPORTS)], []))


def _only_imports(tree: ast.Module) -> bool:
    return all(isinstance(node, _IMPORTS) for node in tree.body)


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
        if not isinstance(node, (*_DEFINITIONS, ast.Lambda)):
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
