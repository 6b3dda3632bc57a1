"""A plain question as a search over steps of reasoning."""

import re
from collections import Counter
from collections.abc import Sequence

from tot.base.errors import InputError
from tot.base.text import loosely
from tot.core.tree import Node, Thought, rank
from tot.engine.task import Direct, Task, state_as_text
from tot.parsing import read_answer
from tot.strategies import BFS
from tot.thinking.evaluators import Value
from tot.thinking.generators import Sample

Steps = tuple[str, ...]

_NEXT_STEP = """\
Work toward the answer to the question below, one step at a time.
Write only the next step, in one to three sentences.
Once the answer is clear, end with a line that starts with "Answer:"."""

_LAST_STEP = 'This is the last step: finish, and end with a line that starts with "Answer:".'

_JUDGE = """\
Check the reasoning below for mistakes, in a sentence or two. Then end with one word:
sure, if it is right and settles the question; likely, if it is sound so far;
impossible, if it has a mistake."""

# "The answer is" in the middle of a step may be a passing thought; in its last sentence it is not.
_GIVES_ANSWER = re.compile(r"\banswer\**(?: is)?:|\bthe answer is (?:(?!\. ).){1,200}\Z", re.I)


def question_task(question: str, *, depth: int = 4, k: int = 3) -> Task[Steps]:
    """Pose any question: sample `k` next steps from each state, for at most `depth` steps."""
    question = question.strip()
    if not question:
        raise InputError("the question is empty")

    def work_so_far(steps: Steps) -> str:
        return f"Question: {question}\n\nSteps so far:\n{state_as_text(steps) or '(none)'}"

    def ask_for_step(steps: Steps) -> str:
        cue = _LAST_STEP if len(steps) == depth - 1 else "Next step:"
        return f"{_NEXT_STEP}\n\n{work_so_far(steps)}\n\n{cue}"

    def is_final(steps: Steps) -> bool:
        return len(steps) == depth or bool(steps and _GIVES_ANSWER.search(steps[-1]))

    return Task(
        root=(),
        depth=depth,
        generator=Sample(ask_for_step, k=k, temperature=0.7, max_tokens=400),
        evaluator=Value[Steps](lambda steps: f"{_JUDGE}\n\n{work_so_far(steps)}", max_tokens=300),
        is_final=is_final,
        key=True,
        choose=_most_supported,
        answer=_final_answer,
        strategy=BFS(b=2),
        direct=Direct(question=question),
        title=question,
    )


def _final_answer(path: Sequence[Thought[Steps]]) -> str:
    return read_answer(path[-1].text) or path[-1].text


def _most_supported(nodes: Sequence[Node[Steps]]) -> Sequence[Thought[Steps]] | None:
    """Take the best-scored answer; among equals, the one that most paths reached."""
    answers = {node: loosely(_final_answer([node.thought])) for node in nodes if node.final}
    support = Counter[str]()
    for node, answer in answers.items():
        support[answer] += 1 + len(node.merged)
    best = min(
        answers, key=lambda node: (-node.merit, -support[answers[node]], rank(node)), default=None
    )
    return best.path if best else None
