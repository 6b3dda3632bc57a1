"""Asking the model for programs, repairs and tests."""

import ast
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any

from tot import Completion, Context
from tot_tasks.code.reading import read_program
from tot_tasks.code.source import PARSE_ERRORS, called_names, tree_of
from tot_tasks.code.spec import Spec

MAX_TOKENS = 2048

_TEMPERATURE = 0.7
_SMALL_PROGRAM_TOKENS = 256
_SMALL_TEST_TOKENS = 100
_TESTS_A_SAMPLE = 5
_TESTS_SHOWN = 4_000
# After the function, a small model goes on to demonstrate it.
_END_OF_FUNCTION = ("```", "\nprint(", "\nassert ", "\n#")
_ASSERT = re.compile(r"^[ \t]*(?=assert\b)", re.MULTILINE)


@dataclass(frozen=True)
class ProgramWriter:
    """Writes for one problem. The model is shown the user's `tests`, and may use `packages`."""

    spec: Spec
    tests: str = ""
    packages: Sequence[str] = ()

    @property
    def question(self) -> str:
        """The problem as one prompt."""
        return f"{self._problem}\n\n{self._form}"

    @property
    def _form(self) -> str:
        allowed = " and ".join(["the standard library", *self.packages])
        return f"Reply with the whole program in one ```python block. Use only {allowed}."

    @property
    def _problem(self) -> str:
        if self.spec.tree is None:
            return f"Write Python code for this task.\n\n{self.spec.text}{self._must_pass}"
        return f"Complete this Python code.\n\n{_fenced(self.spec.text)}{self._must_pass}"

    @property
    def _must_pass(self) -> str:
        if not self.tests:
            return ""
        shown = self.tests.strip()
        if len(shown) > _TESTS_SHOWN:
            shown = shown[:_TESTS_SHOWN].rpartition("\n")[0] + "\n# and more"
        return f"\n\nIt must pass these tests:\n\n{_fenced(shown)}"

    async def programs(self, ctx: Context, first: int, count: int) -> list[str]:
        """Return the programs in `count` samples, numbered from `first`. Sample 0 is greedy."""
        prompt, prefill = self.question, ""
        options: dict[str, Any] = {"max_tokens": MAX_TOKENS}
        if self.spec.stub and _takes_prefill(ctx):
            # The stub is the start of the reply, so the model pays for none of it again.
            prompt = f"Write the Python function `{self.spec.name}`.{self._must_pass}"
            prefill = f"```python\n{self.spec.stub}"
            options = {"max_tokens": _SMALL_PROGRAM_TOKENS, "stop": _END_OF_FUNCTION}
        greedy = int(first == 0)
        replies: list[Completion] = []
        for n, temperature in ((greedy, 0.0), (count - greedy, _TEMPERATURE)):
            if n:
                options |= {"temperature": temperature, "prefill": prefill or None}
                replies += await ctx.complete(prompt, n, partial=True, **options)
        return self._read(replies, prefill, ctx)

    async def repair(self, ctx: Context, program: str, failures: Sequence[str]) -> list[str]:
        """Return the model's repair of a program, if it gives one."""
        report = "\n\n".join(failures)
        prompt = (
            f"{self._problem}\n\nThis program is wrong:\n\n{_fenced(program)}\n\n"
            f"It fails like this:\n\n{report}\n\n"
            f"Name the mistake in one sentence, and correct it. {self._form}"
        )
        replies = await ctx.complete(
            prompt, partial=True, temperature=_TEMPERATURE, max_tokens=MAX_TOKENS
        )
        return self._read(replies, "", ctx)

    async def write_tests(self, ctx: Context, name: str, count: int) -> list[str]:
        """Return the asserts about `name` in `count` samples. The model sees no program."""
        about = self.spec.text if self.spec.tree is None else _fenced(self.spec.text)
        prompt = (
            f"{about}\n\nWrite {_TESTS_A_SAMPLE} tests for `{name}`, each one line of the form "
            f"`assert {name}(...) == ...`, on small inputs. Do not write `{name}` itself."
        )
        prefill = f"```python\nassert {name}(" if _takes_prefill(ctx) else ""
        replies = await ctx.complete(
            prompt,
            count,
            partial=True,
            temperature=_TEMPERATURE,
            max_tokens=_SMALL_TEST_TOKENS if prefill else MAX_TOKENS,
            prefill=prefill or None,
            stop=("```",) if prefill else (),
        )
        tests = []
        for reply in replies:
            if not (found := read_asserts(prefill + reply.finished_text, name)):
                ctx.unparsed(reply)
            tests += found
        return tests

    def _read(self, replies: Sequence[Completion], prefill: str, ctx: Context) -> list[str]:
        programs = []
        for reply in replies:
            text = reply.finished_text
            if text.strip() and (program := read_program(prefill + text, self.spec)):
                programs.append(program)
            else:
                ctx.unparsed(reply)
        return programs


def read_asserts(reply: str, name: str) -> list[str]:
    """Return the first few whole asserts that call `name`, without their messages."""
    found = (_first_assert(part, name) for part in _ASSERT.split(reply)[1:])
    return list(islice(filter(None, found), _TESTS_A_SAMPLE))


def _first_assert(text: str, name: str) -> str | None:
    lines = text.split("\n", 12)[:12]
    trees = (tree_of("\n".join(lines[:count])) for count in range(1, len(lines) + 1))
    match next((tree.body for tree in trees if tree), None):
        case [ast.Assert(test), *_] if name in called_names(test):
            with suppress(*PARSE_ERRORS):
                return f"assert {ast.unparse(test)}"
    return None


def _takes_prefill(ctx: Context) -> bool:
    return ctx.model.small and "prefill" in ctx.model.supports


def _fenced(code: str) -> str:
    return f"```python\n{code}\n```"
