"""Questions about tables: one chain of thought, a plain vote, and Chameleon with its planner."""

from functools import partial
from pathlib import Path

from benchmarks.live.common import Outcome, Outcomes, graded, output_tokens, run_method
from benchmarks.replay.tabmwp import read_problems
from chameleon_adapter import TabMWPDomain
from tot import Model, Problem, solve

_FIRST = 126  # the problems before it shaped the prompts and the grammar
_VOTES_AT_ONCE = 3


async def measure(data: Path, model: Model, count: int | None, vote: int | None = None) -> Outcomes:
    """Solve problems in the file's order. All methods share their examples, reader and grader.

    The vote has as many output tokens as Chameleon. Given its size as `vote`, Chameleon is not run.
    """
    domain = TabMWPDomain()
    problems = read_problems(domain, data / "tabmwp" / "problems_test1k.json")[_FIRST:]
    problems = problems[: count or 60]

    async def attempt(method: str, problem: Problem) -> Outcome:
        task = domain.task(problem.input)
        return await graded(domain, problem, await solve(task, strategy=method, model=model), model)

    async def plain_vote(problem: Problem) -> Outcome:
        # The greedy reply is the vote's first sample. The others follow it in one call, while the
        # server still holds the prompt.
        await attempt("cot", problem)
        return await attempt(f"self_consistency k={vote}", problem)

    run = partial(run_method, problems=problems)
    outcomes: Outcomes = {}
    if vote is None:
        single = output_tokens(await run("cot", partial(attempt, "cot")))
        outcomes["chameleon"] = await run("chameleon", partial(attempt, "default"))
        vote = max(1, round(output_tokens(outcomes["chameleon"]) / single))
    outcomes[f"vote of {vote}"] = await run("vote", plain_vote, at_once=_VOTES_AT_ONCE)
    return {"cot": await run("cot", partial(attempt, "cot")), **outcomes}
