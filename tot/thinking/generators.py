"""Generators made from prompts."""

from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Any, Generic, TypeAlias, Unpack

from pydantic import BaseModel
from typing_extensions import TypeVar

from tot.base.callbacks import Callback
from tot.base.checks import require_counts, require_functions
from tot.base.errors import InputError
from tot.core.calls import Completion, Message, Sampling
from tot.core.tree import Thought
from tot.engine.context import Context
from tot.engine.task import state_as_text
from tot.models.requests import MAX_SAMPLES, check_sampling
from tot.parsing import read_lines
from tot.thinking.prompts import Prompt, Template, with_instruction
from tot.thinking.structured import Schema

S = TypeVar("S", default=Any)  # a prompt that is plain text says nothing of the state's type

Advance: TypeAlias = Callable[[S, Any], "S | Thought[S] | Awaitable[S | Thought[S] | None] | None"]
"""`(state, item)` -> the next state, a whole Thought, or None if the item is no legal step."""


def _append(state: Any, item: Any) -> Any:
    if isinstance(state, tuple):
        return (*state, item)
    return f"{state}\n{_as_text(item)}".lstrip("\n")


def _replace(state: Any, item: Any) -> Any:
    return item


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
        require_functions(step=step)
        check_sampling(sampling, type(self).__name__)
        if schema is not None and not (isinstance(schema, type) and issubclass(schema, BaseModel)):
            raise InputError(f"schema must be a pydantic model's class, not {schema!r:.60}")
        self._template = Template(prompt)
        self._samples = samples
        self._step = Callback[Any](step)
        self._schema = Schema(schema, several=self._several) if schema else None
        self._sampling = sampling

    async def __call__(self, state: S, ctx: Context) -> Sequence[Thought[S]]:
        if self._step.function is _append and not isinstance(state, tuple | str):
            raise InputError(
                f"a state of type {type(state).__name__} needs step=, a function from a state and "
                "a thought to the next state. Without one, thoughts are appended to a tuple or str."
            )
        return await self._ask(await self._template.render(state), state, ctx)

    async def _ask(
        self, prompt: str | Sequence[Message], state: S, ctx: Context
    ) -> list[Thought[S]]:
        sampling = self._sampling.copy()
        if self._schema is not None:
            prompt = with_instruction(self._schema.instruction, prompt)
            sampling["json_schema"] = self._schema.json_schema
        replies = await ctx.complete(prompt, self._samples, partial=True, **sampling)
        read = self._schema.read if self._schema else self._items
        items = [(reply, item) for reply in replies for item in read(reply)]
        outcomes = await self._advance(state, [item for _, item in items], ctx)
        thoughts, unread = [], {id(reply): reply for reply in replies}
        for (reply, item), outcome in zip(items, outcomes, strict=True):
            if outcome is not None:
                is_thought = isinstance(outcome, Thought)
                thoughts.append(outcome if is_thought else Thought(_as_text(item), outcome))
                unread.pop(id(reply), None)
        for reply in unread.values():
            ctx.unparsed(reply)
        return thoughts

    def _items(self, reply: Completion) -> Sequence[str]:
        text = reply.finished_text.strip()
        return [text] if text else []

    async def _advance(self, state: S, items: Sequence[object], ctx: Context) -> list[Any]:
        step = self._step
        if step.function in (_append, _replace):
            return [step.function(state, item) for item in items]
        if step.is_async:
            return await ctx.gather(partial(step, state), items)
        return await step.map(items, state)


class Sample(_Prompted[S]):
    """Sample `k` independent replies; each is one thought. Suits long or open-ended thoughts.

    Args:
        prompt: Text with `{state}` in it, or a function from a state to text or messages.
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
        require_counts(most=MAX_SAMPLES, k=k)
        super().__init__(prompt, k, step, schema, sampling)


class Propose(_Prompted[S]):
    """Ask for several thoughts in one reply, one a line. Suits short steps.

    Args:
        prompt: Text with `{state}` in it, or a function from a state to text or messages.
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
        require_counts(most=MAX_SAMPLES, n=n)
        if limit is not None:
            require_counts(least=0, limit=limit)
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
        prompt: Text with `{state}` in it, or a function from a state to text or messages.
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
        step: Advance[S] = _replace,
        schema: type[BaseModel] | None = None,
        **sampling: Unpack[Sampling],
    ) -> None:
        require_counts(most=MAX_SAMPLES, k=k)
        super().__init__(prompt, k, step, schema, sampling)
        self._keep = keep

    async def __call__(self, state: S, ctx: Context) -> Sequence[Thought[S]]:
        """Return the new versions, after the old one if that is kept."""
        versions = await super().__call__(state, ctx)
        return [Thought(_as_text(state), state), *versions] if self._keep else versions
