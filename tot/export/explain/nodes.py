"""Why each node was kept or dropped."""

from typing import Any

from tot import events
from tot.core.tree import DropReason, Node
from tot.engine.record import SearchRecord, StopReason
from tot.export.explain.answer import explain_answer, explain_loss, path_is_answer
from tot.export.explain.cuts import explain_cuts
from tot.export.explain.ranking import Reason, read_setting
from tot.export.saved import sources_of
from tot.strategies.dfs import DEFAULT_THRESHOLD

_DROPPED: dict[DropReason, str] = {
    "outranked": "Other nodes ranked higher, and the search kept only those.",
    "threshold": "Its score was below the strategy's threshold.",
    "rejected": "It is a finished state, and the task's check rejected it.",
    "depth": "It reached the depth limit unfinished.",
    "failed": "The call to expand it failed.",
    "superseded": "Another branch took an action, which this one knows nothing of.",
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

    def explain(self, node: Node[Any]) -> Reason:
        if node is self._winner:
            return explain_answer(self._result)
        if node.dropped:
            return self._dropped(node, node.dropped)
        if node.final:
            return explain_loss(self._result, node, self._winner)
        kept, rival = self._kept(node)
        sentences = [kept]
        if node.verified is False:
            sentences.insert(0, "It failed the task's check, and stayed open to be repaired.")
        if node.id in self._sources:
            sentences.append("It went into a combined thought.")
        elif not node.expansions:
            sentences.append(_NOT_REACHED[self._result.stop_reason])
        elif not node.children:
            sentences.append("The generator gave no thought from it.")
        return Reason(" ".join(filter(None, sentences)), rival)

    def _dropped(self, node: Node[Any], reason: DropReason) -> Reason:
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
