"""The candidates so far, and what the search has learned about making better ones."""

from bisect import bisect_left, insort
from collections import Counter
from collections.abc import Callable, Sequence
from random import Random
from typing import Any

from tot.core.tree import Node
from tot.engine.search import Search
from tot.optimize.bandit import Bandit
from tot.optimize.metric import shortened
from tot.optimize.moves import Kind, Move, Text
from tot.optimize.race import Race

_PARENTS = 8  # only so many of the best candidates are revised or merged
_MEMORY = 0.95  # drafts pay early and revisions late, so old rewards must fade
_FAILED_EDITS = 3
_TRIAL_EVERY = 8
_MISTAKES, _LONGEST_MISTAKE = 4, 1_000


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
        self._moves, self._parents = Bandit(random, _MEMORY), Bandit(random)
        self._merits: list[float] = []
        self._edits_lead = Counter[int]()  # by model: replies that were read, less failed edits
        if search.root.state is not None:
            self._add(search.root)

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
        kind, model = self._choose(kinds)
        if kind == "draft":
            return Move(kind, self._search.root, model=model)
        draws = {node: self._parents.draw(node) / place for place, node in enumerate(self.best, 1)}
        luckiest = sorted(draws, key=draws.__getitem__, reverse=True)
        if kind == "revision":
            return Move(kind, luckiest[0], model=model)
        better, other = sorted(luckiest[:2], key=self.best.index)
        return Move(kind, better, other, model=model)

    def choose_model(self, kind: Kind) -> int:
        """Return the model that is to make a move of this kind."""
        return self._choose([kind])[1]

    def _choose(self, kinds: Sequence[Kind]) -> tuple[Kind, int]:
        return max(
            ((kind, model) for kind in kinds for model in self._models), key=self._moves.draw
        )

    async def make(self, moves: Sequence[Move]) -> None:
        """Make the moves at once, and take in the new candidates, scored."""
        for move in moves:
            # A sample's number is its seed, and on like prompts one seed gives like replies.
            move.first = self.samples
            move.edits = self._edits_lead[move.model] > -_FAILED_EDITS
            move.mistakes = self._mistakes(move)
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

    def _mistakes(self, move: Move) -> dict[Node[Text], Sequence[str]]:
        if self._race is None:
            return {}
        return {
            node: [
                shortened(f"On {case.row!r} it got {value}. {feedback}".strip(), _LONGEST_MISTAKE)
                for case, (value, feedback, _) in self._race.worst(node)[:_MISTAKES]
            ]
            for node in filter(None, [move.parent, move.other])
        }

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
