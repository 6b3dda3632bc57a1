"""From a request's `model` to the search that answers it."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from functools import lru_cache, partial
from typing import Any, NamedTuple, TypeAlias

from pydantic import InstanceOf, TypeAdapter

from tot.base.errors import InputError
from tot.base.text import snake_case
from tot.base.threads import in_thread
from tot.core.budget import Budget
from tot.core.calls import Completion, Sampling, text_of
from tot.core.tree import Thought
from tot.engine.context import Context
from tot.engine.record import SearchRecord
from tot.engine.task import Task
from tot.methods import LIMITS, METHODS, MODELS, Method, build, convert, one_method
from tot.models.base import Model
from tot.problems.domain import Domain
from tot.serve.chat import REPLY_TOKENS, Chat
from tot.serve.errors import ApiError, unsupported
from tot.serve.request import PASSTHROUGH, ChatRequest
from tot.strategies import STRATEGIES
from tot.vote.attempts import Attempt
from tot.vote.baselines import BASELINES
from tot.vote.question import TREE_DEPTH, tree_of_steps, vote_on

TaskMaker: TypeAlias = InstanceOf[Domain] | Callable[[str], Task[Any]]
Replies: TypeAlias = Callable[[SearchRecord], Sequence[Completion]]
"""Finds in a search's record what the client gets, if there is anything."""

_NUMBER = TypeAdapter[int | float | None](int | float | None)
_TREES = (*STRATEGIES, "rollouts")
_NO_VOTE = (PASSTHROUGH, *_TREES, "io", "cot", "refine")


class Selection(NamedTuple):
    """What a request's `model` stands for.

    Attributes:
        label: Its first word, for the log.
        name: The method, the registered task or the passthrough that it comes to.
        method: The method with its settings, but for the limits.
        limits: Those that it names.
    """

    label: str
    name: str
    method: Method
    model: Model
    limits: Mapping[str, float]


