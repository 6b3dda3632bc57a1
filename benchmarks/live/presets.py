"""What the presets for small models do, on problems that may shape them: one sample of each."""

from collections.abc import Callable
from functools import partial
from itertools import islice
from pathlib import Path

from benchmarks.live.common import Outcome, Outcomes, figures, graded, run_method
from benchmarks.replay import Figures
from benchmarks.replay.tabmwp import read_problems
from tot import Context, Model, Problem, Task, Thought, solve
from tot.core.calls import Message
from tot.parsing import read_answer
from tot.vote.arithmetic import correct_arithmetic
from tot.vote.attempts import SMALL_REPLY_TOKENS, SMALL_TEMPERATURE, STEPWISE, after_examples
from tot_tasks.ask import AskDomain
from tot_tasks.code import Code, CodeDomain

_BRIEF = 'Solve it in a few short lines, one calculation each. End with "Answer:" and the answer.'


def _instructed(instruction: str, question: str) -> list[Message]:
    return [{"role": "system", "content": instruction}, {"role": "user", "content": question}]


_VARIANTS: dict[str, tuple[Callable[[str], list[Message]], float]] = {
    "examples, greedy": (after_examples, 0.0),
    "examples, sampled": (after_examples, SMALL_TEMPERATURE),
    "no examples, asked to be brief": (partial(_instructed, _BRIEF), 0.0),
    "no examples": (partial(_instructed, STEPWISE), 0.0),
}


async def measure(data: Path, model: Model, count: int | None) -> Figures:
    """Try the variants on `count` word problems, and the prefilled fence on a third as many."""
    count = count or 16
    return await _word_problems(data, model, count) | await _programs(data, model, count // 3)


async def _word_problems(data: Path, model: Model, count: int) -> Figures:
    domain, outcomes = AskDomain(), Outcomes()
    rows = islice(domain.read(data / "gsm8k" / "train_first1000.jsonl"), count)
    problems = [each for each in rows if isinstance(each, Problem)]
    with_slips: list[Outcome] = []

    async def attempt(name: str, problem: Problem) -> Outcome:
        prompt, temperature = _VARIANTS[name]

        async def write(_: str, ctx: Context) -> list[Thought[str]]:
            [reply] = await ctx.complete(
                prompt(problem.input), temperature=temperature, max_tokens=SMALL_REPLY_TOKENS
            )
            return [Thought(reply.text, reply.text)]

        task = Task(root="", depth=1, generator=write, answer=lambda p: read_answer(p[-1].text))
        result = await solve(task, model=model)
        outcome, text = await graded(domain, problem, result, model), result.nodes[-1].state
        if correct_arithmetic(text) != text:
            with_slips.append(outcome)
        return outcome

    for name in _VARIANTS:
        tried = problems[: count // 2] if name == "no examples" else problems  # it writes far more
        outcomes[name] = await run_method(name, partial(attempt, name), tried, at_once=8)
    slips = figures({"replies with a false sum": with_slips}) if with_slips else {}
    return figures(outcomes) | slips


async def _programs(data: Path, model: Model, count: int) -> Figures:
    domain, outcomes, was_small = CodeDomain(), Outcomes(), model.small
    problems = read_problems(domain, data / "humaneval" / "HumanEval_for_code_generation.jsonl")

    async def attempt(problem: Problem) -> Outcome:
        result = await solve(Code(problem.input["spec"], samples=1), model=model)
        return await graded(domain, problem, result, model)

    for name, model.small in ("program, prefilled", True), ("program, free", False):
        outcomes[name] = await run_method(name, attempt, problems[:count], at_once=4)
    model.small = was_small
    return figures(outcomes)
