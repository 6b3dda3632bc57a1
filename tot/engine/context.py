"""What a generator or an evaluator may use while it runs."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from random import Random
from typing import Any, TypeVar, Unpack, cast

import anyio.lowlevel

from tot.concurrency import gather
from tot.engine.batch import Job
from tot.engine.ledger import Amount
from tot.errors import InputError
from tot.events import CallStarted
from tot.models.base import Model
from tot.models.calls import Call, Completion, Purpose, Request, Sampling
from tot.models.client import Client
from tot.pacing import pace
from tot.task import Task
from tot.tree import Node, Thought

T = TypeVar("T")
R = TypeVar("R")


@dataclass(slots=True)
class Setting:
    """What all contexts of one search have in common."""

    task: Task[Any]
    models: dict[Purpose, Model]
    seed: int
    memo: dict[Any, Any] = field(default_factory=dict)


class Context:
    """A generator's or evaluator's way to the model. Calls through it are cached and budgeted."""

    def __init__(
        self,
        setting: Setting,
        job: Job,
        purpose: Purpose,
        nodes: Sequence[Node[Any]],
        earlier: Sequence[Call],
    ) -> None:
        self._setting = setting
        self._job = job
        self._purpose = purpose
        self._nodes = nodes
        self._earlier = earlier
        self._drawn: dict[str, int] | None = None

    @property
    def model(self) -> Model:
        """The model that calls go to."""
        return self._setting.models[self._purpose]

    @property
    def depth(self) -> int:
        """The depth of the state being expanded, or of the first being evaluated."""
        return self._nodes[0].depth

    @property
    def tried(self) -> list[Thought[Any]]:
        """The thoughts that earlier draws from this state gave."""
        node = self._nodes[0]
        return [child.thought_from(node) for child in node.children]

    @property
    def memo(self) -> dict[Any, Any]:
        """A dictionary that lasts for this search, for work that need not be done twice."""
        return self._setting.memo

    @cached_property
    def random(self) -> Random:
        """Random numbers that are the same on every run with this seed."""
        node = self._nodes[0]
        attempt = node.expansions if self._purpose == "generate" else node.evaluations
        # A node judged ahead of its place in the tree has no id yet.
        place = node.id if node.id >= 0 else self._setting.task.draw(node.state)
        return Random(repr((self._setting.seed, self._purpose, node.depth, place, attempt)))

    async def sample(
        self, prompt: str, n: int = 1, *, model: Model | None = None, **sampling: Unpack[Sampling]
    ) -> list[str]:
        """Return `n` independent replies. Asking again, here or in a later draw, gives new ones."""
        completions = await self.complete(prompt, n, model=model, **sampling)
        return [completion.text for completion in completions]

    async def complete(
        self, prompt: str, n: int = 1, *, model: Model | None = None, **sampling: Unpack[Sampling]
    ) -> list[Completion]:
        """Like `sample`, but each reply also tells its reasoning and whether it was cut off."""
        if not isinstance(prompt, str):
            raise TypeError(f"a prompt must be a str, not {type(prompt).__name__}")
        if n < 1:
            raise InputError(f"n must be 1 or more, not {n}")
        model = model or self.model
        if model.temperature is not None:
            sampling["temperature"] = model.temperature
        if model.max_tokens is not None:
            sampling["max_tokens"] = model.max_tokens
        if isinstance(stop := sampling.get("stop"), str):
            sampling["stop"] = (stop,)
        index = self._number_draws(prompt, n)
        request = Request(prompt, n=n, index=index, seed=self._setting.seed, **sampling)
        client = await self._job.batch.ledger.client(model)
        return await self._draw(client, request, model.max_samples or n)

    async def gather(self, function: Callable[[T], Awaitable[R]], items: Iterable[T]) -> list[R]:
        """Run `function` on every item at once; return the results in the items' order."""
        return await gather(function, items)

    async def remember(self, key: object, compute: Callable[[], Awaitable[R]]) -> R:
        """Keep a tool's result beside the replies, so that a rerun is the same run.

        `key` names the tool and its arguments. It and the result must be JSON values.
        """
        client = await self._job.batch.ledger.client(self.model)
        return cast(R, await client.remember(key, compute, self._job.before_sending))

    def unparsed(self, reply: str | Completion) -> None:
        """Report a reply that nothing could be read from, so that the result counts it."""
        text = reply if isinstance(reply, str) else reply.text
        if not text.strip():
            return  # counted as empty
        for call in reversed(self._job.calls):
            for position, completion in enumerate(call.completions):
                same = completion is reply or (isinstance(reply, str) and completion.text == text)
                if same and position not in call.unparsed:
                    call.unparsed += (position,)
                    return

    def note(self, text: str) -> None:
        """Add a remark to the result, for the user to read."""
        self._job.notes.append(text)

    def _number_draws(self, prompt: str, n: int) -> int:
        """Number samples by what this state has drawn before, never by order of arrival."""
        if self._drawn is None:
            self._drawn = {}
            for call in self._earlier:
                past = call.request
                self._drawn[past.prompt] = max(past.index + past.n, self._drawn.get(past.prompt, 0))
        first = self._drawn.get(prompt, 0)
        self._drawn[prompt] = first + n
        return first

    async def _draw(self, client: Client, request: Request, per_call: int) -> list[Completion]:
        """Get all `request.n` samples. Each request that this takes is a call of its own."""
        if request.n > per_call:
            parts = [
                replace(request, index=request.index + done, n=min(per_call, request.n - done))
                for done in range(0, request.n, per_call)
            ]
            drawn = await gather(lambda part: self._draw(client, part, per_call), parts)
            return [completion for completions in drawn for completion in completions]
        completions = list(await self._call(client, request))
        if (got := len(completions)) < request.n:
            rest = replace(request, index=request.index + got, n=request.n - got)
            completions += await self._draw(client, rest, got)
        return completions

    async def _call(self, client: Client, request: Request) -> Sequence[Completion]:
        job, ledger = self._job, self._job.batch.ledger
        await pace()
        reserved = Amount.of(client.worst_case(request))
        await job.reserve(reserved)
        call = Call(purpose=self._purpose, model=client.model.name, request=request)
        job.calls.append(call)
        ledger.emit(CallStarted(call))
        try:
            await client.answer(call, job.before_sending)
        finally:
            ledger.settle(call)
            job.release(reserved, used=Amount.of(call.usage))
        # Even after a cache hit, let the siblings make their calls, as they would on a cold run.
        await anyio.lowlevel.checkpoint()
        await pace()
        return call.completions