class Catalog:
    """What a request's `model` may name, such as `beam b=4`, `thorough` or `large cot`.

    `App` describes the arguments.
    """

    def __init__(
        self,
        tasks: Mapping[str, TaskMaker],
        models: Mapping[str, Model],
        methods: Mapping[str, str],
        budget: Budget,
        max_k: int,
    ) -> None:
        taken = {PASSTHROUGH, *METHODS}
        for name in (*tasks, *models, *methods):
            if name in taken or name.split() != [name]:
                raise InputError(f"{name!r} is taken, or is not one word; use another name")
            taken.add(name)
        self.models = dict(models)
        self._methods = dict(methods)
        self._tasks = dict(tasks)
        self._built_in = dict.fromkeys(["default", PASSTHROUGH, *METHODS, *tasks])
        self._most = {name: math.inf if n is None else n for name, n in asdict(budget).items()}
        self._max_k = max_k

    def names(self, served: Model) -> list[str]:
        """List all that `model` may start with. `served` is the model that answers by default."""
        return list(dict.fromkeys([*self._built_in, served.name, *self.models, *self._methods]))

    async def check(self, served: Model) -> None:
        """Raise `InputError` for a method of the operator's that no request could use."""
        for name in self._methods:
            try:
                chosen = self.select(name, served)
                if chosen.name not in self._tasks:  # which takes only problems of its own kind
                    why = ChatRequest(model=name, messages=[{"role": "user", "content": "Why?"}])
                    task, _ = await self.task(why, chosen)
                    build(task, chosen.method, chosen.model)
            except (ApiError, InputError) as error:
                raise InputError(f"the method {name}: {error}") from None

    def select(self, text: str, served: Model) -> Selection:
        """Read a request's `model`, or raise `ApiError`."""
        models = {served.name: served} | self.models
        label, rest = (served.name, "") if text == served.name else _first_word(text)
        first, model = label, served
        if label in self._methods:
            first, rest = _first_word(f"{self._methods[label]} {rest}")
        if first in models and first not in self._built_in:
            # A model's name stands for the default method, so changing base_url is all it takes.
            model = models[first]
            first, rest = _first_word(_with_method(rest))
        name = first if first in self._built_in else snake_case(first.partition(":")[0])
        if name not in self._built_in:
            names = ", ".join(self.names(served))
            message = f"There is no model {first!r:.60} here. Use one of {names}."
            raise ApiError(404, message, param="model", code="model_not_found")
        if first == PASSTHROUGH:
            first = "default"
        text = _with_method(rest) if first in self._tasks else f"{first} {rest}"
        try:
            method, limits = _parse(text, self._max_k)
        except InputError as error:
            raise ApiError(400, str(error), param="model") from None
        if named := {s: _find(method.settings[s], models) for s in MODELS if s in method.settings}:
            method, model = one_method(method, **named), named.get("model", model)
        label = label if label in self._methods or label in models else name
        return Selection(label, name, method, model, limits)

    async def task(self, request: ChatRequest, chosen: Selection) -> tuple[Task[Any], Replies]:
        """Build a request's task, or raise `ApiError` before anything is spent."""
        name = chosen.name
        request.check(is_passthrough=name == PASSTHROUGH)
        if (request.n or 1) > self._max_k:
            raise unsupported("n", f"may be at most {self._max_k:,} on this server.")
        if maker := self._tasks.get(name):
            question = _question(request, name, request.settings())
            return await in_thread(_build_task, maker, question), _written_out
        sampling = request.sampling(chosen.model, is_passthrough=name == PASSTHROUGH)
        chat = await Chat.of(request, sampling)
        if name == PASSTHROUGH:
            return _one_call(chat), _all_replies
        if name in _TREES:
            _question(request, name, {"tools", "response_format", "stop"} & {*request.settings()})
            if limit := request.token_limit:  # the reply is all the steps
                sampling = sampling | {"max_tokens": max(1, limit // TREE_DEPTH)}
            return tree_of_steps(chat, sampling), _written_out
        # A baseline needs only `direct`, and building the default vote costs a tenth more.
        return _one_call(chat) if name in BASELINES else vote_on(chat), partial(_winner, chat)

    def budget(self, task: Task[Any], chosen: Selection) -> Budget:
        """Return the request's limits, else the task's, within the operator's."""
        limits: dict[str, Any] = {}
        for name, most in self._most.items():
            asked = chosen.limits.get(name, getattr(task.budget, name, None))
            limits[name] = most if asked is None else min(asked, most)
        return Budget(**limits)

    def notes(self, request: ChatRequest, chosen: Selection) -> Iterator[str]:
        """Tell the client which of its settings will not do as it expects."""
        if request.temperature == 0 and chosen.name not in _NO_VOTE:
            yield "At temperature 0 the samples are alike, so a vote gains little."
        settings = {"temperature": request.temperature, "max_tokens": request.token_limit}
        for name, asked in settings.items():
            if (fixed := getattr(chosen.model, name)) is not None and asked not in (None, fixed):
                yield f"This server sets {name} to {fixed:g}, in place of the request's."
        for name, asked in chosen.limits.items():
            if asked > (most := self._most[name]):
                yield f"This server's limit on {name} is {most:g}, and cannot be raised."


@lru_cache(maxsize=256)
def _parse(text: str, max_k: int) -> tuple[Method, dict[str, float]]:
    """Return a method without its limits, and those."""
    method, limits = one_method(text), {}
    for name, value in list(method.settings.items()):
        if name in ("k", "b") and (convert(name, value, _NUMBER) or 0) > max_k:
            raise InputError(f"{name} may be at most {max_k:,} on this server")
        if name in LIMITS:
            limit = convert(name, method.settings.pop(name), _NUMBER)
            limits[name] = math.inf if limit is None else limit
    Budget(**limits)  # which refuses a limit below 0
    return method, limits


def _find(name: str, models: Mapping[str, Model]) -> Model:
    if name not in models:
        message = f"This server has no model {name!r:.60}. It has {', '.join(models)}."
        raise ApiError(400, message, param="model")
    return models[name]


def _with_method(text: str) -> str:
    """Put `default` before settings that have no method."""
    first, _ = _first_word(text)
    return text if first and "=" not in first.partition(":")[0] else f"default {text}"


def _first_word(text: str) -> tuple[str, str]:
    first, *rest = text.split(maxsplit=1) or [""]
    return first, "".join(rest)


def _question(request: ChatRequest, name: str, refused: Iterable[str]) -> str:
    """Return the last message's text, for a search that writes its own prompts."""
    for field in sorted(refused):
        raise unsupported(field, f"cannot be used with {name}, which writes its own prompts.")
    last = request.turns[-1]
    if last["role"] != "user" or not text_of(last).strip() or request.has_pictures:
        raise unsupported("messages", f"must be text that ends with a question, for {name}.")
    return text_of(last)


def _build_task(maker: TaskMaker, text: str) -> Task[Any]:
    return maker.task(maker.parse(text).input) if isinstance(maker, Domain) else maker(text)


def _one_call(chat: Chat) -> Task[str]:
    async def ask(_: str, ctx: Context) -> list[Thought[str]]:
        sampling: Sampling = {"max_tokens": REPLY_TOKENS, **chat.sampling}
        replies = await ctx.complete(chat.request.turns, n=chat.request.n or 1, **sampling)
        return [Thought(text, text) for reply in replies if (text := chat.show(reply))]

    return Task(root="", depth=1, generator=ask, direct=chat, title=chat.question)


def _samples(record: SearchRecord) -> Sequence[Completion]:
    calls = (call for call in record.calls if call.purpose == "generate")
    return [reply for call in calls for reply in call.completions]


def _all_replies(record: SearchRecord) -> list[Completion]:
    return [each for each in _samples(record) if not each.broken_tool_calls]


def _winner(chat: Chat, record: SearchRecord) -> list[Completion]:
    """Return the sample that won. Where none was finished, one that was cut short will do."""
    reply: Completion | None = record.state.completion
    if record.answer is None:
        cut = (each for each in _samples(record) if each.truncated and each.text.strip())
        reply = next(filter(chat.allows_calls, cut), None)
    if reply is not None and chat.format and not reply.tool_calls:
        reply = replace(reply, text=chat.show(reply))
    return [] if reply is None else [reply]


def _written_out(record: SearchRecord) -> list[Completion]:
    """Return the winning solution in full: a baseline's reply, or the steps and the answer."""
    if record.answer is None:
        return []
    if isinstance(record.state, Attempt):
        return [Completion(record.state.reply)]
    steps = [str(thought.text).strip() for thought in record.path]
    if not steps or str(record.answer).strip() not in steps[-1]:
        steps.append(f"Answer: {record.answer}")
    return [Completion("\n\n".join(steps))]
