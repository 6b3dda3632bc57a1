"""Everything that one run holds. Strategies see it through `Search`, tasks through `Context`."""

import math
import time
from collections import Counter, deque
from collections.abc import Callable
from typing import Any, Generic, TypeVar

import anyio

from tot.base.callbacks import Callback, requires_two
from tot.core.budget import Budget
from tot.core.calls import Purpose
from tot.core.measurement import Measurement
from tot.core.tree import Node
from tot.engine.graph import Graph
from tot.engine.ledger import Amount, Ledger
from tot.engine.task import Task
from tot.engine.traits import Traits
from tot.events import Event
from tot.models.base import Model

S = TypeVar("S")

MAX_NODES = 2_000_000
"""No budget allows a larger tree than this."""


class RunState(Generic[S]):
    """One run's task, models, tree and accounts.

    Attributes:
        memo: What `Context.memo` gives.
        accepted: The final nodes taken as answers.
        time_limit: Ends the strategy's own work at the deadline.
        ended: When the strategy ended, by `time.monotonic`.
        settled: The node that the strategy made the answer, with its `measurement`.
        out_of_budget: A limit ended the search.
        empty_expansions: How often expanding a node gave nothing new, by its id.
        to_expand_again: The expanded nodes, in the order in which widening returns to them.
    """

    def __init__(
        self,
        task: Task[S],
        models: dict[Purpose, Model],
        seed: int,
        ledger: Ledger,
        emit: Callable[[Event], None] | None,
    ) -> None:
        budget = ledger.budget
        self.task = task
        self.models = models
        self.seed = seed
        self.ledger = ledger
        self.graph = Graph(task.root, task.title, emit)
        self.deadline = (
            math.inf if budget.seconds is None else anyio.current_time() + budget.seconds
        )
        self.step_deadline = self.deadline
        self._reserved, self._reserved_evaluations = Amount(), 0
        self.time_limit = anyio.CancelScope(deadline=self.deadline)
        self.steps_under_way = 0
        self.started = time.monotonic()
        self.ended: float | None = None
        self.max_nodes = MAX_NODES if budget.nodes is None else min(budget.nodes, MAX_NODES)
        self.memo: dict[Any, Any] = {}
        self.accepted: list[Node[S]] = []
        self.settled: Node[S] | None = None
        self.measurement: Measurement | None = None
        self.out_of_budget = False
        self.empty_expansions = Counter[int]()
        self.to_expand_again = deque[Node[S]]()

        self.traits = Traits.of(task.evaluator)
        self.verify_takes_context = task.verify is not None and requires_two(task.verify)
        self.generator = Callback(task.generator)
        self.evaluator = None if task.evaluator is None else Callback(task.evaluator)

    @property
    def evaluations_left(self) -> int | None:
        """How many more states the budget lets the evaluator score; None for any number."""
        limit = self.ledger.budget.evaluations
        if limit is None:
            return None
        return max(0, int(limit) - self.graph.evaluations - self._reserved_evaluations)

    @property
    def left(self) -> Budget:
        """What `Search.left` gives."""
        calls, tokens, nanodollars = self.ledger.left
        amounts = {"calls": calls, "tokens": tokens, "dollars": nanodollars / 1e9}
        amounts["seconds"] = self.step_deadline - anyio.current_time()
        limited = (name for name in amounts if getattr(self.ledger.budget, name) is not None)
        return Budget(evaluations=self.evaluations_left, **{n: max(0, amounts[n]) for n in limited})

    def reserve(self, part: Budget) -> None:
        """Do what `Search.reserve` says."""
        kept = Amount(int(part.calls or 0), int(part.tokens or 0), int((part.dollars or 0) * 1e9))
        self.ledger.left = self.ledger.left.plus(self._reserved).minus(kept)
        self._reserved, self._reserved_evaluations = kept, int(part.evaluations or 0)
        self.step_deadline = self.deadline - (part.seconds or 0)
