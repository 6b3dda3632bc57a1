"""The vote between the plans that reached an answer."""

from collections.abc import Sequence

from chameleon_adapter.planner import uses_program
from chameleon_adapter.state import State
from tot import Majority, Node, VotedPath
from tot.parsing import same_answer

# A program and a solution in words seldom make the same mistake.
_AGREEMENT_WEIGHT = 2


def vote(nodes: Sequence[Node[State]]) -> VotedPath[State] | None:
    """Give each answer its plan's votes, doubled if a program and a solution agree on it."""
    # Choices may differ only in case or punctuation, so they are compared exactly.
    has_choices = bool(nodes[0].state.query.choices)
    same = str.__eq__ if has_choices else same_answer
    finals = [node.state for node in nodes if node.final]

    def is_confirmed(own: State) -> bool:
        others = (state for state in finals if uses_program(state.ran) != uses_program(own.ran))
        return any(same(_answer(own), _answer(other)) for other in others)

    def weight(node: Node[State]) -> float:
        return _samples(node) * (_AGREEMENT_WEIGHT if is_confirmed(node.state) else 1)

    def why(node: Node[State]) -> str:
        reason = f"{_samples(node)} of the sampled plans led here."
        if is_confirmed(node.state):
            reason += " A program and a solution agree on it, which doubles that."
        return reason

    return Majority(_answer, by=weight, why=why, key=str if has_choices else None)(nodes)


def _answer(state: State) -> str:
    return state.get("answer") or ""


def _samples(node: Node[State]) -> int:
    return node.state.plans[0].votes or 1
