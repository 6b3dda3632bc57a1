"""Where an optimisation goes next: wider or deeper, and step by step if the metric allows."""

from __future__ import annotations

from bisect import bisect_left, insort
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import product
from random import Random
from typing import Any

from tot.base.checks import Count, checked
from tot.core.tree import Node
from tot.engine.search import Search
from tot.optimize.race import FIRST_EXAMPLES, Race
from tot.optimize.texts import count_steps, is_prose, shortened
from tot.optimize.writer import Kind, Move, Text

_FIRST_WAVE = 4
_MOST_FRUITLESS = 48
_STEP_SAMPLES = 6
_STEP_PATIENCE = 2
_WIDEST_BEAM = 3
_PARENTS = 8  # only so many of the best candidates are revised or merged
_MEMORY = 0.95  # drafts pay early and revisions late, so old rewards must fade
_FAILED_EDITS = 3
_TRIAL_EVERY = 8
_MISTAKES, _LONGEST_MISTAKE = 4, 1_000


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
            size = population.affordable(self._wave(population.samples, race))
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
        by_line, steps_left = not is_prose(whole), count_steps(whole)
        beam, best, stalled = [search.root], self.merit(search.root), 0
        while stalled < _STEP_PATIENCE or steps_left > 0:
            count, moves = population.affordable(_STEP_SAMPLES), []
            for node in beam:
                kind, model = population.choose(["step"])
                moves.append(Move(kind, node, model=model, count=count, by_line=by_line))
            await population.make(moves)
            # A step may equal a short draft, which then stands for it.
            written = {thought.state for move in moves for thought in move.thoughts}
            children = (child for node in beam for child in node.children)
            steps = [n for n in children if n.thought.kind == "step" or n.state in written]
            if not steps:
                return  # the texts are finished
            # If every step does harm, try again from here. Of equals, the shorter has more room.
            steps = [node for node in steps if self._is_no_worse(node)] or beam
            steps.sort(key=lambda node: (-self.merit(node), len(node.state or "")))
            beam = steps[:width]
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
            size = population.affordable(wave)
            shares = (len(range(model, size, self.models)) for model in range(self.models))
            await population.make(
                [Move("draft", search.root, model=m, count=n) for m, n in enumerate(shares) if n]
            )
        for _ in range(self.revisions if population.best else 0):
            await population.make([Move("revision", population.best[0])])


class Bandit:
    """Thompson sampling, from a Beta posterior for each choice's reward, which lies in [0, 1].

    Args:
        random: The source of the draws.
        memory: What is left of a choice's past with each new reward. Below 1 it follows change.
    """

    def __init__(self, random: Random, memory: float = _MEMORY) -> None:
        self._random = random
        self._memory = memory
        self._records = defaultdict[Hashable, tuple[float, float]](lambda: (0.0, 0.0))

    def draw(self, choice: Hashable) -> float:
        """Return a mean reward that the choice may have, given its record."""
        won, lost = self._records[choice]
        return self._random.betavariate(1 + won, 1 + lost)

    def learn(self, choice: Hashable, reward: float) -> None:
        """Add a reward to the choice's record."""
        won, lost = self._records[choice]
        self._records[choice] = won * self._memory + reward, lost * self._memory + 1 - reward


