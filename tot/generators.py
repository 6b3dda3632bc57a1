"""Generators made from prompts."""

import inspect
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Any, Generic, TypeAlias, Unpack

from pydantic import BaseModel
from typing_extensions import TypeVar

from tot.engine.context import Context
from tot.errors import InputError
from tot.models.calls import Completion, Sampling
from tot.parsing import read_lines
from tot.prompts import Prompt, render
from tot.structured import Schema
from tot.task import state_as_text
from tot.tree import Thought

S = TypeVar("S", default=Any)  # a prompt that is plain text says nothing of the state's type
T = TypeVar("T")

Advance: TypeAlias = Callable[[S, Any], "S | Thought[S] | Awaitable[S | Thought[S] | None] | None"]
"""`(state, item)` -> the next state, a whole Thought, or None if the item is no legal step."""


def _append(state: Any, item: Any) -> Any:
    if isinstance(state, tuple):
        return (*state, item)
    return f"{state}\n{_as_text(item)}".lstrip("\n")


def _as_text(item: object) -> str:
    return item.model_dump_json() if isinstance(item, BaseModel) else state_as_text(item)


class _Prompted(Generic[S]):
    """Ask, split each reply into items, and turn each item into a thought."""

    _several = False

    def __init__(
        self,
        prompt: Prompt[S],
        samples: int,
        step: Advance[S],
        schema: type[BaseModel] | None,
        sampling: Sampling,
    ) -> None:
        if samples < 1:
            raise InputError(f"a generator needs 1 or more samples, not {samples}")
        self._prompt = prompt
        self._samples = samples
        self._step = step
        self._schema = Schema(schema, several=self._several) if schema else None
        self._sampling = sampling

    async def __call__(self, state: S, ctx: Context) -> Sequence[Thought[S]]:
        if self._step is _append and not isinstance(state, tuple | str):
            raise InputError(
                f"a state of type {type(state).__name__} needs step=, a function from a state and "
                "a thought to the next state. Without one, thoughts are appended to a tuple or str."
            )
        prompt, sampling = render(self._prompt, state), self._sampling.copy()
        if self._schema is not None:
            prompt = f"{self._schema.instruction}\n\n{prompt}"
            sampling["json_schema"] = self._schema.json_schema
        replies = await ctx.complete(prompt, self._samples, **sampling)
        by_reply = await self._map(lambda reply: self._thoughts(state, reply, ctx), replies, ctx)
        return [thought for thoughts in by_reply for thought in thoughts]

    async def _thoughts(self, state: S, reply: Completion, ctx: Context) -> list[Thought[S]]:
        items = self._schema.read(reply) if self._schema else self._items(reply)
        outcomes = await self._map(partial(self._advance, state), items, ctx)
        if not (thoughts := list(filter(None, outcomes))):
            ctx.unparsed(reply)
        return thoughts

    async def _map(
        self, function: Callable[[Any], Awaitable[T]], items: Sequence[Any], ctx: Context
    ) -> list[T]:
        """Only an async step gains from tasks of its own."""
        if inspect.iscoroutinefunction(self._step):
            return await ctx.gather(function, items)
        return [await function(item) for item in items]

    def _items(self, reply: Completion) -> Sequence[str]:
        text = reply.finished_text.strip()
        return [text] if text else []

    async def _advance(self, state: S, item: object) -> Thought[S] | None:
        outcome: Any = self._step(state, item)
        if inspect.isawaitable(outcome):
            outcome = await outcome
        if outcome is None or isinstance(outcome, Thought):
            return outcome
        return Thought(_as_text(item), outcome)


class Sample(_Prompted[S]):
    """Draw `k` independent replies; each is one thought. Suits long or open-ended thoughts.

    Args:
        prompt: Text with `{state}` in it, or a function from a state to text.
        k: How many replies.
        step: Makes the next state from a state and a reply; sync or async. By default the reply
            is appended to a tuple or str.
        schema: A pydantic model for a thought; `step` then gets instances, not text.
        sampling: `temperature`, `max_tokens` and the other settings of a `Request`.
    """

    def __init__(
        self,
        prompt: Prompt[S],
        *,
        k: int = 5,
        step: Advance[S] = _append,
        schema: type[BaseModel] | None = None,
        **sampling: Unpack[Sampling],
    ) -> None:
        super().__init__(prompt, k, step, schema, sampling)


class Propose(_Prompted[S]):
    """Ask for several thoughts in one reply, one a line. Suits short steps.

    Args:
        prompt: Text with `{state}` in it, or a function from a state to text.
        n: How many such replies to pool.
        limit: Keep only the first so many thoughts.
        step: Makes the next state from a state and a line, or gives None to reject the line.
        schema: A pydantic model for a thought; the reply is then a JSON list of them.
        sampling: `temperature`, `max_tokens` and the other settings of a `Request`.
    """

    _several = True

    def __init__(
        self,
        prompt: Prompt[S],
        *,
        n: int = 1,
        limit: int | None = None,
        step: Advance[S] = _append,
        schema: type[BaseModel] | None = None,
        **sampling: Unpack[Sampling],
    ) -> None:
        super().__init__(prompt, n, step, schema, sampling)
        self._limit = limit

    async def __call__(self, state: S, ctx: Context) -> Sequence[Thought[S]]:
        """Return each distinct thought once."""
        distinct: dict[str, Thought[S]] = {}
        for thought in await super().__call__(state, ctx):
            distinct.setdefault(thought.text, thought)
        return list(distinct.values())[: self._limit]

    def _items(self, reply: Completion) -> Sequence[str]:
        return read_lines(reply.finished_text)


class Refine(_Prompted[S]):
    """Ask for a better version of a state; each reply replaces it.

    Args:
        prompt: Text with `{state}` in it, or a function from a state to text.
        k: How many versions.
        keep: Offer the unchanged state too, so that a worse version need not win.
        step: Makes the next state from a state and a reply. By default it is the reply.
        schema: A pydantic model for a version.
        sampling: `temperature`, `max_tokens` and the other settings of a `Request`.
    """

    def __init__(
        self,
        prompt: Prompt[S],
        *,
        k: int = 1,
        keep: bool = False,
        step: Advance[S] = lambda state, item: item,
        schema: type[BaseModel] | None = None,
        **sampling: Unpack[Sampling],
    ) -> None:
        super().__init__(prompt, k, step, schema, sampling)
        self._keep = keep

    async def __call__(self, state: S, ctx: Context) -> Sequence[Thought[S]]:
        """Return the new versions, after the old one if that is kept."""
        versions = await super().__call__(state, ctx)
        return [Thought(_as_text(state), state), *versions] if self._keep else versions
