"""What each sample did in a vote, and the tallies that `assets/votes.js` shows."""

import json
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from tot.core.tree import Ballot, Node
from tot.core.usage import plural
from tot.engine.record import SearchRecord
from tot.export.labels import format_votes, one_line

_ANSWER_LENGTH = 40
_SHORT_ANSWER = 16
_FIELDS_NAMED = 5
_SPELLING_LENGTH = 200
_ABSENT = "(absent)"  # how a typed vote spells a vote against an item or a key
_MARKS = {_ABSENT: "left out", "(present)": "included"}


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


class FieldTally(NamedTuple):
    """The vote on one field of a typed answer, or on an item that the answer left out.

    Attributes:
        name: The field's path, or the item.
        holder: For an item, the path of its list.
        ballots: The winners' first.
    """

    name: str
    holder: str
    ballots: Sequence[Ballot]

    @property
    def is_free_text(self) -> bool:
        """Whether samples are not expected to agree. Only then do all ballots give a reason."""
        return all(ballot.why for ballot in self.ballots)

    @property
    def left_out(self) -> str | None:
        """For an item, what became of it, as in `postage: left out, 5 of 7`."""
        if self.ballots[0].answer != _ABSENT:
            return None
        against = _weight([ballot for ballot in self.ballots if ballot.answer == _ABSENT])
        return f"{self.name}: left out, {against:,g} of {_weight(self.ballots):,g}"


def find_fields(result: SearchRecord) -> dict[str, FieldTally]:
    """Return the tallies by path, without a list's or a record's that repeats one of its parts'."""
    fields = {}
    for path, ballots in result.field_ballots.items():
        if not ballots or (part := field_of(ballots[0])) in result.field_ballots:
            continue
        name, holder = part or path, ""
        if ballots[0].answer == _ABSENT:
            prefixes = (name[:end] for end, letter in enumerate(name) if letter == ".")
            holder = max(filter(result.shares.__contains__, prefixes), key=len, default="")
            name = name.removeprefix(f"{holder}.")
            with suppress(ValueError):
                name = json.loads(name) if name.startswith('"') else name
        fields[part or path] = FieldTally(name, holder, ballots)
    return fields


def find_voters(result: SearchRecord) -> dict[Node[Any], Voter]:
    """Describe each node that has a ballot."""
    dissent = defaultdict[int | None, list[tuple[str, str]]](list)
    for field in find_fields(result).values():
        left_out = field.left_out
        for ballot in () if field.is_free_text else field.ballots:
            if ballot.counted_for != field.ballots[0].counted_for:
                label = left_out or f"{field.name}: {_spelled(str(ballot.answer))}"
                dissent[ballot.node].append((field.name, label))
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


def _on_fields(dissent: Sequence[tuple[str, str]]) -> Voter:
    if not dissent:
        return Voter("", "Agrees with the answer", "It voted for the winner of every field.", True)
    differs = f"on {plural(len(dissent), 'field')}"
    first = dissent[:_FIELDS_NAMED]
    names = ", ".join(name for name, _ in first) + (", …" if len(dissent) > len(first) else "")
    label = ", ".join(label for _, label in first)
    return Voter(
        label, f"Differs {differs}", f"It differs from the answer {differs}: {names}.", False
    )


def is_short(answer: str) -> bool:
    """Tell whether an answer fits into a sentence."""
    return len(answer) <= _SHORT_ANSWER and "\n" not in answer


def vote_detail(result: SearchRecord) -> dict[str, object]:
    """Describe the tally, or that of each field, and the samples that did not count as one."""
    fields, by_row, total = find_fields(result), _by_row(result.ballots), result.total_votes
    tally = {} if fields else result.tally
    return {
        "total": format_votes(total),
        "rows": [_row(str(row), votes, by_row[row], total) for row, votes in tally.items()],
        "fields": list(map(_field, fields.values())),
        "lost": _row("No vote", _weight(lost), lost, total) if (lost := by_row[None]) else None,
        "weights": _weights(result.ballots),
    }


def _field(field: FieldTally) -> dict[str, object]:
    total = _weight(field.ballots)
    return {
        "name": field.name,
        "holder": field.holder,
        "leftOut": field.left_out,
        "total": format_votes(total),
        "isFreeText": field.is_free_text,
        "rows": [
            _row(_spelled(own[0].answer or row), _weight(own), own, total)
            for row, own in _by_row(field.ballots).items()
            if row is not None
        ],
    }


def _spelled(answer: str) -> str:
    return _MARKS.get(answer, answer)


def _by_row(ballots: Sequence[Ballot]) -> dict[str | None, list[Ballot]]:
    by_row = defaultdict(list)
    for ballot in ballots:
        by_row[ballot.counted_for].append(ballot)
    return by_row


def _row(answer: str, votes: float, ballots: Sequence[Ballot], total: float) -> dict[str, object]:
    return {
        "answer": answer,
        "votes": format_votes(votes),
        "share": f"{votes / (total or 1):.0%}",
        "ballots": [
            {
                "item": ballot.node,
                "answer": ballot.answer and one_line(_spelled(ballot.answer), _SPELLING_LENGTH),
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
