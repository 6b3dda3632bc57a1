"""Replaying a run's events, to find which nodes each cut chose among."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import groupby
from typing import Any

from tot import events
from tot.core.tree import Node
from tot.engine.record import SearchRecord
from tot.export.explain.ranking import Reason, Standing, contrast, read_setting

_OWN_RULE = "The strategy preferred other nodes, by a rule that is not the score alone."
_KEPT_BY_OWN_RULE = "A better-scored node was pruned, by a rule that is not the score alone."


def explain_cuts(result: SearchRecord) -> dict[Node[Any], Reason]:
    """Say why each node fell on its side of the last cut that it was in."""
    replay = _Replay(result.strategy)
    for is_cut, run in groupby(result.events, _is_outranked):
        if is_cut:
            replay.cut(event.node for event in run)
        else:
            for event in run:
                replay.record(event)
    return replay.reasons


def _is_outranked(event: events.TreeEvent) -> bool:
    return isinstance(event, events.Dropped) and event.reason == "outranked"


class _Replay:
    """A cut chooses among the open nodes of one depth that the latest expansions reached."""

    def __init__(self, strategy: str) -> None:
        self.reasons: dict[Node[Any], Reason] = {}
        self._by_path = strategy.startswith("Beam(")
        self._per_parent = read_setting(strategy, "per_parent")
        self._scores: dict[Node[Any], float | None] = {}
        self._path_totals: dict[Node[Any] | None, tuple[float, int]] = {}
        self._priors: dict[int, dict[Node[Any], float | None]] = defaultdict(dict)  # by depth
        self._closed: set[Node[Any]] = set()
        self._has_judged = False

    def record(self, event: events.TreeEvent) -> None:
        node = event.node
        match event:
            case events.Added():
                self._priors[node.depth][node] = node.thought.prior
            case events.Merged(_, parent):
                ways = (thought for source, thought in node.merged if source is parent)
                self._priors[node.depth].setdefault(node, next(ways, node.thought).prior)
            case events.Scored(_, score):
                self._scores[node] = score
                self._has_judged = True
            case events.Dropped():
                self._closed.add(node)
            case events.Expanded():
                self._closed.add(node)
                self._path_totals[node] = self._path_total(node)
                if self._has_judged:
                    self._priors.clear()
                    self._has_judged = False

    def cut(self, pruned: Iterable[Node[Any]]) -> None:
        by_depth: dict[int, set[Node[Any]]] = defaultdict(set)
        for node in pruned:
            by_depth[node.depth].add(node)
            self.reasons[node] = Reason(_OWN_RULE)
        for depth, nodes in by_depth.items():
            standings = [
                Standing(node, self._scores.get(node), prior, order, self._path_score(node))
                for order, (node, prior) in enumerate(self._priors.pop(depth, {}).items())
                if node not in self._closed
            ]
            standings.sort(key=lambda each: each.key)
            self._closed |= nodes
            self._explain(
                kept=[each for each in standings if each.node not in nodes],
                lost=[each for each in standings if each.node in nodes],
            )

    def _explain(self, kept: list[Standing], lost: list[Standing]) -> None:
        if not (kept and lost):
            return
        siblings = Counter(each.node.parent for each in kept)
        for each in lost:
            if str(siblings[each.node.parent]) == self._per_parent:
                self.reasons[each.node] = Reason(
                    f"Its siblings ranked higher, and the beam keeps at most {self._per_parent} "
                    "of one parent's children."
                )
            elif kept[-1].key < each.key:
                self.reasons[each.node] = contrast(each, kept[-1], "the last node kept")
        for each in kept:
            self.reasons[each.node] = (
                contrast(each, lost[0], "the best node pruned")
                if each.key < lost[0].key
                else Reason(_KEPT_BY_OWN_RULE, lost[0].node.id)
            )

    def _path_score(self, node: Node[Any]) -> float | None:
        total, count = self._path_totals.get(node.parent, (0.0, 0))
        score = self._scores.get(node)
        if not self._by_path or (score is None and not count):
            return None
        return round((total + (score or 0.0)) / (count + 1), 12)

    def _path_total(self, node: Node[Any]) -> tuple[float, int]:
        total, count = self._path_totals.get(node.parent, (0.0, 0))
        score = self._scores.get(node)
        return (total, count) if score is None else (total + score, count + 1)
