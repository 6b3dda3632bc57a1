"""Why the answer won, or why there is none."""

from typing import Any

from tot.core.tree import Node, rank
from tot.core.usage import plural
from tot.engine.record import SearchRecord
from tot.export.explain.ranking import Reason, contrast, last_standing
from tot.export.explain.steps import step_of
from tot.export.explain.values import Values
from tot.export.explain.votes import explain_vote, is_joined

_ERROR_NOTE = "The search ended on an error: "


def path_is_answer(result: SearchRecord) -> bool:
    """Tell whether the answer is a branch of the tree; a task may put it together from many."""
    steps, branch = (sorted(str(t.text) for t in path) for path in (result.path, result.best.path))
    is_start = not branch and steps == [str(result.best.thought.text)]
    return result.answer is not None and (steps == branch or is_start) and not is_joined(result)


def find_error(result: SearchRecord) -> str | None:
    """Return the error that ended the search, as a sentence."""
    if result.stop_reason != "interrupted":
        return None
    for note in map(str, result.notes):
        if note.startswith(_ERROR_NOTE):
            return note
    # Older saved runs have no such note.
    error = next((call.error for call in reversed(result.calls) if call.error), None)
    return error and f"The last call to fail said: {error}"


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
        text, rival_id = explain_vote(result)
        has_acted = any(thought.kind == "action" for thought in result.path if step_of(thought))
        return Reason(
            text + " That vote is on the answer; each action had its own." * has_acted, rival_id
        )
    if not path_is_answer(result):
        steps = plural(len(result.path), "thought")
        return Reason(f"The task put it together from {steps}, which need not lie on one branch.")
    if best is next(reversed((values := Values(result)).rises), None):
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
    text, _ = contrast(last_standing(best), last_standing(rival), "the runner-up")
    return Reason(f"{among}. {text}", rival.id)


def explain_loss(result: SearchRecord, node: Node[Any], winner: Node[Any] | None) -> Reason:
    """Say why a finished node that was not dropped is not the answer's."""
    if result.tally:
        return Reason("It is a finished state. A vote among those chose the answer.")
    if winner is None:
        return Reason("It is a finished state, and the task did not take it as the answer.")
    if winner.verified:
        return Reason("Another state passed the task's check first.", winner.id)
    if rank(node) < rank(winner):
        return Reason("The answer was chosen by a rule that is not the score alone.", winner.id)
    return contrast(last_standing(node), last_standing(winner), "the answer")


def _no_answer(result: SearchRecord) -> str:
    values = Values(result)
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
