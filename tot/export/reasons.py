"""Why each node was kept or dropped, and why the answer won or there is none."""

from collections.abc import Callable
from typing import Any

from tot import events
from tot.core.tree import DropReason, Node, rank
from tot.core.usage import plural
from tot.engine.record import SearchRecord, StopReason
from tot.export.cards import step_of
from tot.export.labels import Reason, describe_vote, format_votes
from tot.export.saved import sources_of
from tot.export.values import Metrics
from tot.export.votes import field_of, find_fields, find_voters, is_joined, is_short
from tot.strategies.beam import PathScores
from tot.strategies.ranking import BY_PATH, BY_PRIOR, BY_SCORE

_DROPPED: dict[DropReason, str] = {
    "outranked": "The strategy preferred other nodes.",
    "threshold": "Its score was below the strategy's threshold.",
    "rejected": "The task's check rejected it.",
    "depth": "It reached the depth limit unfinished.",
    "failed": "The call to expand it failed.",
    "closed": "The strategy closed it for good.",
}
_NOT_REACHED: dict[StopReason, str] = {
    "solved": "The search had its answer before this node's turn came.",
    "exhausted": "The strategy stopped before this node's turn came.",
    "budget": "The budget ran out before this node's turn came.",
    "interrupted": "The search was interrupted before this node's turn came.",
}


def explain_nodes(result: SearchRecord) -> list[Reason]:
    """Return a reason for each node, by id."""
    return list(map(_Explainer(result).explain, result.nodes))


class _Explainer:
    def __init__(self, result: SearchRecord) -> None:
        self._result = result
        self._restored = {e.node for e in result.events if isinstance(e, events.Restored)}
        self._winner = result.best if path_is_answer(result) else None
        self._sources = {each for node in result.nodes for each in sources_of(result, node.thought)}
        self._combined = {n.depth - 1: n for n in result.nodes if sources_of(result, n.thought)}
        self._metrics = Metrics(result)
        self._votes = {node: Reason(voter.reason) for node, voter in find_voters(result).items()}
        self._paths = PathScores()
        self._first_pruned: dict[Node[Any] | None, Node[Any]] = {}  # by the rival's parent
        for event in result.events:
            if isinstance(event, events.Dropped) and event.node.rival:
                self._first_pruned.setdefault(event.node.rival.parent, event.node)

    def explain(self, node: Node[Any]) -> Reason:
        if node is self._winner:
            return _join(self._votes.get(node), explain_answer(self._result))
        if node in self._votes:
            return self._votes[node]
        step = step_of(node.thought)
        story = Reason(step.story) if step else None
        value = self._metrics.explain(node) if self._metrics.label(node) else None
        if node.dropped:
            return _join(story, value, self._dropped(node, node.dropped))
        if value:
            return value
        if node.final:
            return self._lost(node)
        if step and step.kind == "planned action":
            return self._planned(node)
        if step and step.kind == "action":
            return _join(story, self._ending(node))
        if node.verified is False:
            story = Reason("It failed the task's check, and stayed open to be repaired.")
        return _join(story, self._kept(node), self._ending(node))

    def _dropped(self, node: Node[Any], reason: DropReason) -> Reason:
        if reason == "rejected":
            return Reason(f"{_DROPPED[reason]} {node.why}".strip())
        why = node.why or _DROPPED[reason]
        if (rival := node.rival) is None:
            return Reason(why)
        return self._cut(node, rival, node, "the last node kept") or Reason(why, rival.id)

    def _kept(self, node: Node[Any]) -> Reason | None:
        if node in self._restored:
            return Reason("It was pruned, and the search later came back to it.")
        pruned = self._first_pruned.get(node.parent)
        if pruned and (figures := self._cut(node, pruned, pruned, "the best node pruned")):
            return _join(Reason("It was kept."), figures)
        return Reason("The strategy went on from it.") if node.expansions and node.parent else None

    def _cut(self, own: Node[Any], other: Node[Any], pruned: Node[Any], name: str) -> Reason | None:
        """Give the figures behind the ranking that `pruned` names, unless they changed since."""
        keys: dict[str, Callable[[Node[Any]], Any]] = {
            BY_SCORE: rank,
            BY_PATH: self._paths.sort_key,
            BY_PRIOR: lambda node: (-(node.thought.prior or 0.0), node.id),
        }
        if (key := keys.get(pruned.why)) is None or max(own, other, key=key) is not pruned:
            return None
        figures = -key(own)[0], -key(other)[0]
        if pruned.why != BY_SCORE and figures[0] != figures[1]:
            measure = "prior" if pruned.why == BY_PRIOR else "mean path score"
            return Reason(f"Its {measure} was {_against(*figures)} for {name}.", other.id)
        if pruned.why == BY_PRIOR:
            return Reason(f"Its prior tied with that of {name}, and the earlier one won.", other.id)
        return _contrast(own, other, name)

    def _lost(self, node: Node[Any]) -> Reason:
        """Say why a finished node that was not dropped is not the answer's."""
        if self._result.tally:
            return Reason("It is a finished state, and the answer was chosen by a vote.")
        if (winner := self._winner) is None:
            return Reason("It is a finished state, and the task did not take it as the answer.")
        if winner.verified:
            return Reason("Another state passed the task's check first.", winner.id)
        if rank(node) < rank(winner):
            return Reason("The answer was chosen by a rule that is not the score alone.", winner.id)
        return _contrast(node, winner, "the answer")

    def _planned(self, node: Node[Any]) -> Reason:
        if node.children:
            return Reason("Most samples chose this tool, and no branch ranked higher, so it ran.")
        if node.expansions:
            return Reason("It never ran: its score ruled it out, or another branch ranked higher.")
        return Reason(f"It never ran. {_NOT_REACHED[self._result.stop_reason]}")

    def _ending(self, node: Node[Any]) -> Reason | None:
        """Say what became of a node that stayed open."""
        if node.id in self._sources:
            return Reason("It went into a combined thought.")
        if not node.expansions:
            return Reason(_NOT_REACHED[self._result.stop_reason])
        if node.children:
            return None
        if combined := self._combined.get(node.depth):
            return Reason("It was left out of the combined thought.", combined.id)
        return Reason("The generator gave no thought from it.")


