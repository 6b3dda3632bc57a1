"""Who decides: the samples on a call, the branches on an action, the answers on the result.

A call with side effects passes two tests. Most samples of one state must want its tool, which makes
it a pending node. When a strategy expands that node, no other open branch may rank higher.
"""

from collections import Counter
from collections.abc import Iterator, Sequence

from tot.agent.conversation import Conversation, call_as_text
from tot.core.calls import ToolCall
from tot.core.tree import Node, VotedPath
from tot.engine.context import Context
from tot.engine.task import LOWEST_PASS
from tot.vote.voting import Majority


def elect(calls: Sequence[ToolCall], samples: int, ctx: Context) -> ToolCall | None:
    """Return the commonest call of the tool that more than half of `samples` chose, if any did."""
    names = Counter(call.name for call in calls)
    calls = [call for call in calls if 2 * names[call.name] > samples]
    if not calls:
        if 2 * names.total() > samples:
            ctx.note(f"The samples were split between {', '.join(names)}, so none was called.")
        return None
    votes = Counter(map(call_as_text, calls))
    winner = max(calls, key=lambda call: votes[call_as_text(call)])
    if 2 * (count := votes[call_as_text(winner)]) <= samples:
        ctx.note(
            f"Most samples chose {winner.name}, but only {count} of {samples} "
            f"chose the winning call, {call_as_text(winner):.200}."
        )
    return winner


def leaves(node: Node[Conversation]) -> list[Node[Conversation]]:
    """Return the other answers and unexpanded nodes that come after the same actions as `node`."""

    def is_open(other: Node[Conversation]) -> bool:
        if other.final:
            return other.verified is not False
        return not (other.expansions or other.dropped)

    return [
        other
        for other in _walk(node.lineage[0].parent if node.parent else node)
        if other is not node and other.state.actions == node.state.actions and is_open(other)
    ]


def _walk(root: Node[Conversation] | None) -> Iterator[Node[Conversation]]:
    waiting = [root] if root else []
    while waiting:
        yield (node := waiting.pop())
        waiting += (child for child in node.children if child.parent is node)


def _beats(first: Node[Conversation], second: Node[Conversation]) -> bool:
    """Compare by the evaluator's scores; where they tie or one is missing, by the votes."""
    if first.score is None or second.score is None or first.score == second.score:
        return first.state.score > second.state.score
    return first.score > second.score


def is_settled(node: Node[Conversation], others: Sequence[Node[Conversation]], votes: int) -> bool:
    """Tell whether `votes` samples have answered, and one on a branch as good as `node`."""
    answers = [other for other in others if other.final]
    is_matched = any(not _beats(node, answer) for answer in answers)
    return is_matched and sum(answer.state.votes for answer in answers) >= votes


def may_act(node: Node[Conversation], others: Sequence[Node[Conversation]]) -> bool:
    """Tell whether a pending call leads the search. Equal branches vote with their samples."""
    if node.score is not None and node.score <= LOWEST_PASS:
        return False
    if any(_beats(other, node) for other in others):
        return False
    tied = [other for other in (node, *others) if not _beats(node, other)]
    calls = {
        each: call_as_text(each.state.pending.tool_calls[0]) for each in tied if each.state.pending
    }
    votes = Counter[str]()
    for each, call in calls.items():
        votes[call] += each.state.votes
    return node is min(calls, key=lambda each: (-votes[calls[each]], each.id))


def choose(nodes: Sequence[Node[Conversation]]) -> VotedPath[Conversation] | None:
    """Vote among the answers that know of every action, each by its samples and its score."""

    def weight(node: Node[Conversation]) -> float:
        return node.state.votes * (node.state.score if node.score is None else node.score)

    actions = max(node.state.actions for node in nodes)
    majority = Majority[Conversation](lambda state: state.answer, by=weight)
    return majority([node for node in nodes if node.state.actions == actions])
