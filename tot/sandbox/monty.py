"""The portable sandbox: Monty, a Python interpreter that has no way to reach its host."""

import ast
from collections.abc import Mapping
from contextlib import AsyncExitStack
from typing import Any

import anyio

from tot.sandbox.base import Outcome, Sandbox

_READ_RESULT = """\
try:
    _result = None if ans is None else f"{{ans}}"[:{length}]
except NameError:
    _result = None
_result"""


class MontySandbox(Sandbox):
    """Runs most of Python, on any system, in a worker process of its own."""

    async def run(self, code: str, variables: Mapping[str, Any] | None = None) -> Outcome:
        """Run `code` in a new interpreter."""
        import pydantic_monty as monty

        printed = monty.CollectString(max_bytes=4 * self.characters)
        limits = monty.ResourceLimits(
            max_feed_duration_secs=self.seconds, max_memory=self.megabytes * 2**20
        )
        exits = AsyncExitStack()
        try:
            pool = monty.AsyncMonty(max_processes=1, request_timeout=self.seconds + 2)
            await exits.enter_async_context(pool)
            session = await exits.enter_async_context(
                pool.checkout(limits=limits, os_policy={"sleep": "zero"})
            )
            await session.feed_run(
                wrap_methods(code), inputs=dict(variables or {}), print_callback=printed
            )
            result = await session.feed_run(
                _READ_RESULT.format(length=self.characters + 1), print_callback=printed
            )
        except monty.MontyCrashedError as error:
            return self._too_slow() if error.timed_out else self._too_big()
        except monty.MontyError as error:
            return self._failure(error.exception(), str(error))
        finally:
            with anyio.CancelScope(shield=True):
                await exits.aclose()
        return self._outcome(result if isinstance(result, str) else None, printed.output)

    def _failure(self, error: BaseException, message: str) -> Outcome:
        if isinstance(error, TimeoutError):
            return self._too_slow()
        if isinstance(error, MemoryError):
            # The cap on printing is reported as a lack of memory too.
            is_output = f"> {4 * self.characters} bytes" in message
            return self._too_long() if is_output else self._too_big()
        return Outcome(error=f"{type(error).__name__}: {error}"[:500])


def wrap_methods(code: str) -> str:
    """Turn `key=prices.get` into a lambda, since Monty has no methods as values."""
    try:
        tree = ast.parse(code)
        for call in [node for node in ast.walk(tree) if isinstance(node, ast.Call)]:
            for keyword in call.keywords:
                if keyword.arg == "key":
                    keyword.value = _as_lambda(keyword.value)
            if isinstance(call.func, ast.Name) and call.func.id in ("map", "filter") and call.args:
                call.args[0] = _as_lambda(call.args[0])
        return ast.unparse(tree)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return code  # the sandbox will say what is wrong with it


def _as_lambda(function: ast.expr) -> ast.expr:
    if not isinstance(function, ast.Attribute):
        return function
    if isinstance(function.value, ast.Name) and function.value.id in ("str", "list", "dict", "set"):
        return ast.parse(f"lambda _it, *_args: _it.{function.attr}(*_args)", mode="eval").body
    # The outer lambda works out the method's owner once, as Python would.
    source = f"(lambda _it: lambda *_args: _it.{function.attr}(*_args))"
    return ast.Call(ast.parse(source, mode="eval").body, [function.value], [])