def path_is_answer(result: SearchRecord) -> bool:
    """Tell whether the answer is a branch of the tree; a task may put it together from many."""
    steps, branch = (sorted(str(t.text) for t in path) for path in (result.path, result.best.path))
    is_start = not branch and steps == [str(result.best.thought.text)]
    return result.answer is not None and (steps == branch or is_start) and not is_joined(result)


def explain_answer(result: SearchRecord) -> Reason:
    """Say what chose the answer."""
    best = result.best
    if result.answer is None:
        return Reason(_no_answer(result))
    if result.verified:
        failed = sum(node.verified is False for node in result.nodes)
        others = f" {plural(failed, 'other')} failed it." if failed else ""
        return Reason(f"It is the first finished state that passed the task's check.{others}")
    if result.share is not None and result.tally:
        if any(thought.kind == "action" for thought in result.path if step_of(thought)):
            remark = Reason("That vote is on the answer; each action had its own.")
            return _join(_explain_vote(result), remark)
        return _explain_vote(result)
    if not path_is_answer(result):
        steps = plural(len(result.path), "thought")
        return Reason(f"The task put it together from {steps}, which need not lie on one branch.")
    values = Metrics(result)
    if result.measurement or best is next(reversed(values.rises), None):
        return values.explain_best()
    if not best.final:
        return Reason("It is not a finished state. The task's own rule chose it.")
    rivals = [node for node in result.nodes if node.final and node is not best]
    if not rivals:
        return Reason("It is the only finished state.")
    rival = min(rivals, key=rank)
    among = f"It was chosen among {len(rivals) + 1:,} finished states"
    if rank(rival) < rank(best):
        return Reason(f"{among}, by a rule that is not the score alone.", rival.id)
    return _join(Reason(f"{among}."), _contrast(best, rival, "the runner-up"))


