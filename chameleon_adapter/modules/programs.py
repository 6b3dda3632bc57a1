"""The program generator, verifier and executor."""

import ast

from chameleon_adapter import examples, prompts
from chameleon_adapter.answers import read_answer
from chameleon_adapter.inventory import Module, module
from chameleon_adapter.numerals import cell_value
from chameleon_adapter.state import State
from tot import Context, InputError, ModelError
from tot.parsing import parse_python, read_code
from tot.sandbox import Outcome, Sandbox

_ROWS_SHOWN = 40
_MOST_ROWS_TO_COPY = 12


def program_modules(sandbox: Sandbox, repairs: int) -> list[Module]:
    """Make the three modules. Together they ask for at most `repairs` repairs."""
    if repairs < 0:
        raise InputError(f"repairs must be 0 or more, not {repairs}")

    async def ask_for_repair(state: State, error: str, ctx: Context) -> State:
        if sum(entry.key == "error" for entry in state.cache) >= repairs:
            raise ModelError(f"the program failed: {error}", kind="request")
        return await _write(state.put("error", error), ctx)

    @module(gives="program")
    async def program_generator(state: State, ctx: Context) -> State:
        """Writes a Python program. Best for arithmetic and counting."""
        return await _write(state, ctx)

    @module(needs="program", gives="check")
    async def program_verifier(state: State, ctx: Context) -> State:
        """Checks the program."""
        while fault := find_flaw(state.get("program") or ""):
            state = await ask_for_repair(state, fault, ctx)
        return state.put("check", "The program is valid Python and gives a result.")

    @module(needs="program", gives="solution", after="program_verifier")
    async def program_executor(state: State, ctx: Context) -> State:
        """Runs the program."""
        while True:
            outcome = await _execute(state, sandbox, ctx)
            solution = f"Answer: {outcome.result}"
            if outcome.error is None and read_answer(solution, state.query) is not None:
                return state.put("solution", solution)
            wanted = "one of the choices" if state.query.choices else "one clear answer"
            error = outcome.error or f"`ans` is {outcome.result!r:.80}, which is not {wanted}"
            state = await ask_for_repair(state, error, ctx)

    return [program_generator, program_verifier, program_executor]


def find_flaw(program: str) -> str | None:
    """Tell, without running it, why a program cannot give a result."""
    try:
        tree = parse_python(program)
    except SyntaxError as error:
        return f"SyntaxError: {error.msg}" + (f" (line {error.lineno})" if error.lineno else "")
    for node in ast.walk(tree):
        match node:
            case ast.Name(id="ans", ctx=ast.Store()) | ast.Name(id="print"):
                return None
    return "the program never sets `ans`"


async def _write(state: State, ctx: Context) -> State:
    [reply] = await ctx.complete(
        _prompt(state, examples.suit(ctx.model)),
        temperature=0.0,
        max_tokens=192 if ctx.model.small else 1024,
        grammar=_grammar(state.query.numeric) if ctx.model.small else None,
    )
    # Half a program may well run, and give the wrong result.
    if reply.truncated and reply.text.count("```") < 2:
        raise ModelError("the token limit cut the program short", kind="request")
    if program := read_code(reply.text, "ans"):
        return state.put("program", program)
    ctx.unparsed(reply)
    error = state.get("error")
    cause = f"the program failed ({error}), and the model" if error else "the model"
    raise ModelError(f"{cause} wrote no program", kind="request")


def _prompt(state: State, after_examples: bool) -> str | list[examples.Message]:
    parts = [prompts.problem(state, max_rows=_ROWS_SHOWN)]
    if state.query.table and len(state.query.table.rows) > _MOST_ROWS_TO_COPY:
        parts.insert(0, prompts.TABLE_VARIABLE)
    if error := state.get("error"):
        failed = state.get("program")
        parts.append(f"This program failed:\n```python\n{failed}\n```\n{error}\n{prompts.REPAIR}")
    if not after_examples:
        return "\n\n".join([prompts.PROGRAM, *parts])
    turn = {"role": "user", "content": "\n\n".join([*parts, prompts.PROGRAM_CUE])}
    return [*examples.programs(), turn]


def _grammar(numeric: bool) -> str:
    """Limit a small model to a short program. Left free, it runs out of tokens before `ans`."""
    # With no way to finish an f-string, a model that has begun one writes nonsense.
    value = r"""([^\n`#"']+ | "f\"" [^\n`"]+ "\"")""" if numeric else r"[^\n`#]+"
    rules = {
        "root": r'"```python\n" (line | block){0,12} (result block? | block) "```"',
        "name": r'([b-zA-Z] | "a" [a-mo-z_] | "an" [a-rt-z_]) [a-zA-Z0-9_]{0,40}',  # any but `ans`
        # Denied `def` or `import`, a model runs the word into a name.
        "line": r'((name " = " | "import " | "from ") [^\n`#{]+)? "\n"',
        "block": r'("for " | "while " | "if " | "def ") clause ("elif " clause){0,4} otherwise?',
        "clause": r'[^\n`#]+ ":\n" body',
        "otherwise": r'"else:\n" body',
        "body": r'("    " [^\n`#]+ "\n"){1,6}',
        "result": rf'"ans = " {value} "\n"',
    }
    return "\n".join(f"{name} ::= {rule}" for name, rule in rules.items())


async def _execute(state: State, sandbox: Sandbox, ctx: Context) -> Outcome:
    program, table = state.get("program") or "", state.query.table
    variables = {}
    if table and "table" in program:
        variables["table"] = [[cell_value(cell) for cell in row] for row in table.rows]

    key = ["program", repr(sandbox), program, variables]
    return Outcome(*await ctx.remember(key, lambda: sandbox.run(program, variables)))
