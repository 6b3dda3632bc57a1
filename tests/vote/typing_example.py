"""What a type checker must infer. `mypy --strict` checks this file; it is not run."""

from typing import Any, Literal, assert_type

from pydantic import BaseModel

from tot import Result, Task, answer_task, solve, solve_sync, stream


class Invoice(BaseModel):
    total: float


async def typed(task: Task[Any]) -> Result:
    assert_type((await solve(answer_task("?", output=Invoice))).output, Invoice | None)
    assert_type(solve_sync(answer_task("?", output=list[int], k=3)).output, list[int] | None)
    assert_type(answer_task("?", output=Invoice).replace(title=""), Task[Any, Invoice])
    assert_type(answer_task("?", output={"type": "integer"}), Task[Any])
    assert_type(answer_task("?", output=Literal["a", "b"]), Task[Any, Literal["a", "b"]])
    assert_type(answer_task("?", output=Invoice | int), Task[Any, Invoice | int])
    assert_type(answer_task("?"), Task[Any])
    async with stream(answer_task("?", output=int)) as run:
        assert_type(run.result.output, int | None)
    return await solve(task)