def _explain_vote(result: SearchRecord) -> Reason:
    (_, first), *others = result.tally.items()
    vote = describe_vote(result)
    if result.escalation:
        decider = result.answered_by or "the other model"
        agree = "On the closest field it has" if result.field_ballots else "It has"
        return Reason(f"{result.escalation} One reply of {decider} then decided. {agree} {vote}.")
    if not first:
        return Reason("No sample had a vote, so a whole reply stands in for an answer.")
    if result.field_ballots:
        joined = " No one sample has all the winners." if is_joined(result) else ""
        name = field_of(result.ballots[0]) if result.ballots and others else None
        field = find_fields(result).get(name or "")
        closest = "The closest"
        if field:
            closest += f", to leave out {field.name}," if field.left_out else f", on {field.name},"
        return Reason(f"Each field had a vote of its own. {closest} was won with {vote}.{joined}")
    if not others:
        return Reason(f"It won with {vote}. No other answer had a vote.")
    row, second = max(others, key=lambda other: other[1])
    rivals = (result.nodes[b.node] for b in result.ballots if b.counted_for == row and b.node)
    rival = min(rivals, key=rank, default=None)
    if second != first:
        named = f", {row}," if is_short(row) else ""
        return Reason(f"It won with {vote}. The runner-up{named} had {format_votes(second)}.")
    if rival is None or rank(rival) < rank(result.best):
        return Reason(f"It won with {vote}. It tied for the lead, and the task broke the tie.")
    level = Reason(f"It won with {vote}, level with another answer.")
    return _join(level, _contrast(result.best, rival, "the runner-up"))


def _no_answer(result: SearchRecord) -> str:
    values = Metrics(result)
    if not values.measured and (count := sum(bool(values.label(n)) for n in result.nodes)):
        return f"The metric failed on every candidate, {count:,} in all."
    if values.rises and not any(node.final or node.verified is False for node in result.nodes):
        best = values.label(next(reversed(values.rises)))
        return f"The task took no candidate as its answer. The best value was {best}."
    if failed := sum(node.verified is False for node in result.nodes):
        return f"{plural(failed, 'finished state')} failed the task's check, and none passed."
    if finished := sum(node.final for node in result.nodes):
        return f"The search reached {plural(finished, 'finished state')}, and took none."
    return "The search reached no finished state."


def _contrast(own: Node[Any], rival: Node[Any], name: str) -> Reason:
    """Say what sets two nodes apart in `rank`: their scores, or whatever breaks the tie."""
    if own.score != rival.score:
        return Reason(f"Its score was {_against(own.score, rival.score)} for {name}.", rival.id)
    low, high = sorted(node.thought.prior or 0.0 for node in (own, rival))
    if own.final != rival.final:
        winner = "the finished one"
    elif low != high:
        winner = f"the higher prior, {_against(high, low)}"
    else:
        winner = "the one proposed first"
    level = "with no score" if own.score is None else f"at a score of {own.score:.2f}"
    return Reason(f"It tied with {name} {level}. The tie went to {winner}.", rival.id)


def _against(*pair: float | None) -> str:
    """Show two unequal numbers with as many decimals as it takes to see that."""
    for decimals in range(2, 13):
        first, second = ("none" if one is None else f"{float(one):.{decimals}f}" for one in pair)
        if first != second:
            break
    return f"{first}, against {second}"


def _join(*parts: Reason | None) -> Reason:
    """Say several things in turn, and compare with the last node that any of them names."""
    reasons = [part for part in parts if part]
    rivals = [rival for _, rival in reasons if rival is not None]
    return Reason(" ".join(text for text, _ in reasons if text), rivals[-1] if rivals else None)
