"""The script behind `algebra.AlgebraProcess`: a line of JSON in, a line of JSON out.

It enforces its own limits and ends when its input closes, so it cannot outlast its parent by more
than one request. It imports nothing from tot.
"""

import cmath
import faulthandler
import json
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from typing import Any

if sys.platform != "win32":
    import resource
    import signal

_MAX_BYTES = 1 << 30
_MAX_SECONDS = 60  # by the clock, for a machine so busy that the processor time never adds up
_MAX_EXPONENT = 100_000


def serve(cpu_seconds: float) -> None:
    """Answer requests until the input closes."""
    if sys.platform != "win32":
        signal.signal(signal.SIGPROF, signal.SIG_DFL)
        with suppress(ValueError, OSError):  # macOS has no such limit
            resource.setrlimit(resource.RLIMIT_AS, (_MAX_BYTES, _MAX_BYTES))
    try:
        with _limited(_MAX_SECONDS):
            # Lazy imports and the parser's tables must not count against the first request.
            _same(r"\frac{\sqrt{2}}{2} + (x + 1)^2", r"x^2 + \sin(\pi x)")
            _forbid_eval()
    except ImportError as error:
        print(error, flush=True)
        return
    print("ready", flush=True)
    for line in sys.stdin:
        name, *expressions = json.loads(line)
        reply: object = None
        # sympy raises errors of every kind.
        with _limited(cpu_seconds), suppress(Exception):
            reply = _value(*expressions) if name == "value" else _same(*expressions)
        print(json.dumps(reply), flush=True)


@contextmanager
def _limited(cpu_seconds: float) -> Iterator[None]:
    """End this process if the block overruns. Both timers fire even inside one long C call."""
    if sys.platform == "win32":
        faulthandler.dump_traceback_later(3 * cpu_seconds, exit=True)
    else:
        faulthandler.dump_traceback_later(_MAX_SECONDS, exit=True)
        # Processor time, so that a busy machine gives the same answers as an idle one.
        signal.setitimer(signal.ITIMER_PROF, cpu_seconds)
    yield
    faulthandler.cancel_dump_traceback_later()
    if sys.platform != "win32":
        signal.setitimer(signal.ITIMER_PROF, 0)


def _forbid_eval() -> None:
    """Sympy hands any string that it meets to `eval`. Let it read only numbers and names."""
    import sympy
    from sympy.parsing import sympy_parser

    def read_atom(text: str, *_: object, **__: object) -> Any:
        if text.isidentifier():
            return sympy.Symbol(text)
        return sympy.Float(text) if "." in text else sympy.Rational(text)

    sympy_parser.parse_expr = read_atom
    del sympy_parser.eval_expr


@lru_cache(maxsize=4096)
def _parse(latex: str) -> Any:
    import sympy
    from math_verify import LatexExtractionConfig, LatexNormalizationConfig, parse

    # Its rule for units would drop the t of 4t.
    rules = LatexNormalizationConfig(units=False, malformed_operators=True, nits=True, boxed="none")
    [expression] = parse(
        f"${latex}$",
        [LatexExtractionConfig(normalization_config=rules)],
        fallback_mode="no_fallback",
        extraction_mode="first_match",
        parsing_timeout=None,
    )
    # From the inside out, so that a tower of powers is refused before it is worked out.
    for part in sympy.postorder_traversal(expression):
        grows = isinstance(part, sympy.Pow | sympy.factorial | sympy.exp)
        if grows and part.args[-1].is_number and abs(part.args[-1].evalf()) > _MAX_EXPONENT:
            raise OverflowError(latex)
    return expression


def _value(latex: str) -> list[float]:
    """Work an expression out, with a fixed number between 0.5 and 1 for each variable."""
    import sympy

    expression = _parse(latex)
    with suppress(TypeError, ValueError, AttributeError, ArithmeticError):
        variables = expression.free_symbols
        if variables and expression.has(sympy.Sum, sympy.Product, sympy.Integral, sympy.Limit):
            return []
        point = {each: 0.5 + zlib.crc32(each.name.lower().encode()) / 2**33 for each in variables}
        if isinstance(expression, sympy.Expr):
            value = complex(expression.evalf(subs=point or None, chop=True))
            return [value.real, value.imag] if cmath.isfinite(value) else []
    return []


def _same(a: str, b: str) -> bool:
    from math_verify import verify

    # One way round, it would take 2x + z = 1 for 1.
    return all(
        verify(_parse(key), _parse(answer), allow_set_relation_comp=True, timeout_seconds=None)
        for key, answer in ((a, b), (b, a))
    )


if __name__ == "__main__":
    serve(float(sys.argv[1]))
