"""What a generator or an evaluator may use while it runs."""

from __future__ import annotations

import json
import time
from collections.abc import Awaitable, Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from random import Random
from typing import Any, TypeVar, Unpack, cast

import anyio.lowlevel

from tot.base.callbacks import Callback, MaybeAwaitable, is_async
from tot.base.checks import Samples, Whole, check
from tot.base.concurrency import costs_one_branch, gather
from tot.base.errors import ModelError
from tot.base.pacing import pace
from tot.core.calls import (
    Call,
    Completion,
    Message,
    Purpose,
    Request,
    Sampling,
    is_empty,
    without_prefill,
)
from tot.core.tree import Node, Thought
from tot.engine.job import Job
from tot.engine.ledger import SHORTENED, Amount
from tot.engine.nesting import charged_to
from tot.engine.state import RunState
from tot.engine.task import state_as_text
from tot.engine.tracing import call_span
from tot.events import CallStarted
from tot.models.base import Model
from tot.models.client import Client
from tot.models.requests import fit_to_model, request_fields
from tot.models.sending.failures import LostReply
from tot.models.shared import ModelLike

T = TypeVar("T")
R = TypeVar("R")

_CALLS_AT_ONCE = 1_024


class Context:
    """A generator's or evaluator's way to the model. Calls through it are cached and budgeted.

    Attributes:
        order: What the strategy asked for, if it said; see `Search.expand`.
    """

    def __init__(
        self,
        run: RunState[Any],
        job: Job,
        purpose: Purpose,
        nodes: Sequence[Node[Any]],
        earlier: Sequence[Call],
        order: Any = None,
    ) -> None:
        self.order = order
        self._run = run
        self._job = job
        self._purpose = purpose
        self._nodes = nodes
        self._earlier = earlier
        self._next_index: dict[Hashable, int] | None = None

    @property
    def model(self) -> Model:
        """The model that calls go to."""
        return self._run.models[self._purpose]

    @property
    def node(self) -> Node[Any]:
        """The node being expanded, or the first being evaluated."""
        return self._nodes[0]

    @property
    def depth(self) -> int:
        """The depth of the state being expanded, or of the first being evaluated."""
        return self._nodes[0].depth

    @property
    def tried(self) -> list[Thought[Any]]:
        """The thoughts that earlier expansions of this state gave."""
        node = self._nodes[0]
        return [child.thought_from(node) for child in node.children]

    @property
    def rejected(self) -> list[tuple[str, str]]:
        """The texts of those of `tried` that the task's code rejected, each with the reason."""
        node = self._nodes[0]
        children = (child for child in node.children if child.dropped == "rejected")
        return [(child.thought_from(node).text, child.why) for child in children]

    @property
    def nodes(self) -> Sequence[Node[Any]]:
        """The tree as it was when this step began, by id."""
        graph = self._run.graph
        return graph.nodes[: graph.settled]

    @property
    def memo(self) -> dict[Any, Any]:
        """A dictionary that lasts for this search, for work that need not be done twice."""
        return self._run.memo

    @cached_property
    def random(self) -> Random:
        """Random numbers that are the same on every run with this seed."""
        node, draw = self._nodes[0], self._run.task.draw
        attempt = node.expansions if self._purpose == "generate" else node.evaluations
        place: object = node.id
        if node.id < 0:  # judged ahead of its place in the tree, so it has no id yet
            place = (state_as_text if is_async(draw) else draw)(node.state)
        return Random(repr((self._run.seed, self._purpose, node.depth, place, attempt)))

    async def sample(
        self,
        prompt: str | Sequence[Message],
        n: int = 1,
        *,
        model: ModelLike | str | None = None,
        partial: bool = False,
        **sampling: Unpack[Sampling],
    ) -> list[str]:
        """Like `complete`, but return only the text of each reply."""
        completions = await self.complete(prompt, n, model=model, partial=partial, **sampling)
        return [completion.text for completion in completions]

    async def complete(
        self,
        prompt: str | Sequence[Message],
        n: int = 1,
        *,
        model: ModelLike | str | None = None,
        partial: bool = False,
        first: int | None = None,
        **sampling: Unpack[Sampling],
    ) -> list[Completion]:
        """Return `n` independent replies. Asking again from this state gives new ones.

        Args:
            prompt: One user turn, or a conversation as a list of OpenAI's message dicts.
            n: How many replies.
            model: Another model than the search's. A name gets the command's model flags, and is
                offline if the search's model is.
            partial: If a call fails or the budget ends, return the replies that did arrive,
                which may be none. By default the whole step is given up.
            first: The number of the first sample, for a caller that counts them itself. Equal
                requests get equal replies for equal numbers.
            sampling: `temperature`, `prefill`, `tools` and the other settings of a `Request`.
        """
        n = check("n", n, Samples)
        request = Request(n=n, seed=self._run.seed, **request_fields(prompt, sampling))
        return await self.send(request, model=model, partial=partial, first=first)

    async def send(
        self,
        request: Request,
        *,
        model: ModelLike | str | None = None,
        partial: bool = False,
        first: int | None = None,
    ) -> list[Completion]:
        """Like `complete`, for a Request of your own making. The search sets its seed and index."""
        if first is not None:
            first = check("first", first, Whole)
        model, asked = await self._find_model(model), request
        if asked.index or asked.seed != self._run.seed:
            asked = replace(asked, index=0, seed=self._run.seed)
        if model.temperature is not None:
            asked = replace(asked, temperature=model.temperature)
        if model.max_tokens is not None:
            asked = replace(asked, max_tokens=model.max_tokens)
        request, notes = fit_to_model(asked, model)
        self._job.notes += notes
        if index := self._number_samples(request) if first is None else first:
            request = replace(request, index=index)
        client = await self._run.ledger.client(model)
        completions = await self._collect(client, request, model.max_samples or asked.n, partial)
        if asked.prefill and not request.prefill:  # asked to go on, a model may start over
            return [without_prefill(each, asked.prefill) for each in completions]
        return completions

    async def open(self, model: object) -> Model:
        """Return the Model for whatever `solve` takes as one; for None, the search's own."""
        found = await self._find_model(model)
        await self._run.ledger.client(found)  # which refuses a limit in dollars without a price
        return found

    async def _find_model(self, model: object) -> Model:
        if model is None:
            return self.model
        return await self._run.ledger.model(model, offline=self._run.models["generate"].offline)

    async def gather(self, function: Callable[[T], Awaitable[R]], items: Iterable[T]) -> list[R]:
        """Run `function` on every item at once; return the results in the items' order."""
        return await gather(function, items)

    async def call(self, function: Callable[..., MaybeAwaitable[R]], *args: object) -> R:
        """Call a user's function, sync or async. A sync one runs in a thread."""
        return await Callback(function)(*args)

    async def remember(self, key: object, compute: Callable[[], Awaitable[R]]) -> R:
        """Keep a tool's result beside the replies, so that a rerun is the same run.

        `key` names the tool and its arguments. It and the result must be JSON values.
        """
        client = await self._run.ledger.client(self.model)
        return cast(R, await client.remember(key, compute, self._job.before_sending))

    def unparsed(self, reply: str | Completion) -> None:
        """Report a reply that nothing could be read from, so that the result counts it."""
        text = reply if isinstance(reply, str) else reply.text
        if not text.strip() and (isinstance(reply, str) or is_empty(reply)):
            return  # counted as empty
        for call, position in self._find(reply):
            if position not in call.unparsed:
                call.unparsed += (position,)
                return

    def reject(self, step: str, why: str) -> None:
        """Report a step that the model proposed and that is not allowed. The tree records it."""
        self._job.illegal_steps[step] = why

    def read_as(self, reply: Completion, meaning: str) -> None:
        """Record what a reply was taken to say, such as a ballot's choice, for the viewer."""
        for call, position in self._find(reply):
            call.readings += ((position, meaning),)

    def note(self, text: str) -> None:
        """Add a remark to the result, for the user to read."""
        self._job.notes.append(text)

    def _find(self, reply: str | Completion) -> Iterator[tuple[Call, int]]:
        for call in reversed(self._job.calls):
            for position, completion in enumerate(call.completions):
                if completion is reply or (isinstance(reply, str) and completion.text == reply):
                    yield call, position

    def _number_samples(self, request: Request) -> int:
        """Return the first sample's index: the count so far for this state and this prompt."""
        if self._next_index is None:
            self._next_index = {}
            for past in (call.request for call in self._earlier):
                name = _prompt_of(past)
                self._next_index[name] = max(past.index + past.n, self._next_index.get(name, 0))
        first = self._next_index.get(name := _prompt_of(request), 0)
        self._next_index[name] = first + request.n
        return first

    async def _collect(
        self, client: Client, request: Request, per_call: int, partial: bool
    ) -> list[Completion]:
        """Get all `request.n` samples. Each request that this takes is a call of its own."""

        async def collect_from(offset: int) -> list[Completion]:
            part = replace(
                request, index=request.index + offset, n=min(per_call, request.n - offset)
            )
            return await self._collect(client, part, per_call, partial)

        if request.n > per_call:
            parts = await gather(collect_from, range(0, request.n, per_call), limit=_CALLS_AT_ONCE)
            return [completion for part in parts for completion in part]
        completions = None
        while completions is None:
            try:
                completions = list(await self._call(client, request, partial))
            except ModelError as error:
                if isinstance(error, LostReply) and error.retry_in is not None:
                    continue  # as a new call, which needs room in the budget
                if not (partial and costs_one_branch(error)):
                    raise
                self._job.error = error
                return []
        if 0 < (got := len(completions)) < request.n:
            rest = replace(request, index=request.index + got, n=request.n - got)
            completions += await self._collect(client, rest, got, partial)
        return completions

    async def _call(self, client: Client, request: Request, optional: bool) -> Sequence[Completion]:
        job, ledger = self._job, self._run.ledger
        if optional and job.batch.out_of_budget:
            return ()
        await pace()
        await anyio.lowlevel.checkpoint_if_cancelled()
        reservation = await job.reserve(client, request, optional=optional)
        if not reservation.granted:
            return ()
        call = Call(purpose=self._purpose, model=client.model.name, request=reservation.request)
        job.calls.append(call)
        ledger.emit(CallStarted(call))
        started = time.monotonic()
        try:
            with call_span(call, client.model), job.batch.time_limit(optional):
                async with charged_to(job.enclosing, client, call):
                    await client.answer(call, job.before_sending, ledger.gateway.send)
        except ModelError:
            if call.request is not request and client.model.offline:
                # The run that filled this cache ended here, rather than shorten the call.
                job.batch.end_on_budget()
                await anyio.lowlevel.checkpoint()
            raise
        finally:
            call.seconds = time.monotonic() - started
            if call.request.max_tokens < request.max_tokens:
                call.notes += (SHORTENED,)
            ledger.settle(client, call, used := Amount.of(call.usage))
            job.release(reservation, used=used)
        call.unparsed = tuple(
            position for position, each in enumerate(call.completions) if each.broken_tool_calls
        )
        # Even after a cache hit, let the siblings make their calls, as they would on a cold run.
        await anyio.lowlevel.checkpoint()
        await pace()
        return call.completions


def _prompt_of(request: Request) -> Hashable:
    if not (request.conversation or request.prefill):
        return request.prompt
    return request.prompt, request.prefill, json.dumps(request.conversation, sort_keys=True)
