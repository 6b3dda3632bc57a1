"""Where an optimisation goes next: wider or deeper, and step by step if the metric allows."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from tot.base.checks import Count, checked
from tot.core.tree import Node
from tot.engine.search import Search
from tot.optimize import texts
from tot.optimize.moves import Move, Text
from tot.optimize.population import Population
from tot.optimize.race import FIRST_EXAMPLES, Race

_FIRST_WAVE = 4
_MOST_FRUITLESS = 48
_STEP_SAMPLES = 6
_STEP_PATIENCE = 2
_WIDEST_BEAM = 3


@checked
@dataclass(frozen=True, kw_only=True)
class Improve:
    """Draft, revise or merge, whichever has paid, after AB-MCTS (Inoue et al., arXiv:2503.04412).

    Moves are chosen a wave at a time, so that they can run at once and yet never depend on which
    reply came first.

    Attributes:
        b: The most samples in a wave. Early waves are smaller, as less is known.
        drafts: Write fresh drafts even when there is a text to revise.
        stepwise: Between waves, grow a text step by step.
        per_call: How many samples of one move may share a call, and so its prompt. Above 1, all
            of a wave's drafts do.
        models: How many models the writer has.
        merit: A node's value, where higher is better.
    """

    b: Count = 16
    drafts: bool = field(default=True, repr=False)
    stepwise: bool = False
    per_call: Count = 1
    models: int = field(default=1, repr=False)
    merit: Callable[[Node[Any]], float] = field(repr=False)

    async def run(self, search: Search[Text], race: Race | None = None) -> None:
        """Improve until the target is reached, the budget ends, or the models only repeat."""
        population, beam = Population(search, self.merit, self.models, race), 1
        if self.stepwise:  # one whole text shows what a step is, and how many to expect
            await population.make([Move("draft", search.root)])
        while population.fruitless < _MOST_FRUITLESS:
            if self.stepwise:
                await self._grow(search, population, beam)
                beam = min(beam + 1, _WIDEST_BEAM)
            size = _affordable(search, self._wave(population.samples, race), race)
            shared = self.per_call > 1
            moves = (population.choose_move(drafts=self.drafts, shared=shared) for _ in range(size))
            await population.make(self._sharing_calls(moves))
            if race and race.is_won:
                return
        search.note(
            f"The last {population.fruitless} replies gave no new candidate, so the search ended."
        )

    def _wave(self, samples: int, race: Race | None) -> int:
        if race:  # each newcomer brings several evaluations to run at once
            return min(self.b, _FIRST_WAVE)
        if self.drafts and self.per_call > 1:  # each wave pays for the prompt once
            return min(self.b, samples + 2 * _FIRST_WAVE)
        return min(self.b, max(_FIRST_WAVE, 2 ** (samples.bit_length() - 2)))

    async def _grow(self, search: Search[Text], population: Population, width: int) -> None:
        """Keep the best beginnings at each step: breadth-first search, as in Yao et al."""
        whole = next((node.state for node in population.best if node.thought.kind == "draft"), None)
        whole = whole or search.nodes[-1].state or "Prose."
        by_line, steps_left = not texts.is_prose(whole), texts.count_steps(whole)
        beam, best, stalled = [search.root], self.merit(search.root), 0
        while stalled < _STEP_PATIENCE or steps_left > 0:
            count = _affordable(search, _STEP_SAMPLES)
            moves = [
                Move(
                    "step",
                    node,
                    model=population.choose_model("step"),
                    count=count,
                    by_line=by_line,
                )
                for node in beam
            ]
            await population.make(moves)
            # A step may equal a short draft, which then stands for it.
            written = {thought.state for move in moves for thought in move.thoughts}
            children = (child for node in beam for child in node.children)
            steps = [n for n in children if n.thought.kind == "step" or n.state in written]
            if not steps:
                return  # the texts are finished
            # If every step does harm, try again from here. Of equals, the shorter has more room.
            steps = [node for node in steps if self._is_no_worse(node)] or beam
            beam = sorted(steps, key=lambda node: (-self.merit(node), len(node.state or "")))[
                :width
            ]
            stalled = 0 if self.merit(beam[0]) > best else stalled + 1
            best, steps_left = max(best, self.merit(beam[0])), steps_left - 1

    def _is_no_worse(self, step: Node[Text]) -> bool:
        return step.metric is not None and self.merit(step) >= self.merit(step.parent or step)

    def _sharing_calls(self, moves: Iterable[Move]) -> list[Move]:
        calls: list[Move] = []
        for move in moves:
            most = self.b if move.kind == "draft" and self.per_call > 1 else self.per_call
            twins = (each for each in calls if each.count < most and each.name == move.name)
            if twin := next(twins, None):
                twin.count += 1
            else:
                calls.append(move)
        return calls


@dataclass(frozen=True, kw_only=True)
class Drafts:
    """The baselines: `k` independent drafts, and then so many `revisions` of the best in turn.

    With no `k`, it drafts until the budget ends or the models only repeat.
    """

    k: int | None
    revisions: int = 0
    models: int = field(default=1, repr=False)
    merit: Callable[[Node[Any]], float] = field(repr=False)

    async def run(self, search: Search[Text], race: Race | None = None) -> None:
        """Draft in waves, so that a target can end the search early."""
        population = Population(search, self.merit, self.models, race)
        while population.samples < self.k if self.k else population.fruitless < _MOST_FRUITLESS:
            wave = min(Improve.b, self.k - population.samples) if self.k else Improve.b
            size = _affordable(search, wave, race)
            shares = (len(range(model, size, self.models)) for model in range(self.models))
            await population.make(
                [Move("draft", search.root, model=m, count=n) for m, n in enumerate(shares) if n]
            )
        for _ in range(self.revisions if population.best else 0):
            await population.make([Move("revision", population.best[0])])


def _affordable(search: Search[Text], samples: int, race: Race | None = None) -> int:
    """Pay for no sample that the limit on evaluations would leave unscored."""
    if (left := search.left.evaluations) is None:
        return samples
    return max(1, min(samples, int(left) // (FIRST_EXAMPLES if race else 1)))
