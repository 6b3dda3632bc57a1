"""Programs for the command line and the benchmarks. Hidden tests go into the answer key."""

import ast
import json
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import NonNegativeInt, PositiveFloat, PositiveInt

from tot import Domain, Grade, InputError, Model, ModelError, Problem, Result, RunTests, Task
from tot.reading import read_text
from tot.sandbox import DefaultSandbox, Sandbox, Workspace
from tot_tasks.code.mending import Project, mend_task
from tot_tasks.code.source import called_names, defined_names, name_under_test, tree_of
from tot_tasks.code.spec import read_spec
from tot_tasks.code.task import Code
from tot_tasks.optimize.folder import FolderDomain

_TESTS_A_RUN = 12  # `RunTests` gives one test this part of a workspace's time


class CodeDomain(FolderDomain):
    """Write a Python program. INPUT says what: in words, or as a signature and a docstring.

    With --start, fix those files until the project's tests pass. The result is new files and a
    diff, and your files are never changed.
    """

    problem_columns = ("spec", "prompt", "text", *Domain.problem_columns)
    answer_columns = ("hidden_tests", "test")

    tests: Path | None = None
    """A file of asserts, or of tests for pytest or unittest. It sees the program's names.
    With --start: the project's tests, as pytest takes them (default: all that it finds)."""
    examples_as_tests: bool = True
    """Count the examples in a docstring as tests."""
    samples: PositiveInt = 10
    """The most programs to sample, besides repairs."""
    repairs: NonNegativeInt | None = None
    """How many times in a row a failing program goes back to the model (2; 0 for a small one)."""
    test_seconds: PositiveFloat = 5.0
    """The CPU time that one test may take."""

    def task(self, input: Any) -> Task[Any]:
        """Build the search for one problem."""
        if not self.start:
            return self._code(input)
        workspace = self._workspace()
        self._read_sources(input)
        settings = self._digest(workspace), self.start, self.tests, self.test_seconds, workspace
        return mend_task(
            input["spec"],
            self.start,
            self.tests or (),
            context=self.context,
            samples=self.samples,
            workspace=workspace,
            test_seconds=self.test_seconds,
            run_id=json.dumps(settings, default=str),
        )

    def _code(self, input: Any) -> Code:
        return Code(
            input["spec"],
            input.get("tests"),
            examples=self.examples_as_tests,
            samples=self.samples,
            repairs=self.repairs,
            sandbox=self._sandbox(),
        )

    def _sandbox(self) -> Sandbox | Workspace:
        if self.sandbox:
            return DefaultSandbox(seconds=self.test_seconds)
        return Workspace(None, seconds=_TESTS_A_RUN * self.test_seconds, sandbox=False)

    def parse(self, text: str) -> Problem:
        """Take the text as the spec, with the tests of `--tests`."""
        if not text.strip():
            raise InputError("no problem was given")
        if self.start:
            if self.repairs is not None:
                raise InputError("with --start every version is a repair, so give --samples")
            files = self._digest(self._workspace())
            return self._checked(Problem({"spec": text.strip(), "files": files}))
        for name, field in FolderDomain.model_fields.items():
            if name != "sandbox" and getattr(self, name) != field.default:
                raise InputError(f"--{name.replace('_', '-')} needs --start FILE")
        if self.tests is not None and self.tests.is_dir():
            raise InputError(f"{self.tests} is a folder; name the file to fix with --start FILE")
        tests = {} if self.tests is None else {"tests": read_text(self.tests)}
        return Problem({"spec": read_spec(text).text, **tests})

    def parse_record(self, value: Any) -> Problem:
        """Also take a row of HumanEval or MBPP, or one with `tests` that the search may see."""
        problem = super().parse_record(value)
        if not isinstance(value, dict):
            return problem
        posed, hidden = dict(problem.input), _source(value, *self.answer_columns)
        # Tests that were named as the answer key are not for the search to see.
        if tests := "" if "tests" in self.answer_columns else _source(value, "tests"):
            posed["tests"] = "\n".join(filter(None, [posed.get("tests"), tests]))
        if listed := _source(value, "test_list"):
            listed = "\n".join([_source(value, "test_imports", "test_setup_code"), listed])
            posed["spec"] = _as_stub(posed["spec"], listed, _source(value, "code"))
            hidden = "\n".join(filter(None, [listed, hidden]))  # MBPP+ has both
        if value.get("entry_point") and _leaves_check_uncalled(hidden):
            hidden += f"\ncheck({value['entry_point']})"
        if self.start and (hidden or tests):
            raise InputError("with --start the tests are the project's, so a row may have none")
        if hidden:  # refuse them now, rather than after the search is paid for
            RunTests(hidden, sandbox=self._sandbox())
        return replace(
            problem, input=posed, id=str(value.get("task_id", "")), expected=hidden or None
        )

    def read(self, path: Path) -> Iterable[Problem | InputError]:
        """Read a file of problems. A Python or Markdown file is one problem."""
        if path.suffix.lower() in (".py", ".md"):
            return [self._checked(replace(self.parse(read_text(path)), id=path.stem))]
        return super().read(path)

    async def grade(self, problem: Problem, answer: str, model: Model) -> Grade:
        """Run the hidden tests in the sandbox; for a problem that has none, its own."""
        if self.start:
            project = Project(self._workspace(), self.start, self.tests or (), self.test_seconds)
            report = await project.test(answer)
        elif tests := problem.expected or self._code(problem.input).tests:
            report = await RunTests(tests, sandbox=self._sandbox()).report(answer)
        else:
            raise InputError(f"problem {problem.id} has no tests to grade by")
        if report.untested:
            raise ModelError(f"a program could not be graded, as {report.untested}", kind="request")
        return Grade(all(report.passed))

    def deliver(self, problem: Problem, result: Result) -> Mapping[str, str]:
        """Write the fixed files and their diff; or, named as unverified, those that came closer."""
        if not self.start or result.value is None:
            return {}
        if result.verified:
            return self._write(problem, result.state)
        is_closer = result.value > (result.nodes[0].metric or 0)
        files = self._write(problem, result.state) if is_closer else {}
        unverified = {f"unverified_{name}": text for name, text in files.items()}
        return unverified | {"tests": "\n".join(result.best.verdicts)}


