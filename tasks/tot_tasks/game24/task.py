"""Game of 24 as a Task."""

from collections.abc import Iterable, Sequence
from fractions import Fraction
from functools import lru_cache
from typing import Any, Literal

from tot import (
    Approach,
    BestFirst,
    Budget,
    Context,
    Direct,
    InputError,
    Model,
    Task,
    Thought,
    Value,
)
from tot.parsing import read_lines
from tot_tasks.game24 import prompts
from tot_tasks.game24.expression import as_equation, is_solution, read_expression
from tot_tasks.game24.hand import read_hand
from tot_tasks.game24.picking import PICKING_NOTE, picking_preset
from tot_tasks.game24.rules import Numbers, build_expression, read_step, show
from tot_tasks.game24.thoughts import thought_of

_CALLS = 200  # for four numbers, and as many again for each one more


class Game24(Task[Numbers]):
    """Reach `target` with + - * /, using each number of `hand` once.

    The model proposes and judges steps. Code checks each step, works out what remains, and builds
    and verifies the answer; outside the `pick` preset it never proposes a move or looks ahead.

    Args:
        hand: Two or more numbers, such as `"4 9 10 13"`, `"4,9,10,K"` or `[4, 9, 10, 13]`.
        target: The number to reach.
        verdicts: How many verdicts each state gets.
        preset: `"free"` is the above. In `"pick"`, code lists the legal steps, the model picks
            among them, and code tries the last one. `"auto"` takes that for a small model.
    """

    def __init__(
        self,
        hand: str | Iterable[int | str],
        *,
        target: int = 24,
        verdicts: int = 1,
        preset: Literal["auto", "pick", "free"] = "auto",
    ) -> None:
        if preset not in ("auto", "pick", "free"):
            raise InputError(f"preset must be 'auto', 'pick' or 'free', not {preset!r}")
        if not isinstance(target, int):
            raise InputError(f"target must be a whole number, not {target!r}")
        if not isinstance(verdicts, int) or verdicts < 1:
            raise InputError(f"verdicts must be a whole number, 1 or more, not {verdicts!r}")
        self.preset = preset
        self.hand = read_hand(hand)
        self.target = target
        numbers = tuple(map(Fraction, self.hand))
        self._free: dict[str, Any] = {
            "generator": self._propose,
            "evaluator": Value(self._ask_for_verdict, n=verdicts, temperature=0.7, max_tokens=400),
            # With two numbers left, asking for the last step costs no more than a verdict, and
            # code can check it.
            "strategy": BestFirst(b=3, lazy=True, sprint=1, max_draws=6),
            "budget": Budget(calls=_CALLS * max(len(numbers) - 3, 1)),
            "verify": self._reaches_target,
        }
        super().__init__(
            root=numbers,
            depth=len(numbers) - 1,
            key=True,
            answer=self._word_answer,
            draw=show,
            direct=Direct(
                question=prompts.whole_problem(numbers, target),
                read=self._read_direct_answer,
                check=lambda answer: is_solution(answer, numbers, target),
            ),
            title=f"Make {target} from {show(numbers)}",
            **self._free,
        )

    def variant(self, method: Approach, model: Model) -> Task[Any]:
        """Take the `pick` preset if it is due, keeping whatever the caller has replaced."""
        ours = [name for name, part in self._free.items() if getattr(self, name) == part]
        if method.is_baseline:
            task = method.apply(self)
            if unused := sorted({"generator", "evaluator", "verify"}.difference(ours)):
                note = f"A baseline does not use the replaced {', '.join(unused)}."
                task = task.replace(notes=(*task.notes, note))
            return task
        picks = self.preset == "pick" or (self.preset == "auto" and model.small)
        if not picks or "generator" not in ours:
            return method.apply(self)
        parts = {name: part for name, part in picking_preset(self.target).items() if name in ours}
        return method.apply(self.replace(**parts, notes=(*self.notes, PICKING_NOTE)))

    async def _propose(self, numbers: Numbers, ctx: Context) -> list[Thought[Numbers]]:
        """Return each legal step in a reply once. A reply with none counts as unparsed."""
        prompt = prompts.propose(numbers, self.target)
        steps: dict[str, Thought[Numbers]] = {}
        for reply in await ctx.complete(prompt, partial=True, temperature=0.7, max_tokens=300):
            played = (_play(numbers, line) for line in read_lines(reply.finished_text))
            steps = {thought.text: thought for thought in played if thought}
            if not steps:
                ctx.unparsed(reply)
        return list(steps.values())

    async def _ask_for_verdict(self, numbers: Numbers) -> str:
        return prompts.judge(numbers, self.target)

    async def _reaches_target(self, numbers: Numbers) -> bool:
        return numbers[0] == self.target

    def _word_answer(self, path: Sequence[Thought[Numbers]]) -> str | None:
        states = [self.root, *(thought.state for thought in path)]
        steps = [
            read_step(thought.text, state) for thought, state in zip(path, states, strict=False)
        ]
        expression = build_expression(self.root, filter(None, steps))
        return (
            f"{expression} = {self.target}"
            if is_solution(expression, self.hand, self.target)
            else None
        )

    def _read_direct_answer(self, reply: str) -> str | None:
        expression = read_expression(reply)
        return expression and as_equation(expression, self.hand)


@lru_cache(maxsize=4096)  # further samples mostly repeat their lines, and fractions are slow
def _play(numbers: Numbers, line: str) -> Thought[Numbers] | None:
    step = read_step(line, numbers)
    return None if step is None else thought_of(step, numbers)
