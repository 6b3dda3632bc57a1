"""A simulated search of any size, with prompts and replies of a real one's length."""

from random import Random

from tot import BFS, Budget, FunctionModel, Price, Propose, Request, Task, Thought, Value
from tot.run import SolveOptions

_BRANCHES = 8
_LEVELS = 6
_RULES = "Here are the rules of the puzzle, and a worked example of one step. " * 15


def large_search(nodes: int) -> tuple[Task[str], SolveOptions]:
    """Return a task, and the options under which its tree ends with `nodes` nodes."""
    task = Task[str](
        root="0",
        depth=_LEVELS + 3,
        generator=Propose[str](
            lambda state: f"{_RULES}\nGo on from {state}", step=lambda _, line: Thought(line, line)
        ),
        evaluator=Value[str](lambda state: f"{_RULES}\nJudge {state}"),
        title=f"A simulated search of {nodes:,} nodes",
    )
    return task, {
        "strategy": BFS(b=nodes // (_BRANCHES * _LEVELS)),
        "model": FunctionModel(_reply, name="simulated", price=Price(1, 2)),
        "budget": Budget(nodes=nodes),
    }


def _reply(request: Request) -> str:
    last_line = request.prompt.rpartition("\n")[2]
    random = Random(last_line)
    if last_line.startswith("Judge"):
        working = " ".join(str(random.randrange(1000)) for _ in range(60))
        return f"{working}\n{random.choice(['sure', 'likely', 'likely', 'impossible'])}"
    return "\n".join(f"move to square {random.randrange(10**9)}" for _ in range(_BRANCHES))
