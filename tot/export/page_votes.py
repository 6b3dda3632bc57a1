"""A run's vote, as `assets/votes.js` shows it."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from tot.core.tree import Ballot
from tot.engine.record import SearchRecord
from tot.export.explain.votes import is_free_text, repeats_a_part, sentence
from tot.export.labels import format_votes, one_line

_SPELLING_LENGTH = 200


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
    kinds = Counter(
        (
            format_votes(ballot.weight),
            "No vote, but it adds to the total. " * (ballot.counted_for is None)
            + sentence(ballot.why),
        )
        for ballot in ballots
    )
    return [
        {"count": count, "weight": weight, "why": why or "An ordinary vote."}
        for (weight, why), count in kinds.items()
    ]


def _weight(ballots: Sequence[Ballot]) -> float:
    return sum(ballot.weight for ballot in ballots)
