"""A plain question: as a vote among whole solutions, or as a tree of reasoning steps."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import MISSING, fields, replace
from functools import partial
from typing import Any, TypeVar, overload

from typing_extensions import TypeForm

from tot.base.checks import Samples, Share, check, checked
from tot.base.errors import InputError
from tot.core.calls import Message, Sampling
from tot.core.tree import Thought
from tot.engine.task import Approach, Direct, Task, state_as_text
from tot.models.base import Model
from tot.models.shared import ModelLike, as_model
from tot.parsing import read_answer
from tot.strategies import BFS
from tot.thinking.evaluators import Value
from tot.thinking.generators import Sample
from tot.thinking.prompts import Prompt
from tot.vote.agreement import Steps, by_lines
from tot.vote.attempts import (
    STEPWISE,
    Attempt,
    Attempts,
    Judge,
    attempts_at,
    in_conversation,
    needs_examples,
)
from tot.vote.baselines import SAMPLE_PARTS, majority_for
from tot.vote.cascade import CheapModelFirst, Decided, Escalating
from tot.vote.consistency import SampleMajority, SelfConsistency
from tot.vote.output import output_of
from tot.vote.typed import FieldMajority, Typed
from tot.vote.voting import Majority

T = TypeVar("T")

TREE_DEPTH = 4
_NEXT_STEPS = 3
_MOST_SAMPLES = 8
_SURE = 0.9
_SURE_IF_SMALL = 0.8  # two samples that agree: on a CPU, each further one is a long wait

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
    until: float | None = ...,
    history: Sequence[Message] = ...,
    escalate: ModelLike | str | None = ...,
) -> Task[Any, T]: ...
@overload
def answer_task(
    question: str,
    *,
    output: TypeForm[T],  # a union or a Literal, for checkers that know PEP 747
    k: int = ...,
    until: float | None = ...,
    history: Sequence[Message] = ...,
    escalate: ModelLike | str | None = ...,
) -> Task[Any, T]: ...
@overload
def answer_task(
    question: str,
    *,
    output: object = ...,
    k: int = ...,
    until: float | None = ...,
    history: Sequence[Message] = ...,
    escalate: ModelLike | str | None = ...,
) -> Task[Any]: ...
def answer_task(
    question: str,
    *,
    k: int = _MOST_SAMPLES,
    until: float | None = None,
    history: Sequence[Message] = (),
    output: object = None,
    escalate: ModelLike | str | None = None,
) -> Task[Any]:
    """Ask any question as `solve` does by default: a vote among whole solutions.

    Where no two answers agree, as with an essay, the model picks the best. That is the only use
    of the task's evaluator.

    With `output`, the vote is taken field by field, and stops when every field is clear:

    - Values are compared after validation, by their type: "007" is not "7", and 10.50 is 10.5.
    - A list keeps the items that most samples have, in their usual order. Where the lists differ
      only in order, that has a vote too. Records in a list match if they share half their fields.
      Tuples are voted on place by place, as are equally long lists that repeat values.
    - Free text comes from the sample that agrees most with the rest, and counts neither for
      stopping nor for `Result.share`. A field named for reasoning is free text. So are sentences
      of over 120 characters, and those in a field with a name such as `summary`; but if only one
      of these holds, they must not differ in their numbers or in a "not".
    - In a union of classes, the class is voted on first, and then its samples vote on its fields.
    - A reply that fails validation, or makes a validator raise, goes back once with its error,
      and otherwise has no vote.
    - If the joined record fails validation, the nearest whole sample wins, with a note.

    Args:
        question: The question.
        k: The most solutions to sample.
        until: Stop once the leading answer is this sure. By default 0.9, and 0.8 for a small model
            with neither `output` nor `escalate`.
        history: The turns of a conversation before the question.
        output: A type that pydantic validates, or a JSON schema as a dict. `Result.output` is
            then such a value, `Result.answer` its JSON, and `Result.shares` has each field's share.
        escalate: Another model, or its name. As soon as the `k` samples cannot reach `until`, one
            reply of this model decides. `k` samples that all agree always stand, and samples
            that had no vote count as a rival answer. See `Result.escalation`.

    Raises:
        InputError: A setting, type or schema cannot be used.
    """
    direct = _direct(question, history)
    if output is not None:
        direct = Typed(question=direct.question, history=history, output=output_of(output))
    return vote_on(direct, k, until, escalate)


@checked
def _direct(question: str, history: Sequence[Message]) -> Direct:
    if not question.strip():
        raise InputError("the question is empty")
    return Direct(question=question.strip(), history=history)


def vote_on(
    direct: Direct,
    k: int = _MOST_SAMPLES,
    until: float | None = None,
    escalate: ModelLike | str | None = None,
) -> Task[Attempt]:
    """Build the vote of `answer_task`."""
    k, sure = check("k", k, Samples), _SURE if until is None else check("until", until, Share)
    attempts = attempts_at(direct)(direct, STEPWISE, k, with_doubts=True)
    choose = majority_for(direct)
    parts = {**SAMPLE_PARTS, "depth": 1, "direct": direct, "title": direct.question}
    if escalate is not None:
        return _VoteTask(
            generator=Escalating(attempts, _other_model(escalate)),
            strategy=CheapModelFirst(k=k, until=sure, count=choose.count),
            choose=Decided(choose),
            **parts,
        )
    vote = _VoteTask(
        generator=attempts,
        strategy=SelfConsistency(k=k, until=sure, stop_on_texts=True, count=choose.count),
        choose=choose,
        evaluator=None if isinstance(direct, Typed) else attempts.judge(votes=3),
        **parts,
    )
    vote.may_stop_sooner = until is None and isinstance(choose, SampleMajority)
    return vote


class _VoteTask(Task[Attempt]):
    may_stop_sooner = False

    def variant(self, method: Approach, model: Model) -> Task[Any]:
        """Return the vote with the method's settings, a tree of steps, or a baseline."""
        if method.is_tree:
            return self._tree(method).variant(method, model)
        if method.is_baseline:
            task = method.apply(self)
            if unused := ", ".join(self._replaced()):
                note = f"A baseline does not use the replaced {unused}."
                task = task.replace(notes=(*task.notes, note))
            return task
        task = self._with_settings(**method.settings) if method.settings else self
        if isinstance(task.generator, Escalating) and type(task.strategy) is not CheapModelFirst:
            raise InputError("a cascade escalates by its vote, so it takes no other strategy")
        is_usual = self.may_stop_sooner and "until" not in method.settings
        if model.small and is_usual and isinstance(task.strategy, SelfConsistency):
            task = task.replace(strategy=replace(task.strategy, until=_SURE_IF_SMALL))
        if model.small and isinstance(task.evaluator, Judge):
            # A small model is no judge. Its greedy sample comes first, and so wins a tie.
            return task.replace(evaluator=None)
        return task

    def _replaced(self) -> list[str]:
        """Name the fields that hold parts of the caller's, which suit only whole samples."""
        usual = _USUAL | SAMPLE_PARTS
        return [
            name
            for name in usual
            if not isinstance(part := getattr(self, name), _PARTS) and part != usual[name]
        ]

    def _tree(self, method: Approach) -> Task[Steps]:
        if given := method.settings.keys() & {"k", "until", "escalate"}:
            raise InputError(f"{min(given)} is for the vote, and not for a tree search")
        if self.direct is None or type(self.direct) is not Direct:
            raise InputError("this answer is voted on as a whole, so it has no tree to search")
        if isinstance(self.generator, Escalating):
            raise InputError("a cascade escalates by its vote, so it has no tree to search")
        if replaced := ", ".join(self._replaced()):
            raise InputError(
                f"a tree has states of its own, so it cannot use the replaced {replaced}. "
                "Replace the parts of question_task(...) instead."
            )
        tree = tree_of_steps(self.direct, {})
        return tree.replace(budget=self.budget, title=self.title, notes=self.notes)

    def _with_settings(self, **settings: Any) -> Task[Attempt]:
        strategy, replaced = self.strategy, self._replaced()
        if self.direct is None or not isinstance(strategy, SelfConsistency | CheapModelFirst):
            raise InputError(f"the replaced strategy does not take {min(settings)}")
        if "escalate" in settings and {"generator", "choose"}.intersection(replaced):
            raise InputError("escalate cannot be combined with a replaced generator or choose")
        other = self.generator.model if isinstance(self.generator, Escalating) else None
        usual: dict[str, Any] = {"k": strategy.k, "until": strategy.until, "escalate": other}
        vote = vote_on(self.direct, **usual | settings)
        names = {"generator", "strategy", "choose"}.difference(replaced)
        return self.replace(**{name: getattr(vote, name) for name in names})


