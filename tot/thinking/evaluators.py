"""Evaluators made from prompts and checkers."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from statistics import fmean
from typing import Annotated, Any, Generic, TypeAlias, Unpack

from pydantic import Field
from typing_extensions import TypeVar

from tot.base.callbacks import Callback, MaybeAwaitable, call_checker
from tot.base.checks import Count, Samples, Share, Whole, checked
from tot.core.calls import Message, Sampling, text_of
from tot.engine.context import Context
from tot.engine.returns import as_score
from tot.engine.task import LOWEST_PASS, Evaluator, Score, state_as_text
from tot.engine.traits import Traits
from tot.models.requests import check_sampling
from tot.parsing import read_choice, read_verdict
from tot.thinking.prompts import Prompt, Template, with_instruction

S = TypeVar("S", default=Any)

_Verdict: TypeAlias = float | Score | None

_LABELS = {"sure": 1.0, "likely": 0.5, "impossible": 0.0}


class Value(Generic[S]):
    """Judge each state on its own; its score is the mean of `n` verdicts.

    Args:
        prompt: Text with `{state}` in it, or a function from a state to text. If it does not
            name every label, a line that asks for one is put before it.
        n: How many verdicts a state gets.
        rechecks: How many more times a state may be judged while it ties at a cut.
        labels: The verdict words and their scores: by default sure 1, likely 0.5, impossible 0.
        read: Your own way from a reply to a score or None, in place of `labels`.
        sampling: `temperature`, `max_tokens` and the other settings of a `Request`.
    """

    independent = True

    @checked
    def __init__(
        self,
        prompt: Prompt[S],
        *,
        n: Samples = 1,
        rechecks: Whole = 0,
        labels: Mapping[str, Share] | None = None,
        read: Callable[[str], MaybeAwaitable[float | None]] | None = None,
        **sampling: Unpack[Sampling],
    ) -> None:
        check_sampling(sampling, "Value")
        self.rechecks = rechecks
        self._template = Template(prompt)
        self._n = n
        self._labels = labels or _LABELS
        self._read = None if read is None else Callback(read)
        self._sampling = sampling

    async def __call__(self, states: Sequence[S], ctx: Context) -> list[Score]:
        """Score all `states` at once."""
        prompts = [await self._template.render(state) for state in states]
        return await ctx.gather(lambda prompt: self._judge(prompt, ctx), prompts)

    async def _judge(self, prompt: str | Sequence[Message], ctx: Context) -> Score:
        text = (prompt if isinstance(prompt, str) else "\n\n".join(map(text_of, prompt))).lower()
        if self._read is None and not all(label.lower() in text for label in self._labels):
            instruction = f"End your reply with one of: {', '.join(self._labels)}."
            prompt = with_instruction(instruction, prompt)
        verdicts: list[tuple[str, float]] = []
        for reply in await ctx.complete(prompt, self._n, partial=True, **self._sampling):
            if self._read and (score := await self._read(reply.finished_text)) is not None:
                verdicts.append((f"{score:g}", score))
            elif not self._read and (label := read_verdict(reply.finished_text, self._labels)):
                verdicts.append((label, self._labels[label]))
            else:
                ctx.unparsed(reply)
        if not verdicts:
            return Score(None)
        return Score(fmean(score for _, score in verdicts), tuple(word for word, _ in verdicts))


class Vote(Generic[S]):
    """Show the states side by side and ask for the best; a score is a share of the votes.

    Args:
        prompt: What makes a state the best. The choices and how to answer are added after it.
        n: How many votes a ballot gets.
        orders: In how many seeded orders the choices are shown, against position bias. Each
            order is a call; by default every vote has its own.
        ballot_size: More states than this are split over ballots, whose winners meet in a runoff.
        show: Writes a state out for the ballot.
        sampling: `temperature`, `max_tokens` and the other settings of a `Request`.
    """

    relative = True

    @checked
    def __init__(
        self,
        prompt: str,
        *,
        n: Annotated[Count, Field(le=10_000)] = 5,
        orders: Count | None = None,
        ballot_size: Annotated[int, Field(ge=2)] = 12,
        show: Callable[[S], MaybeAwaitable[str]] = state_as_text,
        **sampling: Unpack[Sampling],
    ) -> None:
        check_sampling(sampling, "Vote")
        self._prompt = prompt
        self._n = n
        self._orders = min(orders or n, n)
        self._ballot_size = ballot_size
        self._show = Callback(show)
        self._sampling = sampling

    async def __call__(self, states: Sequence[S], ctx: Context) -> list[Score]:
        """Vote. A state that reaches a later round outscores all that did not."""
        texts = await self._show.map(states)
        running = list(dict.fromkeys(texts))  # twins would split their votes
        standing: dict[str, tuple[int, float | None]] = dict.fromkeys(running, (0, 1.0))
        verdicts: dict[str, tuple[str, ...]] = dict.fromkeys(running, ())
        rounds = 0
        while len(running) > 1:
            ctx.random.shuffle(running)
            count = -(-len(running) // self._ballot_size)
            ballots = [running[start::count] for start in range(count)]
            tallies = await ctx.gather(lambda ballot: self._tally(ballot, ctx), ballots)
            for tally in tallies:
                cast = sum(tally.values())
                for text, votes in tally.items():
                    standing[text] = (rounds, votes / cast if cast else None)
                    verdicts[text] += (f"{votes} of {cast} votes",) if cast else ()
            running = [max(tally, key=tally.__getitem__) for tally in tallies]
            rounds += 1
        return [Score(_overall(*standing[text], max(rounds, 1)), verdicts[text]) for text in texts]

    async def _tally(self, ballot: list[str], ctx: Context) -> dict[str, int]:
        tally = dict.fromkeys(ballot, 0)

        async def poll(turn: int) -> None:
            # Rotating one shuffle gives each choice each position in turn.
            shift = turn * max(len(ballot) // self._orders, 1) % len(ballot)
            order = ballot[shift:] + ballot[:shift]
            votes = (self._n + turn) // self._orders
            for reply in await ctx.complete(
                self._write(order), votes, partial=True, **self._sampling
            ):
                if choice := read_choice(reply.finished_text, len(order)):
                    tally[order[choice - 1]] += 1
                    ctx.read_as(reply, f"A vote for: {order[choice - 1]}")
                else:
                    ctx.unparsed(reply)

        if len(ballot) > 1:
            await ctx.gather(poll, range(self._orders))
        return tally

    def _write(self, order: Sequence[str]) -> str:
        choices = "\n\n".join(f"Choice {number}:\n{text}" for number, text in enumerate(order, 1))
        return (
            f"{self._prompt}\n\n{choices}\n\nCompare the choices briefly. Then end with the line "
            f'"Best choice: N", where N is a number from 1 to {len(order)}.'
        )


def _overall(round_reached: int, share: float | None, rounds: int) -> float | None:
    if share is None and not round_reached:
        return None
    return (round_reached + (share or 0.0)) / rounds


class Check(Generic[S]):
    """Score states with your own code, and perhaps then with a model.

    Args:
        checker: From a state to True, False, a number, a `Score` or None, alone or with a reason,
            as in `(False, "over budget")`; sync or async. False rejects the state for good, while 0
            is only a low score. Sync checks run side by side in threads, so they may be slow.
        then: An evaluator for the states that the checker does not give False or 0. Its score
            replaces the checker's, but always stays above 0.
    """

    @checked
    def __init__(
        self,
        checker: Callable[[S], MaybeAwaitable[_Verdict | tuple[_Verdict, str | None]]],
        *,
        then: Evaluator[S] | None = None,
    ) -> None:
        traits = Traits(independent=True) if then is None else Traits.of(then)
        self.independent = traits.independent
        self.relative = traits.relative
        self.rechecks = traits.rechecks
        self._screen_next = traits.screen
        self._checker = checker
        self._then = None if then is None else Callback(then)

    async def __call__(self, states: Sequence[S], ctx: Context) -> list[Score]:
        """Check all `states` at once, then judge those that passed."""
        scores = await ctx.gather(lambda state: self._check(state, ctx), states)
        passed = [position for position, score in enumerate(scores) if _passes(score)]
        if self._then is not None and passed:
            judged = await self._then([states[position] for position in passed], ctx)
            for position, score in zip(passed, map(as_score, judged), strict=True):
                is_lowest = score.value == 0 and not score.rejected
                scores[position] = replace(score, value=LOWEST_PASS) if is_lowest else score
        return scores

    async def screen(self, state: S, ctx: Context) -> Score:
        """Run only the code on a state. A later evaluation does not run it again."""
        score = await self._check(state, ctx)
        ctx.memo[self, id(state)] = state, score  # the state is kept, so that its id stays its own
        if self._screen_next is not None and _passes(score):
            return as_score(await self._screen_next(state, ctx))
        return score

    async def _check(self, state: S, ctx: Context) -> Score:
        if screened := ctx.memo.get((self, id(state))):
            return as_score(screened[1])
        score = as_score(await call_checker(self._checker, state))
        if score.value == 0 and not score.verdicts:
            score = replace(score, verdicts=("failed the check",))
        if self._then is not None or score.value is None:  # such a state may be looked at again
            ctx.memo[self, id(state)] = state, score
        return score


def _passes(score: Score) -> bool:
    return score.value != 0 and not score.rejected
