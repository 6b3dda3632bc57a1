"""The vote: equal answers pool their weight, and the heaviest wins."""

import math
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, Generic, Literal

from typing_extensions import TypeVar

from tot.base.callbacks import is_async
from tot.base.checks import require_functions, require_numbers
from tot.base.errors import InputError
from tot.core.tree import Node, VotedPath, rank
from tot.parsing import read_answer
from tot.vote.tally import Key, Tally

S = TypeVar("S", default=Any)


@cache
def confidence(leader: int, runner_up: int) -> float:
    """Return the probability that the leader would stay ahead in an endless vote.

    This is the Beta rule of Adaptive-Consistency (Aggarwal et al., arXiv:2305.11860): the mass of
    Beta(leader + 1, runner_up + 1) above one half, which equals a tail of the fair binomial.
    """
    trials = leader + runner_up + 1
    return 1 - sum(math.comb(trials, wins) for wins in range(runner_up + 1)) / (1 << trials)


def votes_to_settle(leader: int, runner_up: int, left: int, until: float) -> int:
    """Return the fewest further votes, out of `left`, that could end a vote; 0 if it has ended.

    It ends when the leader is `until` sure, or can no longer be caught.
    """
    for more in range(left):
        is_sure = until < 1 and confidence(leader + more, runner_up) >= until
        if leader + more and (is_sure or leader + more - runner_up > left - more):
            return more
    return left


class Majority(Generic[S]):
    """A task's `choose`: final states with the same answer pool their votes, and the most win.

    The best-scored state with the winning answer is chosen. `Result.tally` shows the vote.

    Args:
        answer: From a final state to its answer, or None for no vote. By default, what
            `read_answer` finds in the last thought, else all of that thought.
        by: `"count"` gives each path one vote, and `"score"` its final state's score.
            A function from a node to a weight may stand in their place.
        key: From an answer to what it is compared by, such as `str` for exact text. Without one,
            texts and numbers go by `same_answer`, and records and the like by their values.
    """

    def __init__(
        self,
        answer: Callable[[S], object] | None = None,
        *,
        by: Literal["count", "score"] | Callable[[Node[S]], float] = "count",
        key: Key | None = None,
    ) -> None:
        require_functions(optional=True, answer=answer, key=key)
        if by not in ("count", "score") and not callable(by):
            raise InputError(f"by must be 'count', 'score' or a function, not {by!r:.60}")
        if is_async(answer) or is_async(by) or is_async(key):
            raise InputError("the functions of a Majority must be sync; they run in a thread")
        self._answer = answer
        self._by = by
        self._key = key

    def __call__(self, nodes: Sequence[Node[S]]) -> VotedPath[S] | None:
        """Return the winner's path, or None if no final state has an answer."""
        tally = Tally[Node[S]](self._key)
        for node in sorted((n for n in nodes if n.final and n.verified is not False), key=rank):
            if (answer := self._answer_of(node)) is not None:
                tally.add(answer, node, self._weight(node))
        if not (pools := tally.ranked):
            return None
        notes = []
        is_close = pools[0].weight <= sum(pool.weight for pool in pools[1:])
        if len(pools) > 1 and is_close and all(_paths(pool.voters) == 1 for pool in pools):
            notes.append(f"No two of the {len(pools)} answers agree.")
        votes = {str(pool.answer): round(pool.weight, 9) for pool in pools}
        return VotedPath(pools[0].voters[0].path, votes, notes)

    def _answer_of(self, node: Node[S]) -> object:
        if self._answer is not None:
            return self._answer(node.state)
        return read_answer(node.thought.text) or node.thought.text.strip() or None

    def _weight(self, node: Node[S]) -> float:
        if callable(self._by):
            require_numbers(**{"the weight of a vote": (weight := self._by(node))})
            return weight
        return _paths([node]) * (node.merit if self._by == "score" else 1)


def _paths(nodes: Sequence[Node[Any]]) -> int:
    return sum(1 + len(node.merged) for node in nodes)