_PARTS = (Attempts, Escalating, Judge, SampleMajority, FieldMajority, Decided)
_USUAL = {
    each.name: 1 if each.default is MISSING else each.default
    for each in fields(Task)
    if each.name not in ("strategy", "budget", "direct", "title", "notes")
}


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
    """Ask any question as a tree: sample `k` next steps from each state, up to `depth` steps.

    `history` holds the turns of a conversation before the question.
    """
    return tree_of_steps(_direct(question, history), {}, depth, k)


def tree_of_steps(
    direct: Direct, sampling: Sampling, depth: int = TREE_DEPTH, k: int = _NEXT_STEPS
) -> Task[Steps]:
    """Build the tree of `question_task`. `sampling` replaces the usual settings of a step."""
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
        generator=_NextSteps(ask_for_step, k, settings, partial(by_lines, question, sampling, k)),
        evaluator=_StepJudge(ask_for_verdict, max_tokens=300),
        is_final=is_final,
        key=True,
        choose=_ByScore(by="score"),
        answer=_final_answer,
        strategy=BFS(b=2),
        direct=direct,
        title=question,
    )


class _NextSteps(Sample[Steps]):
    def __init__(
        self,
        prompt: Prompt[Steps],
        k: int,
        sampling: Sampling,
        for_small_model: Callable[[int], dict[str, Any]],
    ) -> None:
        super().__init__(prompt, k=k, **sampling)
        self.for_small_model = for_small_model


class _StepJudge(Value[Steps]):
    pass


class _ByScore(Majority[Steps]):
    pass


class _TreeOfSteps(Task[Steps]):
    def variant(self, method: Approach, model: Model) -> Task[Any]:
        """Give a small model its own parts, except where the caller has replaced ours."""
        if method.is_baseline or not (self.direct and needs_examples(model, self.direct)):
            return method.apply(self)
        if not isinstance(self.generator, _NextSteps):
            return method.apply(self)
        parts = self.generator.for_small_model(self.depth)
        if not isinstance(self.evaluator, _StepJudge):
            del parts["evaluator"]
        if not isinstance(self.choose, _ByScore):
            del parts["choose"]
        if self.enough != 1:
            del parts["enough"]
        return method.apply(self.replace(**parts))


def _gives_answer(step: str) -> bool:
    """In the middle of a step, "the answer is" may be a passing thought; at its end it is not."""
    earlier, stop, last = step.rpartition(". ")
    return read_answer(earlier.replace("answer is ", "") + stop + last) is not None


def _final_answer(path: Sequence[Thought[Steps]]) -> str:
    return read_answer(path[-1].text) or path[-1].text
