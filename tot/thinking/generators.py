"""Generators made from prompts."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from statistics import fmean
from typing import Annotated, Any, Generic, TypeAlias, Unpack

from pydantic import BaseModel, Field
from typing_extensions import TypeVar

from tot.base.callbacks import Callback, MaybeAwaitable
from tot.base.checks import Count, Samples, Whole, checked
from tot.base.errors import InputError
from tot.core.calls import Completion, Message, Sampling
from tot.core.tree import Thought, rank
from tot.engine.context import Context
from tot.engine.task import Generator, state_as_text
from tot.models.requests import check_sampling
from tot.parsing import read_lines
from tot.thinking.prompts import Prompt, Template, with_instruction
from tot.thinking.structured import Schema

S = TypeVar("S", default=Any)  # a prompt that is plain text says nothing of the state's type

Advance: TypeAlias = Callable[[S, Any], MaybeAwaitable[S | Thought[S] | tuple[bool, str] | None]]
"""`(state, item)` -> the next state or a whole Thought; or None or `(False, reason)` to reject."""

_MOST_REASONS = 8
_LONGEST_QUOTE = 200


def _append(state: Any, item: Any) -> Any:
    if isinstance(state, tuple):
        return (*state, item)
    return f"{state}\n{_as_text(item)}".lstrip("\n")


def _replace(state: Any, item: Any) -> Any:
    return item


def _as_text(item: object) -> str:
    return item.model_dump_json() if isinstance(item, BaseModel) else state_as_text(item)


def _as_thought(outcome: Any, item: object, reply: Completion | None) -> Thought[Any]:
    """A thought that is a whole reply has that reply's likelihood as a free prior."""
    thought = outcome if isinstance(outcome, Thought) else Thought(_as_text(item), outcome)
    if reply is None or not reply.logprobs or thought.prior is not None:
        return thought
    return replace(thought, prior=math.exp(fmean(token.logprob for token in reply.logprobs)))


def _refusal(state: object, outcome: object) -> str | None:
    """Return why `step` rejected an item, if it did. A state may itself look like a refusal."""
    match outcome, state:
        case None, _:
            return "not a legal step"
        case _, (bool(), str()):
            return None
        case (False, str(reason)), _:
            return reason
    return None


def _with_reasons(prompt: str | Sequence[Message], ctx: Context) -> str | Sequence[Message]:
    """Say which steps were rejected here. That goes last, so that a server reuses the rest."""
    lines = [
        "- " + ": ".join(" ".join(part.split())[:_LONGEST_QUOTE] for part in each if part)
        for each in ctx.rejected[-_MOST_REASONS:]
    ]
    if not lines:
        return prompt
    note = "\n".join(["These were tried here and rejected. Give something else.", *lines])
    return with_instruction(note, prompt, after=True)


