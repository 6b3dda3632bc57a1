"""`Majority`: the vote among a search's final states."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, Generic, Literal

from typing_extensions import TypeVar

from tot.base.callbacks import is_async
from tot.base.checks import Number, check, checked
from tot.base.errors import InputError
from tot.core.calls import Call, is_empty
from tot.core.tree import Ballot, Node, VotedPath, rank
from tot.engine.outcome import time_limit
from tot.parsing import read_answer
from tot.vote.attempts import CUT_OFF, NO_ANSWER, Attempt
from tot.vote.tally import Key, Tally

S = TypeVar("S", default=Any)

_HURRIED = "Time ran out before all answers were compared by algebra, so equal ones may be apart."


class Majority(Generic[S]):
    """A task's `choose`: final states with the same answer pool their votes, and the most win.

    The best-scored state with the winning answer is chosen. `Result.tally` shows the vote, and
    `Result.ballots` each voter. A sample that was cut off, could not be read or failed lowers
    `Result.share` as an average vote for another answer would.

    Args:
        answer: From a final state to its answer, or None for no vote. By default, what
            `read_answer` finds in the last thought, else all of that thought.
        by: `"count"` gives each path one vote, and `"score"` its final state's score.
            A function from a node to a weight may stand in their place.
        key: From an answer to what it is compared by, such as `str` for exact text. Without one,
            texts and numbers go by `same_answer`, and records and the like by their values.
        why: From a node to a sentence that explains its weight, for the viewer.
    """

    @checked
    def __init__(
        self,
        answer: Callable[[S], object] | None = None,
        *,
        by: Literal["count", "score"] | Callable[[Node[S]], float] = "count",
        key: Key | None = None,
        why: Callable[[Node[S]], str] | None = None,
    ) -> None:
        if any(is_async(function) for function in (answer, by, key, why) if callable(function)):
            raise InputError("the functions of a Majority must be sync; they run in a thread")
        self._answer = answer
        self._by = by
        self._key = key
        self._why = why

    def __call__(self, nodes: Sequence[Node[S]]) -> VotedPath[S] | None:
        """Return the winner's path, or None if no final state has an answer."""
        finals = sorted((n for n in nodes if n.final and n.verified is not False), key=rank)
        tally = Tally[tuple[Node[S], object, float]](deadline=time_limit.get())
        silent = []
        for node in finals:
            if (answer := self._answer_of(node)) is None:
                silent.append(node)
            else:
                weight = self._weight(node)
                tally.add(answer, (node, answer, weight), weight, key=self._key_of(node, answer))
        if not (pools := tally.ranked):
            return None
        votes: dict[str, float] = {}
        ballots = []
        for pool in pools:
            row = str(pool.answer)
            if row in votes:  # different values can print alike
                row += f" ({len(votes) + 1})"
            votes[row] = round(pool.weight, 9)
            ballots += [Ballot(n.id, str(a), row, w, self._why_of(n)) for n, a, w in pool.voters]

        paths = sum(map(_paths, finals)) - sum(map(_paths, silent))
        notes = [_HURRIED] if tally.was_hurried else []
        if 1 < len(pools) == paths and 2 * pools[0].weight <= sum(votes.values()):
            notes.append(f"No two of the {len(pools)} answers agree.")
        usual = 1.0 if self._by == "count" else sum(votes.values()) / max(paths, _read(nodes))
        lost = lost_ballots(nodes, silent, usual)
        ballots.sort(key=lambda ballot: ballot.node or 0)
        winner = pools[0].voters[0][0]
        return VotedPath(winner.path, votes, notes + note_losses(lost), ballots=ballots + lost)

    def _answer_of(self, node: Node[S]) -> object:
        if self._answer is not None:
            return self._answer(node.state)
        return read_answer(node.thought.text) or node.thought.text.strip() or None

    def _key_of(self, node: Node[S], answer: object) -> object:
        return self._key and [self._key(answer)]

    def _weight(self, node: Node[S]) -> float:
        if callable(self._by):
            return float(check("the weight of a vote", self._by(node), Number))
        return _paths(node) * (node.merit if self._by == "score" else 1)

    def _why_of(self, node: Node[S]) -> str:
        if self._why is not None:
            return self._why(node)
        if callable(self._by):
            return "The task gave it this weight."
        merged = f"{_paths(node)} paths reached it." if node.merged else ""
        return f"{merged} It counts by its score.".lstrip() if self._by == "score" else merged


def lost_ballots(
    nodes: Sequence[Node[Any]], silent: Sequence[Node[Any]] = (), weight: float = 1
) -> list[Ballot]:
    """Return a ballot for each sample that has no vote: the `silent` nodes, and those with none."""
    lost = []
    for node in silent:
        why = node.state.doubt if isinstance(node.state, Attempt) else NO_ANSWER
        lost.append(Ballot(node.id, None, None, weight * _paths(node), why))
    # An unread reply may have been kept as a state, and must not count twice.
    kept = {id(node.state.completion) for node in nodes if isinstance(node.state, Attempt)}
    for call in _last_calls(nodes):
        reasons = ["Its call failed."] * (call.request.n if call.error else 0)
        for place, reply in enumerate(call.completions):
            if (is_empty(reply) or place in call.unparsed) and id(reply) not in kept:
                unread = "It was empty." if is_empty(reply) else NO_ANSWER
                reasons.append(
                    CUT_OFF if reply.truncated else dict(call.readings).get(place, unread)
                )
        lost += [Ballot(None, None, None, weight, reason) for reason in reasons]
    return lost


def note_losses(lost: Sequence[Ballot]) -> list[str]:
    """Return the note on samples that had no vote, if there were any."""
    return [f"{len(lost):,} of the samples had no vote, which lowers the share."] if lost else []


def _last_calls(nodes: Sequence[Node[Any]]) -> Iterator[Call]:
    """Find the calls whose samples could have voted: those that gave final states, or nothing."""
    for node in nodes:
        if not node.children or any(child.final for child in node.children):
            yield from (call for call in node.calls if call.purpose == "generate")


def _read(nodes: Sequence[Node[Any]]) -> int:
    return sum(
        sum(not is_empty(reply) for reply in call.completions) - len(call.unparsed)
        for call in _last_calls(nodes)
    )


def _paths(node: Node[Any]) -> int:
    return 1 + len(node.merged)