class Population:
    """One search's candidates. It chooses moves, has them made, and learns from their scores.

    Attributes:
        best: The best candidates, best first. Of equals the newer leads, to cross a plateau. With
            examples, they are the race's leaders.
        samples: How many samples have been asked for.
        fruitless: How many of the latest gave nothing new.
    """

    def __init__(
        self,
        search: Search[Text],
        merit: Callable[[Node[Any]], float],
        models: int,
        race: Race | None,
    ) -> None:
        self.best: list[Node[Text]] = []
        self.samples = self.fruitless = 0
        self._search = search
        self._merit = merit
        self._race = race
        self._chosen = 0
        self._revising_pays = race is not None  # the mistakes are what there is to learn from
        self._models = range(models)
        random = Random(search.seed)
        self._moves, self._parents = Bandit(random), Bandit(random, memory=1)
        self._merits: list[float] = []
        self._edits_lead = Counter[int]()  # by model: replies that were read, less failed edits
        if search.root.state is not None:
            self._add(search.root)

    def affordable(self, samples: int) -> int:
        """Pay for no sample that the limit on evaluations would leave unscored."""
        if (left := self._search.left.evaluations) is None:
            return samples
        return max(1, min(samples, int(left) // (FIRST_EXAMPLES if self._race else 1)))

    def choose_move(self, *, drafts: bool, shared: bool) -> Move:
        """Go wider with a draft, or deeper from good candidates, as Thompson sampling says.

        Until a revision has paid there are few, and fewer if drafts have `shared` calls.
        """
        kinds: list[Kind] = ["draft", "revision", "merge"]
        kinds = kinds[: 1 + len(self.best)]
        self._chosen += 1
        if not drafts:
            kinds = kinds[1:] or kinds
        elif not self._revising_pays:
            is_trial = self._chosen % (_TRIAL_EVERY * (2 if shared else 1)) == 0
            kinds = ["revision" if is_trial and self.best else "draft"]
        kind, model = self.choose(kinds)
        if kind == "draft":
            return Move(kind, self._search.root, model=model)
        draws = {node: self._parents.draw(node) / place for place, node in enumerate(self.best, 1)}
        luckiest = sorted(draws, key=draws.__getitem__, reverse=True)
        if kind == "revision":
            return Move(kind, luckiest[0], model=model)
        better, other = sorted(luckiest[:2], key=self.best.index)
        return Move(kind, better, other, model=model)

    def choose(self, kinds: Sequence[Kind]) -> tuple[Kind, int]:
        """Return one of these kinds of move, and the model that is to make it."""
        return max(product(kinds, self._models), key=self._moves.draw)

    async def make(self, moves: Sequence[Move]) -> None:
        """Make the moves at once, and take in the new candidates, scored."""
        for move in moves:
            # A sample's number is its seed, and on like prompts one seed gives like replies.
            move.first = self.samples
            move.edits = self._edits_lead[move.model] > -_FAILED_EDITS
            if self._race:
                for node in filter(None, [move.parent, move.other]):
                    move.mistakes[node] = _mistakes(self._race, node)
            self.samples += move.count
        parents = [move.parent for move in moves]
        new = await self._search.expand(parents, orders=moves, evaluate=not self._race)
        if self._race:
            await self._race.admit(new)
        by_thought = {id(node.thought): node for node in new}
        for move in moves:
            made = [by_thought[id(each)] for each in move.thoughts if id(each) in by_thought]
            self._learn(move, made)
        if new and not self.best and all(node.metric is None for node in new):
            cause = " ".join(new[0].verdicts)[:200]
            self._search.note(f"The metric failed on all the first candidates, as in: {cause}")
        for node in new:
            self._add(node)
        if self._race:
            self.best = self._race.leaders[:_PARENTS]

    def _learn(self, move: Move, made: Sequence[Node[Text]]) -> None:
        """A sample that was a copy, or could not be read, has not paid."""
        rewards = [self._reward(move, node) for node in made] + [0.0] * (move.count - len(made))
        for reward in rewards:
            self._moves.learn((move.kind, move.model), reward)
            if move.kind in ("revision", "merge"):
                self._parents.learn(move.parent, reward)
                self._revising_pays |= reward == 1
        if move.edits:
            self._edits_lead[move.model] += len(move.thoughts) - move.failed_edits
        self.fruitless = 0 if made else self.fruitless + move.count

    def _reward(self, move: Move, node: Node[Text]) -> float:
        """Go by rank, since a metric has no scale. Only the top ranks matter to the result."""
        if self._race:
            return float(node in self._race.leaders)
        merit = self._merit(node)
        if node.metric is None or (move.kind != "draft" and merit <= self._merit(move.parent)):
            return 0.0
        not_beaten = len(self._merits) - bisect_left(self._merits, merit)
        return 0.5**not_beaten

    def _add(self, node: Node[Text]) -> None:
        merit = self._merit(node)
        if merit not in self._merits[bisect_left(self._merits, merit) :][:1]:
            insort(self._merits, merit)
        insort(self.best, node, key=lambda each: (-self._merit(each), -each.id))
        del self.best[_PARENTS:]


def _mistakes(race: Race, node: Node[Text]) -> list[str]:
    return [
        shortened(f"On {case.row!r} it got {value}. {feedback}".strip(), _LONGEST_MISTAKE)
        for case, (value, feedback, _) in race.worst(node)[:_MISTAKES]
    ]
