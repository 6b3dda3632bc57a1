"""Row and column lookup. The model names what to keep and code cuts, so no cell is rewritten."""

import re
from collections.abc import Callable
from dataclasses import replace

from chameleon_adapter import prompts
from chameleon_adapter.inventory import module
from chameleon_adapter.modules.language import ask
from chameleon_adapter.state import State
from chameleon_adapter.tables import Table
from tot import Context

_FEW_CELLS = 18
_SKIPPED = "The table is small, so all of it stays."
_ITEM = r"(\d{1,7})(?: ?(?:[-–]|to) ?(\d{1,7}))?"
_FILLER = re.compile(r"\b(?:rows?|columns?|and)\b|[\s,;.#*`\"'\[\]()]", re.IGNORECASE)


@module(needs="table", gives="table")
async def row_lookup(state: State, ctx: Context) -> State:
    """Keeps the rows that matter, of a long table."""
    table = state.query.table
    assert table is not None
    if len(table.rows) <= 4 or len(table.rows) * table.width < _FEW_CELLS:
        return state.put("table", _SKIPPED)
    header, *rows = table.show().split("\n")
    listing = "\n".join([header, *(f"Row {number}: {row}" for number, row in enumerate(rows, 1))])
    return await _look_up(state, ctx, prompts.ROWS, listing, len(rows), table.with_rows)


@module(needs="table", gives="table")
async def column_lookup(state: State, ctx: Context) -> State:
    """Keeps the columns that matter, of a wide table."""
    table = state.query.table
    assert table is not None
    if table.width <= 2 or len(table.rows) * table.width < _FEW_CELLS:
        return state.put("table", _SKIPPED)
    columns = enumerate(zip(*table.rows[:6], strict=True), 1)
    listing = "\n".join(f"Column {number}: {' | '.join(cells)}" for number, cells in columns)
    return await _look_up(
        state,
        ctx,
        prompts.COLUMNS,
        listing,
        table.width,
        lambda numbers: table.with_columns(number - 1 for number in numbers),
    )


def read_selection(reply: str, count: int) -> list[int] | None:
    """Read numbers from 1 to `count`, such as `2, 5-7` or `all`, from a line that holds no more."""
    for line in reversed(reply.splitlines()):
        line = line.rpartition(":")[2]
        rest = _FILLER.sub("", re.sub(_ITEM, " ", line)).casefold()
        spans = {(int(first), int(last or first)) for first, last in re.findall(_ITEM, line)}
        if rest == "all":
            return list(range(1, count + 1))
        if spans and not rest:
            if not all(1 <= first <= last <= count for first, last in spans):
                return None
            return sorted({number for first, last in spans for number in range(first, last + 1)})
    return None


async def _look_up(
    state: State,
    ctx: Context,
    instruction: str,
    listing: str,
    count: int,
    cut: Callable[[list[int]], Table],
) -> State:
    problem = f"{listing}\n{prompts.question(state.query)}"
    reply = await ask(ctx, instruction, problem, small_tokens=24)
    numbers = read_selection(reply.finished_text, count)
    if numbers is None:
        ctx.unparsed(reply)
        return state.put("table", "No selection could be read, so all of the table stays.")
    table = cut(numbers)
    return replace(state, query=replace(state.query, table=table)).put("table", table.show(30))