def _source(row: dict[str, Any], *names: str) -> str:
    """Join the Python source in these fields, each of which is text or a list of lines."""
    lines = []
    for name in names:
        value = row.get(name) or []
        for line in value if isinstance(value, list) else [value]:
            if not isinstance(line, str):
                raise InputError(f"{name} must be Python source or a list of it, not {value!r:.60}")
            lines.append(line)
    source = "\n".join(lines)
    match (tree := tree_of(source)) and tree.body:
        case [ast.Expr(ast.List(items))]:  # a list in a CSV cell would pass as one harmless test
            return "\n".join(str(item.value) for item in items if isinstance(item, ast.Constant))
    return source


def _leaves_check_uncalled(tests: str) -> bool:
    tree = tree_of(tests)
    return tree is not None and "check" in set(defined_names(tree)) - set(called_names(tree))


def _as_stub(text: str, tests: str, solution: str) -> str:
    """Give an MBPP problem the signature that its tests call, and nothing else of them."""
    if (tree := tree_of(tests)) is None:
        return text
    reference = tree_of(solution)
    functions = {
        node.name: ast.unparse(node.args)
        for node in (reference.body if reference else ())
        if isinstance(node, ast.FunctionDef)
    }
    asserts = ast.Module([node for node in tree.body if isinstance(node, ast.Assert)], [])
    name = next((name for name in called_names(asserts) if name in functions), None)
    if (name := name or name_under_test(tests)) is None:
        return text
    stub = ast.parse(f"def {name}({functions.get(name, '*args')}): ...")
    assert isinstance(stub.body[0], ast.FunctionDef)
    stub.body[0].body = [ast.Expr(ast.Constant(text))]
    return ast.unparse(stub)
