"""Why each node was kept or dropped."""

from bisect import bisect
from typing import Any

from tot import events
from tot.core.tree import DropReason, Node
from tot.engine.record import SearchRecord, StopReason
from tot.export.explain.answer import explain_answer, explain_loss, path_is_answer
from tot.export.explain.cuts import explain_cuts
from tot.export.explain.ranking import Reason, read_setting
from tot.export.explain.steps import step_of
from tot.export.explain.values import Values
from tot.export.explain.votes import find_voters
from tot.export.saved import sources_of
from tot.strategies.dfs import DEFAULT_THRESHOLD

_DROPPED: dict[DropReason, str] = {
    "outranked": "Other nodes ranked higher, and the search kept only those.",
    "threshold": "Its score was below the strategy's threshold.",
    "rejected": "It is a finished state, and the task's check rejected it.",
    "depth": "It reached the depth limit unfinished.",
    "failed": "The call to expand it failed.",
    "superseded": "It was closed when another branch took an action, of which it knows nothing.",
    "settled": "Enough samples had answered, on a branch that ranks at least as high.",
}
_NOT_REACHED: dict[StopReason, str] = {
    "solved": "The search had its answer before this node's turn came.",
    "exhausted": "The strategy stopped before this node's turn came.",
    "budget": "The budget ran out before this node's turn came.",
    "interrupted": "The search was interrupted before this node's turn came.",
}
_ROOM_FOR_ALL = "There was room to keep it without pruning a rival."
_CHOSEN_BY = {
    "BFS": _ROOM_FOR_ALL,
    "Beam": _ROOM_FOR_ALL,
    "DFS": "It was next in line, depth first.",
    "BestFirst": "It was the most promising open node when its turn came.",
    "MCTS": "The upper confidence bounds led the search to it.",
}


def describe_strategy(result: SearchRecord) -> str:
    """Return the strategy's settings, with the default threshold written out where it pruned."""
    if result.strategy.startswith("DFS(") and any(n.dropped == "threshold" for n in result.nodes):
        return result.strategy.replace("threshold=None", f"threshold={DEFAULT_THRESHOLD}")
    return result.strategy


def explain_nodes(result: SearchRecord) -> list[Reason]:
    """Return a reason for each node, by id."""
    return list(map(_Explainer(result).explain, result.nodes))


class _Explainer:
    def __init__(self, result: SearchRecord) -> None:
        self._result = result
        self._cuts = explain_cuts(result)
        self._restored = {e.node for e in result.events if isinstance(e, events.Restored)}
        self._winner = result.best if path_is_answer(result) else None
        self._chosen = _CHOSEN_BY.get(result.strategy.partition("(")[0], "The strategy chose it.")
        self._threshold = read_setting(describe_strategy(result), "threshold")
        self._sources = {each for node in result.nodes for each in sources_of(result, node.thought)}
        self._combined = {n.depth - 1: n for n in result.nodes if sources_of(result, n.thought)}
        self._asked = {i for call in result.calls if call.purpose == "generate" for i in call.nodes}
        self._values = Values(result)
        self._voters = find_voters(result)
        self._actions = [
            node.id for node in result.nodes if (s := step_of(node.thought)) and s.kind == "action"
        ]

    def explain(self, node: Node[Any]) -> Reason:
        if node is self._winner:
            return _join(self._part_in_vote(node), explain_answer(self._result))
        if node in self._voters:
            return self._part_in_vote(node)
        step = step_of(node.thought)
        story = Reason(step.story if step else "")
        if node.dropped:
            return _join(story, self._dropped(node, node.dropped))
        if self._values.label(node):
            return self._values.explain(node)
        if node.final:
            if self._actions and node.id < self._actions[-1]:
                return self._dropped(node, "superseded")
            return explain_loss(self._result, node, self._winner)
        if step and step.kind == "planned action":
            return self._planned(node)
        if step and step.kind == "action":
            return _join(story, self._ending(node))
        if node.verified is False:
            story = Reason("It failed the task's check, and stayed open to be repaired.")
        return _join(story, self._kept(node), self._ending(node))

    def _part_in_vote(self, node: Node[Any]) -> Reason:
        return Reason(self._voters[node].reason if node in self._voters else "")

    def _planned(self, node: Node[Any]) -> Reason:
        if node.children:
            return Reason("Most samples chose this tool, and no branch ranked higher, so it ran.")
        if node.expansions:
            return Reason("It never ran: its score ruled it out, or another branch ranked higher.")
        return Reason(f"It never ran. {_NOT_REACHED[self._result.stop_reason]}")

    def _ending(self, node: Node[Any]) -> Reason:
        """Say what became of a node that stayed open."""
        if node.id in self._sources:
            return Reason("It went into a combined thought.")
        if not node.expansions:
            return Reason(_NOT_REACHED[self._result.stop_reason])
        if node.children:
            return Reason("")
        if node.id not in self._asked and (combined := self._combined.get(node.depth)):
            return Reason("It was left out of the combined thought.", combined.id)
        if node.id not in self._asked and self._asked:
            return Reason("The task passed it over, and did not ask the model to go on from it.")
        return Reason("The generator gave no thought from it.")

    def _dropped(self, node: Node[Any], reason: DropReason) -> Reason:
        if reason == "superseded":
            later = self._actions[bisect(self._actions, node.id) :]
            return Reason(_DROPPED[reason], later[0] if later else None)
        if reason == "outranked" and node in self._cuts:
            return self._cuts[node]
        if reason == "threshold" and self._threshold and node.score is not None:
            return Reason(
                f"Its score, {node.score:.3g}, was below the threshold, {self._threshold}."
            )
        return Reason(_DROPPED[reason])

    def _kept(self, node: Node[Any]) -> Reason:
        if node in self._restored:
            return Reason("It was pruned, and the search later came back to it.")
        if node in self._cuts:
            text, rival = self._cuts[node]
            return Reason(f"It was kept. {text}", rival)
        return Reason(self._chosen if node.expansions and node.parent else "")


def _join(*reasons: Reason) -> Reason:
    """Say several things in turn, and compare with the last node that any of them names."""
    rivals = [rival for _, rival in reasons if rival is not None]
    return Reason(" ".join(text for text, _ in reasons if text), rivals[-1] if rivals else None)
