"""Game of 24 as a Task."""

from collections.abc import Iterable, Sequence
from fractions import Fraction
from functools import lru_cache, partial
from typing import Literal

from tot import BestFirst, Budget, Direct, InputError, Model, Propose, Task, Thought, Value
from tot_tasks.game24 import prompts
from tot_tasks.game24.expression import as_equation, is_solution, read_expression
from tot_tasks.game24.hand import read_hand
from tot_tasks.game24.picking import picking_preset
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
        super().__init__(
            root=numbers,
            depth=len(numbers) - 1,
            generator=Propose[Numbers](
                partial(prompts.propose, target=target), step=_play, temperature=0.7, max_tokens=300
            ),
            evaluator=Value(
                partial(prompts.judge, target=target), n=verdicts, temperature=0.7, max_tokens=400
            ),
            key=True,
            verify=self._reaches_target,
            answer=self._word_answer,
            draw=show,
            # Measured in docs/game24.md. With two numbers left, asking for the last step costs no
            # more than a verdict, and code can check it.
            strategy=BestFirst(b=3, lazy=True, sprint=1, max_draws=6),
            budget=Budget(calls=_CALLS * max(len(numbers) - 3, 1)),
            direct=Direct(
                question=prompts.whole_problem(numbers, target),
                read=self._read_direct_answer,
                check=lambda answer: is_solution(answer, numbers, target),
            ),
            title=f"Make {target} from {show(numbers)}",
            small_preset=picking_preset(target),
        )

    def for_model(self, model: Model) -> Task[Numbers]:
        """Take the `pick` preset if it is due, keeping whatever the caller has replaced."""
        picks = self.preset == "pick" or (self.preset == "auto" and model.small)
        return self._with_preset() if picks else self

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
