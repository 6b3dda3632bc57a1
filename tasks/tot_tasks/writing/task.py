"""Creative writing as a Task."""

from collections.abc import Iterable, Sequence
from typing import Any

from tot import BFS, Approach, Budget, Direct, InputError, Model, Node, Task, Thought
from tot_tasks.writing import prompts
from tot_tasks.writing.rules import Draft, find_faults, read_passage
from tot_tasks.writing.sentences import read_sentences
from tot_tasks.writing.thinking import Editor, PassageWriter, room_for_passage

SAMPLES = 5
MAX_ROUNDS = 5

_SMALL_SAMPLES = 2
_SMALL_MODEL = (
    "This model is small, so a grammar supplied the endings; it wrote what leads to them."
)


class CreativeWriting(Task[Draft]):
    """Write a coherent passage with one paragraph ending in each of `sentences`.

    Plans are sampled and voted on, and then passages from the winning plan. Code checks the
    endings first, so a passage that breaks the rule never beats one that keeps it. If none keeps
    it, the answer is the least broken and the stop reason is not `"solved"`.

    Args:
        sentences: Running text, one sentence a line, or a list.
        plans: How many plans to sample. By default 5, and 2 for a small model.
        passages: How many passages to sample from a plan, with the same default.
        votes: How many votes a ballot gets. By default 5, and 1 for a small model.
        refine: How many rounds of refining follow, up to 5.
        repairs: How many more rounds a passage gets while it breaks the rule, up to 5.
    """

    def __init__(
        self,
        sentences: str | Iterable[str],
        *,
        plans: int | None = None,
        passages: int | None = None,
        votes: int | None = None,
        refine: int = 0,
        repairs: int = 1,
    ) -> None:
        for name, count in (("plans", plans), ("passages", passages), ("votes", votes)):
            if count is not None and count < 1:
                raise InputError(f"{name} must be 1 or more, not {count}")
        for name, count in (("refine", refine), ("repairs", repairs)):
            if not 0 <= count <= MAX_ROUNDS:
                raise InputError(f"{name} must be from 0 to {MAX_ROUNDS}, not {count}")
        self.sentences = endings = read_sentences(sentences)
        rounds = refine + repairs
        # A grammar supplies a small model's endings.
        few = plans or _SMALL_SAMPLES, passages or _SMALL_SAMPLES
        self._guided = PassageWriter(endings, *few, rounds, guided=True)
        self._small_editor = Editor(endings, votes or 1)
        super().__init__(
            root=Draft(),
            depth=2 + rounds,
            generator=PassageWriter(endings, plans or SAMPLES, passages or SAMPLES, rounds),
            evaluator=Editor(endings, votes or SAMPLES),
            is_final=lambda draft: draft.revisions >= refine and not self.faults(draft.passage),
            key=True,
            choose=self._best_passage,
            draw=self._draw,
            strategy=BFS(b=1),
            budget=Budget(calls=300),
            direct=Direct(
                question=prompts.whole_problem(endings),
                read=lambda reply: read_passage(reply, endings) or None,
                max_tokens=2 * room_for_passage(endings),
            ),
            title=f"A passage for: {' '.join(endings)}",
        )

    def variant(self, method: Approach, model: Model) -> Task[Any]:
        """Guide a small model, unless the caller has replaced the generator."""
        is_usual = isinstance(self.generator, PassageWriter) and self.generator is not self._guided
        if method.is_baseline or not (model.small and is_usual):
            return method.apply(self)
        task = self.replace(
            generator=self._guided,
            evaluator=self._small_editor if isinstance(self.evaluator, Editor) else self.evaluator,
            notes=(*self.notes, _SMALL_MODEL),
        )
        return method.apply(task)

    def faults(self, passage: str) -> list[str]:
        """Say how a passage breaks the rule on endings; an empty list if it keeps it."""
        return find_faults(passage, self.sentences)

    def _best_passage(self, nodes: Sequence[Node[Draft]]) -> list[Thought[Draft]] | None:
        def rank(node: Node[Draft]) -> tuple[int, int, float]:
            return len(self.faults(node.state.passage)), -node.depth, -node.merit

        best = min((node for node in nodes if node.state.passage), key=rank, default=None)
        return best.path if best else None

    def _draw(self, draft: Draft) -> dict[str, str]:
        if not draft.plan:
            return {"Endings": "\n".join(self.sentences)}
        faults = "\n".join(self.faults(draft.passage)) if draft.passage else ""
        sections = {"Plan": draft.plan, "Passage": draft.passage, "Faults": faults}
        return {title: text for title, text in sections.items() if text}
