"""A plain question: as a vote among whole solutions, or as a tree of reasoning steps."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar, overload

from typing_extensions import TypeForm

from tot.base.checks import require_counts, require_numbers, require_type
from tot.base.errors import InputError
from tot.core.calls import Message, Sampling
from tot.core.tree import Thought
from tot.engine.task import Direct, Task, state_as_text
from tot.models.base import Model
from tot.models.requests import MAX_SAMPLES
from tot.models.shared import ModelLike, as_model
from tot.parsing import read_answer
from tot.strategies import BFS
from tot.thinking.evaluators import Value
from tot.thinking.generators import Continue, Sample
from tot.vote.agreement import Steps, StepVote, path_share
from tot.vote.arithmetic import correct_arithmetic
from tot.vote.attempts import STEPWISE, Attempt, attempts_at, in_conversation
from tot.vote.baselines import counting, task_of
from tot.vote.cascade import CheapModelFirst, Decided, Escalating
from tot.vote.consistency import SelfConsistency
from tot.vote.examples import SMALL_REPLY_TOKENS, SMALL_TEMPERATURE, after_examples, is_plain
from tot.vote.output import output_of
from tot.vote.typed import Typed
from tot.vote.voting import Majority

T = TypeVar("T")

TREE_DEPTH = 4
_NEXT_STEPS = 3
_MOST_SAMPLES = 8
_SURE = 0.9

_NEXT_STEP = """\
Work toward the answer to the question below, one step at a time.
Write only the next step, in one to three sentences.
Once the answer is clear, end with a line that starts with "Answer:"."""

_LAST_STEP = 'This is the last step: finish, and end with a line that starts with "Answer:".'

_JUDGE = """\
Check the reasoning below for mistakes, in a sentence or two. Then end with one of these lines:
"Verdict: sure" if it is right and settles the question, "Verdict: likely" if it is sound so far,
"Verdict: impossible" if it has a mistake."""


@overload
def answer_task(
    question: str,
    *,
    output: type[T],
    k: int = ...,
    until: float = ...,
    history: Sequence[Message] = ...,
    escalate: ModelLike | str | None = ...,
) -> Task[Any, T]: ...
@overload
def answer_task(
    question: str,
    *,
    output: TypeForm[T],  # a union or a Literal, for checkers that know PEP 747
    k: int = ...,
    until: float = ...,
    history: Sequence[Message] = ...,
    escalate: ModelLike | str | None = ...,
) -> Task[Any, T]: ...
@overload
def answer_task(
    question: str,
    *,
    output: object = ...,
    k: int = ...,
    until: float = ...,
    history: Sequence[Message] = ...,
    escalate: ModelLike | str | None = ...,
) -> Task[Any]: ...
def answer_task(
    question: str,
    *,
    k: int = _MOST_SAMPLES,
    until: float = _SURE,
    history: Sequence[Message] = (),
    output: object = None,
    escalate: ModelLike | str | None = None,
) -> Task[Any]:
    """Pose any question as `solve` does by default: a vote among whole solutions.

    Where no two answers agree, as with an essay, the model picks the best. That is the only use
    of the task's evaluator.

    With `output`, the vote is taken field by field, and stops when every field is clear:

    - Values are compared after validation, by their type: "007" is not "7", and 10.50 is 10.5.
    - A list keeps the items that most samples have, in their usual order, which is not voted on.
      Records in a list match if they share half their fields. Tuples are voted on place by place,
      as are equally long lists that repeat values.
    - Free text comes from the sample that agrees most with the rest, and counts neither for
      stopping nor for `Result.share`. A text is free if it reads as a sentence, with four words
      or more and a third of them in lower case, or as a phrase that no two samples share. A name,
      a choice of the schema's, and a short phrase that most samples repeat are not.
    - In a union of classes, the class is voted on first, and then its samples vote on its fields.
    - A reply that fails validation, or makes a validator raise, goes back once with its error,
      and otherwise has no vote.
    - If the joined record fails validation, the nearest whole sample wins, with a note.

    Args:
        question: The question.
        k: The most solutions to sample.
        until: Stop once the leading answer is this sure.
        history: The turns of a conversation before the question.
        output: A type that pydantic validates, or a JSON schema as a dict. `Result.output` is
            then such a value, `Result.answer` its JSON, and `Result.shares` has each field's share.
        escalate: Another model, or its name. As soon as the `k` samples cannot reach `until`, one
            reply of this model decides. `k` samples that all agree always stand, and samples
            that had no vote count as a rival answer. See `Result.escalation`.

    Raises:
        InputError: A setting, type or schema cannot be used.
    """
    tree = question_task(question, history=history)
    assert tree.direct is not None
    if output is None:
        return vote_on(tree.direct, k, until, tree, escalate)
    typed = Typed(question=tree.direct.question, history=history, output=output_of(output))
    return vote_on(typed, k, until, None, escalate)


def vote_on(
    direct: Direct,
    k: int = _MOST_SAMPLES,
    until: float = _SURE,
    tree: Task[Any] | None = None,
    escalate: ModelLike | str | None = None,
) -> Task[Attempt]:
    """Pose the vote of `answer_task`."""
    require_counts(most=MAX_SAMPLES, k=k)
    require_numbers(most=1, until=until)
    attempts = attempts_at(direct)(direct, STEPWISE, k, with_doubts=True)
    poll, choose = counting(direct)
    again = partial(vote_on, direct, k=k, until=until, tree=tree, escalate=escalate)
    pose = partial(task_of, direct=direct, title=direct.question, methods={"default": again})
    if escalate is not None:
        return pose(
            Escalating(attempts, _other_model(escalate)),
            strategy=CheapModelFirst(k=k, until=until, poll=poll),
            choose=Decided(choose),
        )
    return pose(
        attempts,
        strategy=SelfConsistency(k=k, until=until, stop_on_texts=True, poll=poll),
        choose=choose,
        evaluator=None if isinstance(direct, Typed) else attempts.judge(votes=3),
        # A small model is no judge. Its greedy sample comes first, and so wins a tie.
        small_preset={"evaluator": None},
        tree=tree,
    )


def _other_model(given: ModelLike | str) -> Model | str:
    with suppress(TypeError):
        if model := given.strip() if isinstance(given, str) else as_model(given):
            return model
    raise InputError(
        "escalate must be a Model, a pydantic-ai or LangChain model, or a model's name"
    )


def question_task(
    question: str, *, depth: int = TREE_DEPTH, k: int = _NEXT_STEPS, history: Sequence[Message] = ()
) -> Task[Steps]:
    """Pose any question as a tree: sample `k` next steps from each state, up to `depth` steps.

    `history` holds the turns of a conversation before the question.
    """
    require_type(str, "text", question=question)
    question = question.strip()
    if not question:
        raise InputError("the question is empty")
    return tree_of_steps(Direct(question=question, history=history), {}, depth, k)


def tree_of_steps(
    direct: Direct, sampling: Sampling, depth: int = TREE_DEPTH, k: int = _NEXT_STEPS
) -> Task[Steps]:
    """Pose the tree of `question_task`. `sampling` replaces the usual settings of a step."""
    question = direct.question
    settings: Sampling = {"temperature": 0.7, "max_tokens": 400, **sampling}

    def work_so_far(steps: Steps) -> str:
        return f"Question: {question}\n\nSteps so far:\n{state_as_text(steps) or '(none)'}"

    def ask_for_step(steps: Steps) -> str | list[Message]:
        cue = _LAST_STEP if len(steps) == depth - 1 else "Next step:"
        return in_conversation(direct, f"{_NEXT_STEP}\n\n{work_so_far(steps)}\n\n{cue}")

    def ask_for_verdict(steps: Steps) -> str | list[Message]:
        return in_conversation(direct, f"{_JUDGE}\n\n{work_so_far(steps)}")

    def is_final(steps: Steps) -> bool:
        return len(steps) == depth or bool(steps and _gives_answer(steps[-1]))

    return _TreeOfSteps(
        root=(),
        depth=depth,
        generator=Sample(ask_for_step, k=k, **settings),
        evaluator=Value[Steps](ask_for_verdict, max_tokens=300),
        is_final=is_final,
        key=True,
        choose=Majority(by="score"),
        answer=_final_answer,
        strategy=BFS(b=2),
        direct=direct,
        title=question,
        small_preset=_small_preset(question, sampling, depth, k) if is_plain(direct) else {},
    )


class _TreeOfSteps(Task[Steps]):
    def for_model(self, model: Model) -> Task[Steps]:
        """The preset shows its examples as earlier turns, which not every model takes."""
        return super().for_model(model) if "history" in model.supports else self


def _small_preset(question: str, sampling: Sampling, depth: int, k: int) -> dict[str, Any]:
    """A small model can neither write one step on request nor judge one.

    So it goes on with its own solution line by line, code corrects its arithmetic, the lines
    that most samples agree on are kept, and the finished solutions vote.
    """
    usual: Sampling = {"temperature": SMALL_TEMPERATURE, "max_tokens": SMALL_REPLY_TOKENS}
    settings: Sampling = usual | sampling | {"logprobs": 0}
    lines = Continue[Steps](
        after_examples(question), k=k, separator="\n", steps=depth, step=_add_corrected, **settings
    )
    vote = StepVote(question, lines)
    choose = Majority[Steps](
        lambda steps: read_answer(steps[-1]),
        by=path_share,
        why=lambda _: "It counts by the share of the samples that took each of its steps.",
    )
    parts = {"generator": vote.generate, "evaluator": vote.evaluate}
    return parts | {"enough": None, "choose": choose}


def _gives_answer(step: str) -> bool:
    """In the middle of a step, "the answer is" may be a passing thought; at its end it is not."""
    earlier, stop, last = step.rpartition(". ")
    return read_answer(earlier.replace("answer is ", "") + stop + last) is not None


def _add_corrected(steps: Steps, text: str) -> Thought[Steps]:
    corrected = correct_arithmetic(text)
    return Thought(corrected, (*steps, corrected))


def _final_answer(path: Sequence[Thought[Steps]]) -> str:
    return read_answer(path[-1].text) or path[-1].text
