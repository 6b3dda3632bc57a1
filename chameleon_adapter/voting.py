"""The vote between the plans that reached an answer."""

from collections.abc import Sequence
from string import ascii_uppercase

from chameleon_adapter.planner import uses_program
from chameleon_adapter.state import State
from tot import Majority, Node, VotedPath
from tot.parsing import same_answer

# A program and a solution in words seldom make the same mistake.
_AGREEMENT_WEIGHT = 2


def vote(nodes: Sequence[Node[State]]) -> VotedPath[State] | None:
    """Give each answer its plan's votes, doubled if a program and a solution agree on it."""
    # Choices may differ only in case or punctuation, so they are compared by letter.
    choices = dict(zip(ascii_uppercase, nodes[0].state.query.choices, strict=False))
    letters = {text: letter for letter, text in choices.items()}
    finals = [node.state for node in nodes if node.final]

    def ballot(state: State) -> str:
        answer = state.get("answer") or ""
        return letters.get(answer, answer)

    def weight(node: Node[State]) -> float:
        own = node.state
        others = (state for state in finals if uses_program(state.ran) != uses_program(own.ran))
        is_confirmed = any(same_answer(ballot(own), ballot(other)) for other in others)
        return (own.plans[0].votes or 1) * (_AGREEMENT_WEIGHT if is_confirmed else 1)

    if (path := Majority(ballot, by=weight)(nodes)) is None:
        return None
    tally = {choices.get(answer, answer): votes for answer, votes in path.tally.items()}
    return VotedPath(path, tally, path.notes)
