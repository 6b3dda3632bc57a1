"""The writing task's generator and evaluator."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from tot import Context, Sample, Score, Thought, Vote
from tot_tasks.writing import prompts
from tot_tasks.writing.rules import Draft, find_faults, read_passage

_VERSIONS = 2
_KEEPS_THE_RULE = "keeps the rule on endings: 0.50 for that, and up to 0.50 more for votes"
_BREAKS_THE_RULE = "breaks the rule on endings: below 0.50, and lower with each fault"


@dataclass(frozen=True)
class PassageWriter:
    """Plan, then write, then revise.

    Attributes:
        sentences: The endings.
        plans: How many plans to sample.
        passages: How many passages to sample from a plan.
        rounds: The most revisions of one passage.
        guided: Hold the replies to a grammar, which supplies the endings.
    """

    sentences: Sequence[str]
    plans: int
    passages: int
    rounds: int
    guided: bool = False

    async def __call__(self, draft: Draft, ctx: Context) -> Sequence[Thought[Draft]]:
        """Return the drafts of the next stage."""
        if not draft.plan:
            return await self._plan(draft, ctx)
        if not draft.passage:
            drafts = await self._write(draft, ctx)
        else:
            revised = draft._replace(revisions=draft.revisions + 1)
            # The old passage stays on the ballot, so that a worse version need not win.
            drafts = [Thought(draft.passage, revised), *await self._write(revised, ctx)]
        is_last_chance = drafts and drafts[0].state.revisions == self.rounds
        if is_last_chance and all(find_faults(each.text, self.sentences) for each in drafts):
            ctx.note("A draft still broke the rule on endings when its revisions ran out.")
        return drafts

    async def _plan(self, draft: Draft, ctx: Context) -> Sequence[Thought[Draft]]:
        ask = prompts.guided_plan if self.guided else prompts.plan
        return await Sample[Draft](
            lambda _: ask(self.sentences),
            k=self.plans,
            step=lambda _, plan: Draft(plan),
            temperature=1.0,
            max_tokens=200 + 100 * len(self.sentences),
            grammar=prompts.GUIDED_PLAN_GRAMMAR if self.guided else None,
        )(draft, ctx)

    async def _write(self, draft: Draft, ctx: Context) -> Sequence[Thought[Draft]]:
        def ask(draft: Draft) -> str | list[dict[str, str]]:
            if draft.passage:
                return prompts.revise(self.sentences, draft)
            if self.guided and "history" in ctx.model.supports:
                return prompts.guided_write_after_example(self.sentences, draft)
            return (prompts.guided_write if self.guided else prompts.write)(self.sentences, draft)

        return await Sample[Draft](
            ask,
            k=min(_VERSIONS, self.passages) if draft.passage else self.passages,
            step=self._with_passage,
            temperature=0.7 if self.guided else 1.0,
            max_tokens=room_for_passage(self.sentences),
            grammar=prompts.passage_grammar(self.sentences) if self.guided else None,
        )(draft, ctx)

    def _with_passage(self, draft: Draft, reply: str) -> Thought[Draft] | None:
        if self.guided:
            reply = re.sub(f"(?m)^{prompts.HEADING}.*\n", "", reply)
        passage = read_passage(reply, self.sentences)
        return Thought(passage, draft._replace(passage=passage)) if passage else None


def room_for_passage(sentences: Sequence[str]) -> int:
    """Return enough tokens for a passage."""
    return 200 + sum(200 + len(sentence) for sentence in sentences)


@dataclass(frozen=True)
class Editor:
    """Vote on plans. Check passages by code, and vote only among those with the fewest faults.

    A passage that keeps the rule scores from 0.5 up, and one that breaks it scores less.
    """

    sentences: Sequence[str]
    votes: int

    relative = True

    async def __call__(self, drafts: Sequence[Draft], ctx: Context) -> list[Score]:
        """Score the drafts of one stage."""
        if not any(draft.passage for draft in drafts):
            plans = [draft.plan for draft in drafts]
            return await self._vote(prompts.choose_plan(self.sentences), plans, ctx)
        faults = {draft.passage: find_faults(draft.passage, self.sentences) for draft in drafts}
        fewest = min(map(len, faults.values()))
        ballot = [passage for passage in faults if len(faults[passage]) == fewest]
        tally = await self._vote(prompts.choose_passage(self.sentences), ballot, ctx)
        votes = dict(zip(ballot, tally, strict=True))
        return [_score(faults[each.passage], votes.get(each.passage)) for each in drafts]

    async def _vote(self, prompt: str, texts: Sequence[str], ctx: Context) -> list[Score]:
        return await Vote[str](prompt, n=self.votes, temperature=1.0, max_tokens=600)(texts, ctx)


def _score(faults: Sequence[str], vote: Score | None) -> Score:
    share = (vote and vote.value) or 0.0
    votes = vote.verdicts if vote else ()
    if not faults:
        return Score(0.5 + share / 2, (*votes, _KEEPS_THE_RULE))
    # Every vote together makes up for half a fault.
    return Score(0.5 / (len(faults) + 1 - share / 2), (*faults, *votes, _BREAKS_THE_RULE))
