"""Typed answers: how their samples are asked for, and how the vote on their fields is taken."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import ClassVar

from tot.base.threads import in_thread
from tot.core.calls import Completion, Message, Sampling
from tot.core.tree import Ballot, Node, Thought, VotedPath, rank
from tot.engine.context import Context
from tot.models.base import Model
from tot.vote.attempts import REVIEW, Attempt, Attempts, CustomDirect, Draw, in_conversation
from tot.vote.consistency import Poll, SampleMajority
from tot.vote.fields import Contest, FieldVote, Mark, closest, show_vote
from tot.vote.output import Invalid, OutputType
from tot.vote.values import key_of, take_apart
from tot.vote.voting import lost_ballots, note_losses

_FREE_TEXT = "It is free text, which the most typical sample supplies."
_NEAREST = "The record joined from the fields' winners was refused ({}), so the nearest sample won."


class TypedAttempts(Attempts):
    """Samples of a `Typed` problem. One that fails validation goes back once, with its error."""

    direct: "Typed"

    def request(self, last: Attempt, model: Model) -> tuple[str | list[Message], Sampling]:
        """Return the question with the schema, which also goes to the server."""
        direct, schema = self.direct, self.direct.output.schema
        # The schema comes first, so that a server can keep it from one question to the next.
        form = json.dumps(schema, ensure_ascii=False, separators=(",", ":"))
        parts = [f"Reply only with JSON of this schema: {form}", direct.question]
        if last.reply:
            parts += (
                f"An attempt:\n{last.reply}",
                f"{last.doubt or REVIEW} Write only the new JSON.",
            )
        settings: Sampling = {"max_tokens": direct.max_tokens, "json_schema": schema}
        return in_conversation(direct, "\n\n".join(parts)), settings

    async def take(self, replies: Sequence[Completion], draw: Draw, ctx: Context) -> list[Attempt]:
        """Return the valid samples."""
        at_first = await in_thread(lambda: list(map(self._validate, replies)))

        async def validated(place: int) -> Attempt | Invalid:
            reply, outcome = replies[place], at_first[place]
            # A reply that was cut off would be again, and an empty one has nothing to fix.
            if isinstance(outcome, Invalid) and reply.text.strip() and not reply.truncated:
                failed = Attempt(reply.text.strip(), doubt=f"It is not valid: {outcome}.")
                again = draw._replace(number=draw.number + place, size=1, is_numbered=True)
                for second in await self.ask(failed, again, ctx):
                    ctx.read_as(reply, f"It was sent back: {outcome}")
                    reply, outcome = second, await in_thread(self._validate, second)
            if isinstance(outcome, Invalid):
                ctx.unparsed(reply)
                ctx.read_as(reply, f"It is not valid: {outcome}")
            return outcome

        outcomes = await ctx.gather(validated, range(len(replies)))
        valid = [each for each in outcomes if isinstance(each, Attempt)]
        if outcomes and not valid and not draw.number and not replies[0].truncated:
            ctx.note(f"The first sample was not valid: {outcomes[0]}")
        return valid

    def _validate(self, reply: Completion) -> Attempt | Invalid:
        try:
            return self.direct.output.read(reply)
        except Invalid as error:
            return error


@dataclass(frozen=True, kw_only=True)
class MaybeTyped(CustomDirect):
    """A problem that is voted on field by field if it has an `output`."""

    output: OutputType | None


@dataclass(frozen=True, kw_only=True)
class Typed(MaybeTyped):
    """A question whose answer must have a form."""

    attempts: ClassVar[type[Attempts]] = TypedAttempts

    output: OutputType
    max_tokens: int = 2_048


class FieldMajority:
    """A task's `choose`, which joins the samples' records field by field."""

    def __init__(self, output: OutputType) -> None:
        self._output = output

    async def count(self, samples: Sequence[Node[Attempt]], _: object) -> Poll:
        """Return how the vote stands so far. It is as far from clear as its closest field."""
        valid = [node for node in samples if node.state.is_read]
        return await in_thread(self._poll, valid) if valid else Poll()

    def _poll(self, valid: Sequence[Node[Attempt]]) -> Poll:
        contests = self._vote(valid).contests.values()
        counted = [each for each in contests if not each.is_free_text]
        leads: dict[tuple[int, int], str] = {}
        for contest in counted or [closest(contests)]:
            leads.setdefault(contest.lead, contest.name)
        if Poll(leads).lead[0] > 1:
            return Poll(leads)
        return Poll(leads, valid if len(valid) > 1 else [], is_open_ended=not counted)

    def _vote(self, samples: Sequence[Node[Attempt]], decider: int | None = None) -> FieldVote:
        records = [_data(node.state) for node in samples]
        return FieldVote(records, self._output.labels, self._output.has_tuples, decider)

    def __call__(self, nodes: Sequence[Node[Attempt]]) -> VotedPath[Attempt] | None:
        """Return the joined record. The tally is that of the field with the lowest share."""
        samples = sorted((n for n in nodes if n.final and n.verified is not False), key=rank)
        if not (valid := [node for node in samples if node.state.is_read]):
            return SampleMajority()(samples)  # a served reply that was cut short stands in
        decider = next((n for n, node in enumerate(valid) if node.state.escalation), None)
        vote, notes = self._vote(valid, decider), []
        try:
            path = valid[decider].path if decider is not None else self._path_to(vote, valid)
        except Invalid as error:
            nearest = vote.nearest_sample()
            path, vote = valid[nearest].path, self._vote(valid, nearest)
            notes.append(_NEAREST.format(error))
        lost = lost_ballots(nodes, [node for node in samples if not node.state.is_read])
        total = len(valid) + len(lost)
        contests = vote.by_field()
        fields = {name: each for name, each in contests.items() if name}
        ids = [node.id for node in valid]
        ballots = _ballots("", closest(contests.values()), ids)
        return VotedPath(
            path,
            dict(Counter(str(ballot.counted_for) for ballot in ballots)),
            notes + note_losses(lost),
            ballots=ballots + lost,
            shares={name: each.lead[0] / total for name, each in fields.items()},
            field_ballots=_FieldBallots(fields | {c.name: c for c in vote.left_out}, ids, lost),
        )

    def _path_to(self, vote: FieldVote, samples: Sequence[Node[Attempt]]) -> list[Thought[Attempt]]:
        record = key_of(vote.record)
        for node in samples:
            if key_of(_data(node.state)) == record:
                return node.path
        output, joined = self._output, None
        with suppress(Invalid):
            joined = output.sample(vote.record, by_name=True)
        if joined is None or key_of(_data(joined)) != record:
            # A validator that parses or converts takes only values as the model wrote them.
            written = [take_apart(node.state.written) for node in samples]
            joined = output.sample(FieldVote(written, output.labels).record)
        if key_of(_data(joined)) != record:
            raise Invalid("validating it changed it")
        sources = tuple(sorted(node.id for node in samples))
        return [Thought(joined.reply, joined, sources=sources, kind="joined")]


class _FieldBallots(Mapping[str, list[Ballot]]):
    """Writes a field's ballots when they are read, as a long list has tens of thousands."""

    def __init__(self, contests: dict[str, Contest], ids: list[int], lost: list[Ballot]) -> None:
        self._contests, self._ids, self._lost = contests, ids, lost

    def __getitem__(self, path: str) -> list[Ballot]:
        return _ballots(path, self._contests[path], self._ids) + self._lost

    def __iter__(self) -> Iterator[str]:
        return iter(self._contests)

    def __len__(self) -> int:
        return len(self._contests)

    def __repr__(self) -> str:
        return repr(dict(self))


def _data(sample: Attempt) -> object:
    assert isinstance(sample.key, list)
    return sample.key[0]


def _ballots(path: str, contest: Contest, ids: Sequence[int]) -> list[Ballot]:
    """Return each sample's part in a contest, the winners' first."""
    name = "" if contest.name == path else f"{contest.name}: "
    why = _FREE_TEXT if contest.is_free_text else ""
    sides = list(contest.sides)
    if apart := set(range(len(ids))).difference(*(voters for _, voters in sides)):
        sides.append((Mark.APART, sorted(apart)))
    ballots, rows = [], set[str]()
    for value, voters in sides:
        row = name + (answer := show_vote(value))
        if row in rows:  # different values can print alike
            row += f" ({len(rows) + 1})"
        rows.add(row)
        ballots += [Ballot(ids[number], answer, row, 1, why) for number in voters]
    return ballots
