"""Why a vote's answer won, and what each sample did for it."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

from tot.core.tree import Ballot, Node, rank
from tot.core.usage import plural
from tot.engine.record import SearchRecord
from tot.export.explain.ranking import Reason, contrast, last_standing
from tot.export.labels import describe_vote, format_votes, one_line

_ANSWER_LENGTH = 40
_SHORT_ANSWER = 16
_FIELDS_NAMED = 5


class Voter(NamedTuple):
    """A node's part in the vote.

    Attributes:
        label: Its answer, or the fields in which it differs; empty if its thought says it best.
        status: What it counted for, in a few words.
        reason: The same, in full.
        won: Whether it counted for the winner; None if it had no vote.
    """

    label: str
    status: str
    reason: str
    won: bool | None


def explain_vote(result: SearchRecord) -> Reason:
    """Say why the answer of a run with a tally won."""
    (_, first), *others = result.tally.items()
    vote = describe_vote(result)
    if result.escalation:
        decider = result.answered_by or "the other model"
        agree = "On the closest field it has" if result.field_ballots else "It has"
        return Reason(f"{result.escalation} One reply of {decider} then decided. {agree} {vote}.")
    if not first:
        return Reason("No sample had a vote, so a whole reply stands in for an answer.")
    if result.field_ballots:
        joined = " No one sample has all the winners." * is_joined(result)
        closest = f"The closest{_closest_field(result)} was won with {vote}"
        return Reason(f"Each field had a vote of its own. {closest}.{joined}")
    if not others:
        return Reason(f"It won with {vote}. No other answer had a vote.")
    row, second = max(others, key=lambda other: other[1])
    rivals = (result.nodes[b.node] for b in result.ballots if b.counted_for == row and b.node)
    rival = min(rivals, key=rank, default=None)
    if second != first:
        named = f", {row}," * _is_short(row)
        return Reason(f"It won with {vote}. The runner-up{named} had {format_votes(second)}.")
    if rival is None or rank(rival) < rank(result.best):
        return Reason(f"It won with {vote}. It tied for the lead, and the task broke the tie.")
    text, _ = contrast(last_standing(result.best), last_standing(rival), "the runner-up")
    return Reason(f"It won with {vote}, level with another answer. {text}", rival.id)


def is_joined(result: SearchRecord) -> bool:
    """Tell whether a typed answer was put together from several samples' fields."""
    return bool(result.path) and result.path[-1].kind == "joined"


def is_free_text(ballots: Sequence[Ballot]) -> bool:
    """Tell a field whose samples are not expected to agree. Only there do all give a reason."""
    return all(ballot.why for ballot in ballots)


def repeats_a_part(result: SearchRecord, ballot: Ballot) -> bool:
    """Tell a ballot of a list or an item that only repeats that of one of its fields."""
    return _field_of(ballot) in result.field_ballots


def find_voters(result: SearchRecord) -> dict[Node[Any], Voter]:
    """Describe each node that has a ballot."""
    dissent = defaultdict[int | None, dict[str, str]](dict)
    for field, ballots in result.field_ballots.items():
        for ballot in () if is_free_text(ballots) else ballots:
            if ballot.counted_for != ballots[0].counted_for and not repeats_a_part(result, ballot):
                dissent[ballot.node][field] = str(ballot.answer)
    winner, voters = next(iter(result.tally), None), {}
    for ballot in result.ballots:
        if ballot.node is None:
            continue
        if ballot.counted_for is None:
            voter = Voter("", "No vote", f"It had no vote. {sentence(ballot.why)}".strip(), None)
        elif result.field_ballots:
            voter = _on_fields(dissent[ballot.node])
        else:
            voter = _on_answer(ballot, ballot.counted_for == winner)
        if result.escalation and ballot.node == result.best.id:
            voter = voter._replace(status="Escalated, and decided", reason="")
        voters[result.nodes[ballot.node]] = voter
    return voters


def sentence(why: str) -> str:
    """Make a sentence of a ballot's reason, which a task may have worded as a phrase."""
    return why and why[0].upper() + why[1:] + "." * (why[-1] not in ".!?")


def _closest_field(result: SearchRecord) -> str:
    """The rows of a typed answer's tally begin with the name of their field."""
    name = _field_of(result.ballots[0]) if result.ballots else None
    return f", on {name}," * (name in result.field_ballots and len(result.tally) > 1)


def _field_of(ballot: Ballot) -> str | None:
    name = str(ballot.counted_for).removesuffix(f": {ballot.answer}")
    return None if name == ballot.counted_for else name


def _on_answer(ballot: Ballot, won: bool) -> Voter:
    answer, row = str(ballot.answer), str(ballot.counted_for)
    if _is_short(row):
        status = f"Counted for {row}"
        reason = f"It answered {one_line(answer, _ANSWER_LENGTH)}, and counted for {row}, which "
        reason += "won." if won else "lost."
    else:
        status = "Counted for the winner" if won else "Counted for a rival"
        reason = "It counted for the winner." if won else "It counted for an answer that lost."
    if ballot.weight != 1:
        status += f" · weight {format_votes(ballot.weight)}"
        reason += f" Its vote weighed {format_votes(ballot.weight)}."
    return Voter(answer, status, f"{reason} {sentence(ballot.why)}".strip(), won)


def _on_fields(dissent: dict[str, str]) -> Voter:
    if not dissent:
        return Voter("", "Agrees with the answer", "It voted for the winner of every field.", True)
    differs = f"on {plural(len(dissent), 'field')}"
    first = list(dissent.items())[:_FIELDS_NAMED]
    names = ", ".join([*dict(first), *["…"] * (len(dissent) > len(first))])
    label = ", ".join(f"{field}: {value}" for field, value in first)
    return Voter(
        label, f"Differs {differs}", f"It differs from the answer {differs}: {names}.", False
    )


def _is_short(answer: str) -> bool:
    return len(answer) <= _SHORT_ANSWER and "\n" not in answer
