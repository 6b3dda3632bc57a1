"""The agent's search: LATS (Zhou et al., arXiv:2310.04406), with steps that cannot be undone.

The strategy chooses which nodes to expand, and `steer` decides what may be made from each. So the
rules on acting hold under every strategy.
"""

from collections.abc import Sequence
from enum import Enum
from typing import TypeAlias

from tot.agent.conversation import Conversation, call_as_text
from tot.core.tree import Node, VotedPath
from tot.engine.search import Search
from tot.engine.task import LOWEST_PASS
from tot.vote.tally import Tally
from tot.vote.voting import Majority

Branch: TypeAlias = Node[Conversation]


class Order(Enum):
    """What the generator is to do with a node."""

    SAMPLE = "sample the next turn"
    ACT = "make the pending call"
    WAIT = "make nothing"


def steer(samples: int, search: Search[Conversation], nodes: Sequence[Branch]) -> list[Order]:
    """Explore freely until a pending action leads the search; then take it and close the rest."""
    current = _since_last_action(search.nodes)
    leaves = [node for node in current if _is_leaf(node)]
    live = [node for node in nodes if node.state.actions == current[0].state.actions]
    settled = [node for node in live if _is_settled(node, leaves, samples)]
    wanted = [node for node in live if node not in settled]

    if actor := next((node for node in wanted if _leads(node, leaves)), None):
        orders = {actor: Order.ACT}
        search.prune((n for n in current if n is not actor and not n.children), "superseded")
    else:
        orders = {node: Order.SAMPLE for node in wanted if not node.state.pending}
        search.prune((node for node in settled if not node.children), "settled")
    search.prune((node for node in nodes if node not in live and not node.children), "superseded")
    return [orders.pop(node, Order.WAIT) for node in nodes]


def choose(nodes: Sequence[Branch]) -> VotedPath[Conversation] | None:
    """Vote among the answers that know of every action, each by its samples and its score."""

    def score(node: Branch) -> float:
        return node.state.score if node.score is None else node.score

    majority = Majority[Conversation](
        lambda state: state.answer,
        by=lambda node: node.state.votes * score(node),
        why=lambda node: f"Its samples, {node.state.votes}, times its score, {score(node):.3g}.",
    )
    return majority(_since_last_action(nodes))


def _since_last_action(nodes: Sequence[Branch]) -> list[Branch]:
    actions = max(node.state.actions for node in nodes)
    return [node for node in nodes if node.state.actions == actions]


def _is_leaf(node: Branch) -> bool:
    return node.verified is not False if node.final else not (node.expansions or node.dropped)


def _beats(first: Branch, second: Branch) -> bool:
    """Compare by the evaluator's scores; where they tie or one is missing, by the votes."""
    if first.score is None or second.score is None or first.score == second.score:
        return first.state.score > second.state.score
    return first.score > second.score


def _is_settled(node: Branch, leaves: Sequence[Branch], samples: int) -> bool:
    """Tell whether so many samples have answered, and one of them ranks as high as `node`."""
    answers = [leaf for leaf in leaves if leaf.final]
    is_matched = any(not _beats(node, answer) for answer in answers)
    return is_matched and sum(answer.state.votes for answer in answers) >= samples


def _leads(node: Branch, leaves: Sequence[Branch]) -> bool:
    """Tell whether `node` has a pending action that no leaf beats. Equal leaves vote on theirs."""
    is_vetoed = node.score is not None and node.score <= LOWEST_PASS
    if not node.state.pending or is_vetoed or any(_beats(leaf, node) for leaf in leaves):
        return False
    tally = Tally[Branch](key=call_as_text)
    for rival in sorted({node, *leaves}, key=lambda each: each.id):
        if rival.state.pending and not _beats(node, rival):
            tally.add(rival.state.pending.tool_calls[0], rival, rival.state.votes)
    return node is tally.ranked[0].voters[0]
