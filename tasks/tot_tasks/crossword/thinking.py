"""The crossword's generator and evaluator."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

from tot import Context, ModelError, Score, Thought
from tot.parsing import read_verdict
from tot_tasks.crossword import prompts
from tot_tasks.crossword.replies import read_proposals
from tot_tasks.crossword.rules import BLANK, Board, Entry, Puzzle, Slot

_VERDICTS = {"sure": 1.0, "maybe": 0.5, "impossible": 0.0}
# One letter rules out too little to be worth a call.
_LETTERS_WORTH_JUDGING = 2

_Question = tuple[str, str]  # a clue and its pattern


@dataclass(frozen=True)
class ProposeWords:
    """Sample rated words for the open clues. A word's prior is its mean confidence."""

    puzzle: Puzzle
    samples: int

    async def __call__(self, board: Board, ctx: Context) -> list[Thought[Board]]:
        """Return the words that fit the board, the surest first."""
        prompt = prompts.propose(self.puzzle, board)
        totals: dict[Entry, float] = defaultdict(float)
        room = 200 + 30 * len(self.puzzle.clues)
        for reply in await ctx.complete(prompt, self.samples, temperature=0.7, max_tokens=room):
            proposals = read_proposals(reply.finished_text, self.puzzle)
            if not proposals:
                ctx.unparsed(reply)
            for entry, confidence in proposals.items():
                totals[entry] += confidence
        return _thoughts(board, totals, self.samples)


@dataclass(frozen=True)
class ProposeByClue:
    """Ask a small model each clue once. A word's prior is the share of samples that gave it."""

    puzzle: Puzzle
    samples: int

    async def __call__(self, board: Board, ctx: Context) -> list[Thought[Board]]:
        """Return the words that fit the board, the commonest first."""

        async def ask(slot: Slot) -> list[Entry]:
            clue, length = self.puzzle.clues[slot], len(slot.cells)
            replies = await ctx.sample(
                prompts.name_words(clue, length),
                self.samples,
                temperature=0.7,
                max_tokens=28,
                grammar=prompts.GUESSES_GRAMMAR,
            )
            given = re.findall(r"\w+", clue.upper())  # a clue does not hold its own answer
            lists = (reply.upper().rpartition(":")[2].split(",") for reply in replies)
            return [
                Entry(slot, word)
                for words in lists
                for word in dict.fromkeys(map(str.strip, words))
                if word.isalpha() and len(word) == length and word not in given
            ]

        if self not in ctx.memo:
            answers = await ctx.gather(ask, self.puzzle.clues)
            ctx.memo[self] = Counter(entry for entries in answers for entry in entries)
        return _thoughts(board, ctx.memo[self], self.samples)


def _thoughts(board: Board, totals: Mapping[Entry, float], samples: int) -> list[Thought[Board]]:
    # Rounded, so that equal sums tie in whatever order they were added up.
    priors = {entry: round(total / samples, 9) for entry, total in totals.items()}
    fitting = sorted(filter(board.accepts, priors), key=lambda entry: -priors[entry])
    return [Thought(str(entry), board.write(entry), prior=priors[entry]) for entry in fitting]


@dataclass(frozen=True)
class JudgeClues:
    """Score a board 0 if any clue is impossible, and else by the mean verdict on its clues.

    A search judges each clue and pattern once. This is not an `independent` evaluator: it gets
    a step's boards together, so what it already knows never depends on timing.
    """

    puzzle: Puzzle

    async def __call__(self, boards: Sequence[Board], ctx: Context) -> list[Score]:
        """Ask all the new questions that `boards` raise at once."""
        known: dict[_Question, str | None] = ctx.memo.setdefault(self, {})

        async def ask(question: _Question) -> None:
            prompt = prompts.judge(*question)
            try:
                [reply] = await ctx.complete(prompt, temperature=0.7, max_tokens=300)
            except ModelError as error:
                if error.kind != "request":
                    raise
                known[question] = None  # one refused prompt must not cost the other verdicts
                return
            known[question] = word = read_verdict(reply.finished_text, _VERDICTS)
            if word is None:
                ctx.unparsed(reply)
                return
            # In the verdict's own words, so that the viewer can link each later use to this call.
            for slot, clue in self.puzzle.clues.items():
                if clue == question[0]:
                    ctx.read_as(reply, _describe(slot, question, word))

        raised = [self.questions(board) for board in boards]
        new = (
            question
            for questions in raised
            if "impossible" not in map(known.get, questions.values())
            for question in questions.values()
            if question not in known
        )
        await ctx.gather(ask, dict.fromkeys(new))
        return [self._score(questions, known) for questions in raised]

    def questions(self, board: Board) -> dict[Slot, _Question]:
        """Return the clues that have enough letters to judge, with their patterns."""
        return {
            slot: (clue, pattern)
            for slot, clue in self.puzzle.clues.items()
            if len((pattern := slot.read(board.grid)).replace(BLANK, "")) >= _LETTERS_WORTH_JUDGING
        }

    def _score(
        self, questions: Mapping[Slot, _Question], known: Mapping[_Question, str | None]
    ) -> Score:
        verdicts = {slot: word for slot, each in questions.items() if (word := known.get(each))}
        if not verdicts:
            return Score(None)
        values = [_VERDICTS[verdicts.get(slot, "maybe")] for slot in self.puzzle.clues]
        shown = (_describe(slot, questions[slot], word) for slot, word in verdicts.items())
        return Score(fmean(values) if all(values) else 0.0, tuple(shown))


def _describe(slot: Slot, question: _Question, verdict: str) -> str:
    return f"{slot.name} {question[1]}: {verdict}"