class _Prompted(Generic[S]):
    """Ask, split each reply into items, and turn each item into a thought."""

    _several = False
    _reasons = False

    def __init__(
        self,
        prompt: Prompt[S],
        samples: int,
        step: Advance[S],
        schema: type[BaseModel] | None,
        sampling: Sampling,
    ) -> None:
        check_sampling(sampling, type(self).__name__)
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
        prompt = await self._template.render(state)
        return await self._ask(_with_reasons(prompt, ctx) if self._reasons else prompt, state, ctx)

    async def _ask(
        self, prompt: str | Sequence[Message], state: S, ctx: Context, **settings: Unpack[Sampling]
    ) -> list[Thought[S]]:
        sampling: Sampling = {**self._sampling, **settings}
        if self._schema is not None:
            prompt = with_instruction(self._schema.instruction, prompt)
            sampling["json_schema"] = self._schema.json_schema
        replies = await ctx.complete(prompt, self._samples, partial=True, **sampling)
        read = self._schema.read if self._schema else self._items
        items: list[tuple[Completion, object]] = []
        for reply in replies:
            if found := read(reply):
                items += ((reply, item) for item in found)
            else:
                ctx.unparsed(reply)
        outcomes = await self._advance(state, [item for _, item in items], ctx)
        thoughts = []
        for (reply, item), outcome in zip(items, outcomes, strict=True):
            if (reason := _refusal(state, outcome)) is None:
                thoughts.append(_as_thought(outcome, item, None if self._several else reply))
            else:
                ctx.reject(_as_text(item), reason)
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
        step: Makes the next state from a state and a reply; sync or async. It rejects the reply
            by giving None or `(False, reason)`. By default the reply is appended to a tuple or str.
        reasons: When a state is expanded again, tell the model what was rejected there, and why.
        schema: A pydantic model for a thought; `step` then gets instances, not text.
        sampling: `temperature`, `max_tokens` and the other settings of a `Request`.
    """

    @checked
    def __init__(
        self,
        prompt: Prompt[S],
        *,
        k: Samples = 5,
        step: Advance[S] = _append,
        reasons: bool = True,
        schema: type[BaseModel] | None = None,
        **sampling: Unpack[Sampling],
    ) -> None:
        super().__init__(prompt, k, step, schema, sampling)
        self._reasons = reasons


class Propose(_Prompted[S]):
    """Ask for several thoughts in one reply, one a line. Suits short steps.

    Args:
        prompt: Text with `{state}` in it, or a function from a state to text or messages.
        n: How many such replies to pool.
        limit: Keep only the first so many thoughts.
        step: Makes the next state from a state and a line, or rejects the line by giving None
            or `(False, reason)`.
        reasons: When a state is expanded again, tell the model what was rejected there, and why.
        schema: A pydantic model for a thought; the reply is then a JSON list of them.
        sampling: `temperature`, `max_tokens` and the other settings of a `Request`.
    """

    _several = True

    @checked
    def __init__(
        self,
        prompt: Prompt[S],
        *,
        n: Samples = 1,
        limit: Whole | None = None,
        step: Advance[S] = _append,
        reasons: bool = True,
        schema: type[BaseModel] | None = None,
        **sampling: Unpack[Sampling],
    ) -> None:
        super().__init__(prompt, n, step, schema, sampling)
        self._limit = limit
        self._reasons = reasons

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

    @checked
    def __init__(
        self,
        prompt: Prompt[S],
        *,
        k: Samples = 1,
        keep: bool = False,
        step: Advance[S] = _replace,
        schema: type[BaseModel] | None = None,
        **sampling: Unpack[Sampling],
    ) -> None:
        super().__init__(prompt, k, step, schema, sampling)
        self._keep = keep

    async def __call__(self, state: S, ctx: Context) -> Sequence[Thought[S]]:
        """Return the new versions, after the old one if that is kept."""
        versions = await super().__call__(state, ctx)
        return [Thought(_as_text(state), state), *versions] if self._keep else versions


class Continue(_Prompted[S]):
    """Have the model go on with its own solution by one step, `k` times over.

    The steps so far are the reply's prefill, so the model reasons as it would unasked, and a server
    reads what paths share only once. A state is the tuple of steps, or their text.

    Args:
        prompt: The problem as text or messages, or a function from a state to either.
        k: How many next steps.
        separator: What ends a step.
        steps: Step number `steps` is all the rest of the solution. Set it to the task's depth.
        step: Makes the next state from a state and a step. By default the step is appended.
        sampling: `temperature`, `max_tokens` and the other settings of a `Request`. With
            `logprobs=0`, a step's likelihood is its prior.
    """

    @checked
    def __init__(
        self,
        prompt: Prompt[S] | Sequence[Message],
        *,
        k: Samples = 3,
        separator: Annotated[str, Field(min_length=1)] = "\n\n",
        steps: Count | None = None,
        step: Advance[S] | None = None,
        **sampling: Unpack[Sampling],
    ) -> None:
        asked = prompt if callable(prompt) else lambda _: prompt
        super().__init__(asked, k, step or self._append, None, sampling)
        self._separator = separator
        self._steps = steps

    async def __call__(self, state: S, ctx: Context) -> Sequence[Thought[S]]:
        """Return the next steps."""
        so_far = self._separator.join(map(str, state)) if isinstance(state, tuple) else str(state)
        start = self._sampling.get("prefill") or ""
        settings: Sampling = {"prefill": start + (so_far and so_far + self._separator) or None}
        if self._steps is None or ctx.depth + 1 < self._steps:
            stop = self._sampling.get("stop") or ()
            settings["stop"] = (self._separator, *([stop] if isinstance(stop, str) else stop))
        return await self._ask(await self._template.render(state), state, ctx, **settings)

    async def _append(self, state: Any, step: str) -> Any:
        if isinstance(state, str):
            return f"{state}{self._separator}{step}" if state else step
        if not isinstance(state, tuple):
            raise InputError(f"Continue needs step= for a state of type {type(state).__name__}")
        return (*state, step)


class Combine(_Prompted[S]):
    """Make one thought from the best states of a level (Besta et al., arXiv:2308.09687).

    It suits work that cannot be voted on, such as merging drafts. The best state still in the
    search becomes the parent, and `Thought.sources` names all that went in.

    Args:
        prompt: What to make of them. The numbered states go in place of `{state}`, or after it.
            A function gets the tuple of states.
        first: The generator for a state that has none beside it, as the root has not.
        of: The most states to combine.
        k: How many combinations to sample.
        show: Writes a state out for the prompt.
        step: Makes the next state from the parent's and a reply. By default it is the reply.
        schema: A pydantic model for a combination.
        sampling: `temperature`, `max_tokens` and the other settings of a `Request`.
    """

    @checked
    def __init__(
        self,
        prompt: Prompt[Any],
        *,
        first: Generator[S] | None = None,
        of: Annotated[int, Field(ge=2)] = 5,
        k: Samples = 1,
        show: Callable[[S], MaybeAwaitable[str]] = state_as_text,
        step: Advance[S] = _replace,
        schema: type[BaseModel] | None = None,
        **sampling: Unpack[Sampling],
    ) -> None:
        super().__init__(prompt, k, step, schema, sampling)
        self._takes_states = callable(prompt)
        self._first = None if first is None else Callback(first)
        self._of = of
        self._show = Callback(show)

    async def __call__(self, state: S, ctx: Context) -> Sequence[Thought[S]]:
        """Return the combinations, unless a better state of this level makes them."""
        node = ctx.node
        level = (other for other in ctx.nodes if other.depth == node.depth and other is not node)
        others = sorted((other for other in level if not other.is_closed), key=rank)
        if not others and self._first is not None:
            return await self._first(state, ctx)
        if not ctx.depth:
            raise InputError("the root has nothing to combine: give Combine a generator as first=")
        if any(
            other.dropped is None and not other.final and rank(other) < rank(node)
            for other in others
        ):
            return []
        sources = [node, *others][: self._of]
        given: Any = tuple(source.state for source in sources)
        if not self._takes_states:
            texts = enumerate(await self._show.map(given), 1)
            given = "\n\n".join(f"Version {number}:\n{text}" for number, text in texts)
        thoughts = await self._ask(await self._template.render(given), state, ctx)
        ids = tuple(source.id for source in sources)
        return [replace(thought, sources=ids) for thought in thoughts]
