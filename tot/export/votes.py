"""What each sample did in a vote, and the tallies that `assets/votes.js` shows."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from tot.core.tree import Ballot, Node
from tot.core.usage import plural
from tot.engine.record import SearchRecord
from tot.export.labels import format_votes, one_line

_ANSWER_LENGTH = 40
_SHORT_ANSWER = 16
_FIELDS_NAMED = 5
_SPELLING_LENGTH = 200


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


def is_joined(result: SearchRecord) -> bool:
    """Tell whether a typed answer was put together from several samples' fields."""
    return bool(result.path) and result.path[-1].kind == "joined"


def is_free_text(ballots: Sequence[Ballot]) -> bool:
    """Tell a field whose samples are not expected to agree. Only there do all give a reason."""
    return all(ballot.why for ballot in ballots)


def repeats_a_part(result: SearchRecord, ballot: Ballot) -> bool:
    """Tell a ballot of a list or an item that only repeats that of one of its fields."""
    return field_of(ballot) in result.field_ballots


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
    return why and why[0].upper() + why[1:] + ("" if why[-1] in ".!?" else ".")


def field_of(ballot: Ballot) -> str | None:
    """Return the name of the field with which a ballot's row begins, if it does."""
    name = str(ballot.counted_for).removesuffix(f": {ballot.answer}")
    return None if name == ballot.counted_for else name


def _on_answer(ballot: Ballot, won: bool) -> Voter:
    answer, row = str(ballot.answer), str(ballot.counted_for)
    if is_short(row):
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
    names = ", ".join(dict(first)) + (", …" if len(dissent) > len(first) else "")
    label = ", ".join(f"{field}: {value}" for field, value in first)
    return Voter(
        label, f"Differs {differs}", f"It differs from the answer {differs}: {names}.", False
    )


def is_short(answer: str) -> bool:
    """Tell whether an answer fits into a sentence."""
    return len(answer) <= _SHORT_ANSWER and "\n" not in answer


def vote_detail(result: SearchRecord) -> dict[str, object]:
    """Describe the tally, or that of each field, and the samples that did not count as one."""
    fields = {
        name: ballots
        for name, ballots in result.field_ballots.items()
        if ballots and not repeats_a_part(result, ballots[0])
    }
    lost = [ballot for ballot in result.ballots if ballot.counted_for is None]
    return {
        "total": format_votes(result.total_votes),
        "rows": [] if fields else _rows(result.tally, result.ballots, result.total_votes),
        "fields": [_field(name, ballots) for name, ballots in fields.items()],
        "lost": _row("No vote", _weight(lost), lost, result.total_votes) if lost else None,
        "weights": _weights(result.ballots),
    }


def _field(name: str, ballots: Sequence[Ballot]) -> dict[str, object]:
    tally = defaultdict[str, float](float)
    for ballot in ballots:
        if ballot.counted_for is not None:
            tally[ballot.counted_for] += ballot.weight
    total = _weight(ballots)
    return {
        "name": name,
        "total": format_votes(total),
        "isFreeText": is_free_text(ballots),
        "rows": _rows(tally, ballots, total),
    }


def _rows(
    tally: Mapping[str, float], ballots: Sequence[Ballot], total: float
) -> list[dict[str, object]]:
    by_row = defaultdict(list)
    for ballot in ballots:
        by_row[ballot.counted_for].append(ballot)
    return [_row(str(row), votes, by_row[row], total) for row, votes in tally.items()]


def _row(answer: str, votes: float, ballots: Sequence[Ballot], total: float) -> dict[str, object]:
    return {
        "answer": answer,
        "votes": format_votes(votes),
        "share": f"{votes / (total or 1):.0%}",
        "ballots": [
            {
                "item": ballot.node,
                "answer": ballot.answer and one_line(ballot.answer, _SPELLING_LENGTH),
                "weight": format_votes(ballot.weight),
                "why": sentence(ballot.why),
            }
            for ballot in ballots
        ],
    }


def _weights(ballots: Sequence[Ballot]) -> list[dict[str, object]]:
    """Say how the total adds up, unless each sample had one vote."""
    if all(ballot.weight == 1 and ballot.counted_for is not None for ballot in ballots):
        return []
    kinds = Counter[tuple[str, str]]()
    for ballot in ballots:
        remark = "No vote, but it adds to the total. " if ballot.counted_for is None else ""
        kinds[format_votes(ballot.weight), remark + sentence(ballot.why)] += 1
    return [
        {"count": count, "weight": weight, "why": why or "An ordinary vote."}
        for (weight, why), count in kinds.items()
    ]


def _weight(ballots: Sequence[Ballot]) -> float:
    return sum(ballot.weight for ballot in ballots)
