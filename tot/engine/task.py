"""What a search is given: one problem, and the functions that grow and judge its states."""

from __future__ import annotations

import copy
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, Generic, Literal, Protocol, Self, TypeAlias, cast

from pydantic import InstanceOf
from typing_extensions import TypeVar

from tot.base.callbacks import MaybeAwaitable
from tot.base.checks import Count, Whole, check, checked
from tot.base.errors import InputError
from tot.core.budget import Budget
from tot.core.calls import Message
from tot.core.tree import Node, Thought

if TYPE_CHECKING:
    from tot.engine.context import Context
    from tot.engine.search import Search, Strategy
    from tot.models.base import Model

S = TypeVar("S")
Output = TypeVar("Output", default=Any)

LOWEST_PASS = 0.001
"""The score of a state that passed a check by code, and that a model then scored 0."""


@dataclass(frozen=True, slots=True)
class Score:
    """An evaluator's judgement of one state.

    Attributes:
        value: The score in [0, 1] that strategies rank by, or None for no verdict.
        verdicts: What it was made from, or what is wrong with the state.
        metric: The measurement behind it in the user's own units, such as seconds.
        rejected: The state breaks a rule, so it is never expanded and never the answer. An
            evaluator may return False for short. A value of 0 alone is only a low score.
    """

    value: float | None
    verdicts: tuple[str, ...] = ()
    metric: float | None = None
    rejected: bool = False


Generator: TypeAlias = Callable[[S, "Context"], MaybeAwaitable[Sequence[Thought[S]]]]
"""`(state, ctx)` -> the thoughts that could come next."""

Evaluator: TypeAlias = Callable[
    [Sequence[S], "Context"], MaybeAwaitable[Sequence["float | Score | None"]]
]
"""`(states, ctx)` -> one score in [0, 1] a state; None for no verdict. See `Traits`."""

Verifier: TypeAlias = (
    Callable[[S], MaybeAwaitable[bool]] | Callable[[S, "Context"], MaybeAwaitable[bool]]
)

Drawing: TypeAlias = str | list[list[str]] | dict[str, str]
"""A state as people see it: text, a grid of cells (`"#"` is filled in), or titled sections."""


def state_as_text(state: object) -> str:
    """Write a state out; a tuple of strings gets one line each."""
    if isinstance(state, tuple) and all(isinstance(line, str) for line in state):
        return "\n".join(state)
    return str(state)


@checked
@dataclass(frozen=True, kw_only=True)
class Direct:
    """How to put a task's whole problem in one prompt. The baselines need this.

    Attributes:
        question: The problem in words, with the form that an answer takes.
        read: Finds the answer in a reply, or None. By default, what follows the last `Answer:`.
        check: Verifies an answer by code, where that is possible without an answer key.
        max_tokens: Room for one reply, reasoning included.
        history: The turns of a conversation before the question.
        key: From an answer to what a vote compares it by, such as `str` for exact text; sync.
            By default, answers are compared by `same_answer`.
    """

    question: str
    read: Callable[[str], MaybeAwaitable[str | None]] | None = None
    check: Callable[[str], MaybeAwaitable[bool]] | None = None
    max_tokens: Count = 1024
    history: Sequence[Message] = ()
    key: Callable[[str], object] | None = None


def require_strategy(strategy: object) -> None:
    """Refuse what is neither a strategy nor a name for one."""
    if isinstance(strategy, type):
        raise InputError(f"strategy must be an object, not a class: write {strategy.__name__}()")
    if not isinstance(strategy, str) and not callable(getattr(strategy, "run", None)):
        raise InputError(f"strategy must be a name or have a `run` method, not {strategy!r:.60}")


class Approach(Protocol):
    """The method that the caller asked for, as `Task.variant` gets it.

    Attributes:
        name: `"default"`, or the name of a baseline or a strategy.
        settings: Its settings, such as `k` or `b`.
    """

    name: str
    settings: Mapping[str, Any]

    @property
    def is_baseline(self) -> bool:
        """Whether it puts the whole problem in one prompt, as `"cot"` does."""

    @property
    def is_tree(self) -> bool:
        """Whether it names a strategy, or a strategy's setting."""

    def apply(self, task: Task[Any]) -> Task[Any]:
        """Return `task` with the strategy that was asked for, or the baseline of its `direct`."""


