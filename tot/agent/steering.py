"""The agent's search: LATS (Zhou et al., arXiv:2310.04406), with steps that cannot be undone.

The strategy chooses which nodes to expand, and `AgentSearch` decides what may be made from each. So
the rules on acting hold under every strategy.
"""

from collections.abc import Iterable, Sequence
from typing import TypeAlias

from tot.agent.conversation import Conversation, call_as_text
from tot.agent.tool import winning_calls
from tot.agent.turns import Instruction, Turns
from tot.core.calls import ToolCall
from tot.core.tree import Node, Thought, most_promising
from tot.engine.search import Search
from tot.engine.task import LOWEST_PASS
from tot.vote.voting import Majority

Branch: TypeAlias = Node[Conversation]

_SUPERSEDED = "Another branch took an action, and this one knows nothing of it."
_SETTLED = "Enough samples had answered, and one of the answers ranked as high."
_NO_VERDICT = "The judge gave no verdict on {:.200}, so it was not run."
_VETOED = "The judge turned down {:.200}, so it was not run."


class AgentSearch(Search[Conversation]):
    """A search that explores freely until a pending action leads, then takes it."""

    def __init__(self, search: Search[Conversation], turns: Turns) -> None:
        super().__init__(search._run)
        self._turns = turns

    async def expand(
        self,
        nodes: Iterable[Branch],
        *,
        evaluate: bool = False,
        orders: Iterable[object] | None = None,
    ) -> list[Branch]:
        """Expand `nodes` under the agent's orders, in place of the strategy's."""
        if not (nodes := [node for node in nodes if self._is_open(node)]):
            return []
        current = _since_last_action(self.nodes)
        live = [node for node in nodes if node.state.actions == current[0].state.actions]
        if any(node.state.pending for node in live):
            await self._judge([node for node in current if _is_waiting(node)])
        leaves = [node for node in current if _is_leaf(node)]
        settled = [node for node in live if _is_settled(node, leaves, self._turns.samples)]
        wanted = [node for node in live if node not in settled]

        if actor := next((node for node in wanted if self._leads(node, leaves, current)), None):
            given = {actor: Instruction.ACT}
            self._close([node for node in current if node is not actor], _SUPERSEDED, actor)
        else:
            free = [node for node in wanted if not node.state.pending and self.can_draw(node)]
            given = dict.fromkeys(free, Instruction.SAMPLE)
            self._close(settled, _SETTLED)
        self._close([node for node in nodes if node not in live], _SUPERSEDED)
        orders = [given.pop(node, Instruction.WAIT) for node in nodes]
        return await super().expand(nodes, evaluate=evaluate, orders=orders)

    async def _judge(self, waiting: Sequence[Branch]) -> None:
        """Have each pending call judged, though the strategy may not ask for that."""
        await self.evaluate(waiting)
        for node in waiting:
            if not self._is_approved(node):
                reason = _NO_VERDICT if node.score is None else _VETOED
                self.note(why := reason.format(call_as_text(_call_of(node))))
                self._close([node], why)

    def _is_approved(self, node: Branch) -> bool:
        return self.task.evaluator is None or (node.score or 0) > LOWEST_PASS

    def _leads(self, node: Branch, leaves: Sequence[Branch], current: Sequence[Branch]) -> bool:
        """Tell whether `node` has a pending action that no leaf beats. Its equals vote on it."""
        if not (_is_waiting(node) and self._is_approved(node)):
            return False
        if any(_beats(leaf, node) for leaf in leaves):
            return False
        equals = [each for each in current if _is_waiting(each) and _ties(each, node)]
        calls = [_call_of(each) for each in equals for _ in range(each.state.votes)]
        return _call_of(node) in winning_calls(calls, self._turns.tools, len(calls), self.note)

    def _close(self, nodes: Sequence[Branch], why: str, rival: Branch | None = None) -> None:
        self.prune([node for node in nodes if not node.children], "closed", rival=rival, why=why)


def choose(nodes: Sequence[Branch]) -> Sequence[Thought[Conversation]]:
    """Vote among the answers that know of every action, each by its samples and its score.

    With no answer, return the furthest path that knows of them all, since they cannot be undone.
    """

    def score(node: Branch) -> float:
        return node.state.score if node.score is None else node.score

    majority = Majority[Conversation](
        lambda state: state.answer,
        by=lambda node: node.state.votes * score(node),
        why=lambda node: f"Its samples, {node.state.votes}, times its score, {score(node):.3g}.",
    )
    current = _since_last_action(nodes)
    voted = majority([node for node in current if node.dropped != "closed"])
    return voted or most_promising(current, by_score=False).path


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


def _ties(first: Branch, second: Branch) -> bool:
    return not (_beats(first, second) or _beats(second, first))


def _is_waiting(node: Branch) -> bool:
    """Tell whether `node` has a pending call that may still be made."""
    return bool(node.state.pending) and not node.children and node.dropped != "closed"


def _call_of(node: Branch) -> ToolCall:
    assert node.state.pending is not None
    return node.state.pending.tool_calls[0]
