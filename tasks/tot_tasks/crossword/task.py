"""A crossword as a Task."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypeAlias

from tot import DFS, Approach, Budget, Direct, InputError, Model, Node, Task, Thought, VotedPath
from tot_tasks.crossword import prompts
from tot_tasks.crossword.fill import best_fill
from tot_tasks.crossword.formats import read_puzzle
from tot_tasks.crossword.replies import read_grid
from tot_tasks.crossword.rules import BLANK, Board, Entry
from tot_tasks.crossword.thinking import JudgeClues, ProposeByClue, ProposeWords

AnswerRule: TypeAlias = Literal["confident", "deepest"]

SAMPLES = 8
VISITS = 100

_SMALL_MODEL = (
    "This model is small, so it was asked each clue once and judged nothing. "
    "The search only fitted its words together."
)


class Crossword(Task[Board]):
    """Fill a crossword, one word a step. A letter once written never changes.

    The answer is the grid, one row a line, with `#` for a black cell and `_` for an unknown one.

    Args:
        clues: The clues as text; a list of them, those across first; or a mapping with
            `"across"`, `"down"` and perhaps `"grid"`.
        grid: Rows of `_` and `#`. By default the grid is square and has no black cells.
        samples: How many replies are pooled for each state's proposals.
        visits: The most states that depth-first search visits.
        rule: `"confident"` answers with the consistent fill of greatest confidence among all the
            words offered; one with a word for every clue comes first. `"deepest"`, the paper's
            rule, takes the first deepest state visited.
    """

    def __init__(
        self,
        clues: str | Sequence[str] | Mapping[str, Any],
        *,
        grid: str | Sequence[str] | None = None,
        samples: int = SAMPLES,
        visits: int = VISITS,
        rule: AnswerRule = "confident",
    ) -> None:
        if samples < 1 or visits < 1:
            raise InputError(f"samples and visits must be 1 or more, not {samples} and {visits}")
        if rule not in ("confident", "deepest"):
            raise InputError(f"rule must be 'confident' or 'deepest', not {rule!r}")
        self.puzzle = puzzle = read_puzzle(clues, grid)
        first_clue = next(iter(puzzle.clues.values()))
        super().__init__(
            root=Board(puzzle.grid),
            depth=len(puzzle.clues),
            generator=ProposeWords(puzzle, samples),
            evaluator=JudgeClues(puzzle),
            key=True,
            choose=self._most_confident if rule == "confident" else _deepest,
            answer=lambda path: str(path[-1].state) if path else None,
            draw=lambda board: [[cell.replace(BLANK, "") for cell in row] for row in board.grid],
            strategy=DFS(b=3, max_visits=visits),
            # Room for a server that gives one sample a call, and for the verdicts.
            budget=Budget(
                calls=visits * (samples + 2) + len(puzzle.clues) * samples, nodes=200_000
            ),
            direct=Direct(
                question=prompts.whole_problem(puzzle),
                read=self._read_direct_answer,
                max_tokens=500 + 100 * len(puzzle.clues),
            ),
            title=f"{len(puzzle.grid[0])}x{len(puzzle.grid)} crossword: {first_clue}",
        )

    def variant(self, method: Approach, model: Model) -> Task[Any]:
        """Ask a small model one clue at a time, unless the caller has replaced the generator."""
        if method.is_baseline or not (model.small and isinstance(self.generator, ProposeWords)):
            return method.apply(self)
        task = self.replace(
            generator=ProposeByClue(self.puzzle, self.generator.samples),
            evaluator=None if isinstance(self.evaluator, JudgeClues) else self.evaluator,
            notes=(*self.notes, _SMALL_MODEL),
        )
        return method.apply(task)

    def _read_direct_answer(self, reply: str) -> str | None:
        grid = read_grid(reply, self.puzzle.grid)
        return None if grid is None else "\n".join(grid)

    def _most_confident(self, nodes: Sequence[Node[Board]]) -> list[Thought[Board]] | None:
        confidence = words_offered(nodes)
        board, path = self.root, []
        for entry in best_fill(confidence, whole=len(self.puzzle.clues)):
            board = board.write(entry)
            path.append(Thought(str(entry), board, prior=confidence[entry]))
        if not path or any(node.state.grid == board.grid for node in nodes):
            return path or None
        note = (
            f"No one branch holds this fill. Of the {len(confidence):,} words offered anywhere, "
            "these fit together with the greatest total confidence."
        )
        return VotedPath(path, {}, [note])


def words_offered(nodes: Sequence[Node[Board]]) -> dict[Entry, float]:
    """Pool the words from anywhere in a tree, each at the most confidence that it got."""
    confidence: dict[Entry, float] = {}
    for node in nodes:
        for thought in (node.thought, *(thought for _, thought in node.merged)):
            if entry := thought.state.last:
                confidence[entry] = max(thought.prior or 0.0, confidence.get(entry, 0.0))
    return confidence


def _deepest(nodes: Sequence[Node[Board]]) -> list[Thought[Board]] | None:
    visited = [node for node in nodes if node.evaluations or node.expansions]
    deepest = max(visited, key=lambda node: node.depth, default=nodes[0])
    return deepest.path or None
