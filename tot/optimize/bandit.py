"""Thompson sampling: learning from the scores which choices pay."""

from collections import defaultdict
from collections.abc import Hashable
from random import Random


class Bandit:
    """A Beta posterior for each choice's reward, which lies in [0, 1].

    Args:
        random: The source of the draws.
        memory: What is left of a choice's past with each new reward. Below 1 it follows change.
    """

    def __init__(self, random: Random, memory: float = 1.0) -> None:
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