@dataclass(kw_only=True, eq=False, repr=False)
class Task(Generic[S, Output]):
    """One problem to search. States are immutable values of any type; functions are sync or async.

    `is_final`, `key` and `draw` only describe a state, and run on the event loop. Every other sync
    function runs in a worker thread.

    Attributes:
        root: The state before any thought. Unless `anytime`, it is never the answer.
        depth: The most thoughts on one path.
        generator: Proposes the next thoughts from a state.
        evaluator: Scores states. Without one, the order of proposal decides.
        is_final: Whether a state is a whole answer. By default, a state at full depth is.
        key: Equal keys at one depth are one node. True makes a state its own key.
        verify: Checks a final state by code. The first to pass ends the search. A function that
            requires a second argument gets the `Context` too.
        repair: A final state that fails `verify` stays open, for the generator to improve.
        enough: How many unverifiable answers to collect before stopping; None for all in reach.
        choose: Picks the answer's path when none is verified, or gives None. It gets all nodes but
            those that a check or a step rejected. By default, the best-scored final state wins.
        answer: Words the answer from its path. By default, the text of the last thought.
        draw: Shows a state in saved runs and the viewer.
        strategy: The strategy to use when the caller names none, or names one of its kind.
        budget: Its limits. Those that the caller gives replace them one by one.
        direct: The same problem as one prompt, for the baselines.
        title: The problem in a line, for people.
        notes: What every result should say about how this task is searched.
        anytime: Every scored state is an answer, and stays open to improvement; a score of 1
            ends the search. The root is scored first, unless it is None. Equal keys are one node at
            any depth.
        to_output: Makes `Result.output`, the answer as a value of your own type, from its path.
    """

    root: S
    depth: int
    generator: Generator[S]
    evaluator: Evaluator[S] | None = None
    is_final: Callable[[S], MaybeAwaitable[bool]] | None = None
    key: Callable[[S], MaybeAwaitable[Hashable]] | Literal[True] | None = None
    verify: Verifier[S] | None = None
    repair: bool = False
    enough: int | None = 1
    choose: Callable[[Sequence[Node[S]]], MaybeAwaitable[Sequence[Thought[S]] | None]] | None = None
    answer: Callable[[Sequence[Thought[S]]], MaybeAwaitable[str | None]] | None = None
    draw: Callable[[S], MaybeAwaitable[Drawing]] = state_as_text
    strategy: Strategy | str = "bfs"
    budget: Budget | None = None
    direct: Direct | None = None
    title: str = ""
    notes: Sequence[str] = ()
    anytime: bool = False
    to_output: Callable[[Sequence[Thought[S]]], MaybeAwaitable[Output]] | None = None

    def __post_init__(self) -> None:
        self._check(_ATTRIBUTES)

    def _check(self, names: Collection[str]) -> None:
        for name in _TYPES.keys() & names:
            check(name, getattr(self, name), _TYPES[name])
        for name in _FUNCTIONS.intersection(names):
            part = getattr(self, name)
            if not (part is None or callable(part) or (name == "key" and part is True)):
                raise InputError(f"{name} must be a function, not {part!r:.60}")
            if isinstance(part, type) and part.__module__.startswith("tot."):
                raise InputError(f"{name} must be an object, not the class {part.__name__}")
        if self.key is True and not isinstance(self.root, Hashable):
            kind = type(self.root)
            raise InputError(
                f"key=True needs hashable states, not a {kind.__name__}; give a function"
            )
        require_strategy(self.strategy)
        if isinstance(self.notes, str):
            self.notes = (self.notes,)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.title or state_as_text(self.root)!r}>"

    def replace(self, **changes: Any) -> Self:
        """Return a copy with some attributes changed."""
        if unknown := changes.keys() - _ATTRIBUTES:
            raise TypeError(f"a Task has no attribute {min(unknown)!r}")
        changed = copy.copy(self)
        vars(changed).update(changes)
        Task._check(changed, changes)
        return changed

    def variant(self, method: Approach, model: Model) -> Task[Any]:
        """Return the task to run for a method on a model. By default, `method.apply(self)`.

        Override it to use other prompts for a small model, or to offer a baseline of your own.
        Raise `InputError` for a method that cannot work.
        """
        return method.apply(self)

    async def run(self, search: Search[S]) -> None:
        """Run the strategy. Override it for what must come before or after any strategy."""
        if self.anytime and self.root is not None:
            await search.evaluate([search.root])
        await cast("Strategy", self.strategy).run(search)


_ATTRIBUTES = frozenset(each.name for each in fields(Task))
_TYPES: dict[str, Any] = {
    "depth": Count,
    "enough": Whole | None,
    "generator": Callable,
    "budget": InstanceOf[Budget] | None,
    "direct": InstanceOf[Direct] | None,
}
_FUNCTIONS = frozenset(
    ["generator", "evaluator", "is_final", "key", "verify", "choose", "answer", "draw", "to_output"]
)
