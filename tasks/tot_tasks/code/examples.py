"""The examples in a docstring, as tests. One that cannot be read for sure is left out."""

import ast
import doctest
import re
from collections.abc import Iterator
from contextlib import suppress

from tot.parsing import parse_python
from tot_tasks.code.source import DEFINITIONS, PARSE_ERRORS, tree_of
from tot_tasks.code.spec import Spec

# Not a lone "=", which is as often part of a mathematical definition.
_GIVES = r"#? *(?:=+>|==|-+>|➞|→|⇒|(?:should )?returns?:?)"
_LONGEST_LINE = 2_000


def example_tests(spec: Spec) -> list[str]:
    """Return a test for each doctest, and for each line such as `f(2) == 4` or `f(2) -> 4`."""
    texts = [spec.text]
    if spec.tree is not None:
        owners = (node for node in ast.walk(spec.tree) if isinstance(node, DEFINITIONS))
        texts = [text for owner in owners if (text := ast.get_docstring(owner))]
    tests: list[str] = []
    for text in texts:
        tests += _doctests(text)
        if spec.name is not None:
            stated = _stated_results(text, spec.name)
            tests += [test for test in dict.fromkeys(stated) if test not in tests]
    return tests


def _doctests(text: str) -> Iterator[str]:
    setup = ""
    # One at a time, as the parser refuses a whole text for one line's indentation.
    for part in re.split(r"^(?=[ \t]*>>> )", text, flags=re.MULTILINE)[1:]:
        lines = (line.strip() for line in part.split("\n"))
        with suppress(ValueError):
            for example in doctest.DocTestParser().get_examples("\n".join(lines))[:1]:
                if example.options.get(doctest.SKIP) or not (tree := tree_of(example.source)):
                    continue
                if test := _as_test(tree, example):
                    yield setup + test
                    setup = ""
                elif tree.body:  # later examples may depend on what it does
                    setup += f"{ast.unparse(tree)}\n"


def _as_test(tree: ast.Module, example: doctest.Example) -> str | None:
    source, want = ast.unparse(tree), example.want.strip()
    match tree.body:
        case [ast.Assert()]:
            return source
        case [ast.Expr(ast.Call(ast.Name("print")))]:
            return None
        case [ast.Expr()] if raised := re.match(r"(?:\w+\.)*(\w+)", example.exc_msg or ""):
            return (
                f"try:\n    {source}\nexcept {raised[1]}:\n    pass\n"
                f"else:\n    raise AssertionError('expected {raised[1]}')"
            )
        case [ast.Expr(value)]:
            first_line = want.partition("\n")[0]  # prose may follow with no blank line
            if (wanted := _literal(want) or _literal(first_line)) is not None:
                return ast.unparse(ast.Assert(ast.Compare(value, [ast.Eq()], [wanted])))
            if isinstance(value, ast.Compare):
                return f"assert {source}"
            if re.fullmatch(r"\w+\(.*\)", first_line) and "..." not in first_line:
                return f"assert repr({source}) == {first_line!r}"
    return None


def _stated_results(text: str, name: str) -> Iterator[str]:
    start = r"(?:>>>|[-*•]|\d+[.)]|assert|(?:for )?(?:examples?|e\.g\.)[ \d]*[:,]?|\s)*"
    form = re.compile(rf"(?i:{start})`?({re.escape(name)}\(.*?\))`?\s*{_GIVES}\s*`?(.+?)`?[.,]?")
    for line in text.split("\n"):
        if len(line) <= _LONGEST_LINE and (found := form.fullmatch(line.strip())):
            call, wanted = tree_of(found[1]), _literal(found[2])
            match call and call.body:
                case [ast.Expr(ast.Call(_, arguments, keywords) as value)] if wanted is not None:
                    given = [*arguments, *(keyword.value for keyword in keywords)]
                    if all(_literal(ast.unparse(argument)) for argument in given):
                        yield ast.unparse(ast.Assert(ast.Compare(value, [ast.Eq()], [wanted])))


def _literal(text: str) -> ast.expr | None:
    with suppress(TypeError, *PARSE_ERRORS):
        match parse_python(text.strip()).body:
            case [ast.Expr(value)]:
                ast.literal_eval(value)
                constants = (node for node in ast.walk(value) if isinstance(node, ast.Constant))
                return None if any(each.value is ... for each in constants) else value
    return None
