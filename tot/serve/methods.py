"""From a request's `model` to the search that answers it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any, TypeAlias

from pydantic import TypeAdapter

from tot.base.errors import InputError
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
from tot.serve.catalog import with_method
from tot.serve.chat import REPLY_TOKENS, Chat, chat_task
from tot.serve.errors import ApiError, unsupported
from tot.serve.request import PASSTHROUGH, ChatRequest
from tot.strategies import STRATEGIES
from tot.vote.attempts import Attempt
from tot.vote.question import TREE_DEPTH, tree_of_steps

Poser: TypeAlias = Domain | Callable[[str], Task[Any]]
Find: TypeAlias = Callable[[str], Model]
Replies: TypeAlias = Callable[[SearchRecord], Sequence[Completion]]

_COUNT = TypeAdapter[int | None](int | None)
_NOT_FOR_TREES = ("tools", "response_format", "stop")


@dataclass(frozen=True)
class Plan:
    """A search that is ready to run.

    Attributes:
        replies: Finds in the search's record what the client gets, if there is anything.
    """

    task: Task[Any]
    budget: Budget
    model: Model
    replies: Replies


class Methods:
    """What a request's `model` may name: a method, a registered task, or the passthrough."""

    def __init__(self, tasks: Mapping[str, Poser], budget: Budget, max_k: int) -> None:
        for name, poser in tasks.items():
            if name in (PASSTHROUGH, *METHODS) or name.split() != [name]:
                raise InputError(
                    f"a task needs a name of one word that no method has, not {name!r}"
                )
            if not (isinstance(poser, Domain) or callable(poser)):
                raise InputError(
                    f"the task {name} must be a Domain or a function from text to a Task"
                )
        self.names = list(dict.fromkeys(["default", PASSTHROUGH, *METHODS, *tasks]))
        self._tasks = dict(tasks)
        self._budget = budget
        self._max_k = max_k

    async def plan(self, request: ChatRequest, model: Model, find: Find) -> Plan:
        """Pose a request, or raise `ApiError` before anything is spent.

        Args:
            request: Its `model` starts with one of `names`.
            model: What answers, unless a setting names another.
            find: Gives the model that a setting names, if the request may use it.
        """
        name = request.model.partition(" ")[0]
        method = self._read(request.model, find)
        model = method.settings.get("model", model)
        if name in self._tasks:
            task = await in_thread(_pose, self._tasks[name], _problem_in(request, name))
            return self._plan(method, task, model, _written_out)
        chat = await Chat.of(request, model)
        notes = _overridden(request, model)
        if name == PASSTHROUGH:
            if (request.n or 1) > self._max_k:
                raise unsupported("n", f"may be at most {self._max_k:,} on this server.")
            return self._plan(method, _one_call(chat), model, _all_replies, notes)
        if method.name in STRATEGIES:
            return self._plan(method, _tree(chat, name), model, _written_out, notes)
        if request.temperature == 0 and method.name not in ("io", "cot", "refine"):
            notes.insert(0, "At temperature 0 the samples are alike, so a vote gains little.")
        task = chat_task(chat, method.name)
        return self._plan(method, task, model, partial(_winner, chat), notes)

    async def check(self, text: str, model: Model, find: Find) -> None:
        """Raise `ApiError` for a method that no request could use."""
        if text.partition(" ")[0] in self._tasks:  # which takes only problems of its own kind
            self._read(text, find)
        else:
            question = ChatRequest(model=text, messages=[{"role": "user", "content": "Why?"}])
            await self.plan(question, model, find)

    def _read(self, text: str, find: Find) -> Method:
        name, _, rest = text.partition(" ")
        if name == PASSTHROUGH:
            text = f"default {rest}"
        elif name in self._tasks:
            text = with_method(rest)
        try:
            method = _parse(text, self._max_k)
        except InputError as error:
            raise ApiError(400, str(error), param="model") from None
        models = {each: find(method.settings[each]) for each in MODELS if each in method.settings}
        return one_method(method, **models) if models else method

    def _plan(
        self,
        method: Method,
        task: Task[Any],
        model: Model,
        replies: Replies,
        notes: Sequence[str] = (),
    ) -> Plan:
        """Apply a method within the operator's limits. The plan has its own copy of the task."""
        try:
            built, budget = build(task, method, model)
        except InputError as error:
            raise ApiError(400, str(error), param="model") from None
        limits, notes = {}, [*built.notes, *notes]
        for name in LIMITS:
            most, asked = getattr(self._budget, name), getattr(budget, name)
            if name not in method.settings:
                asked = task.budget and getattr(task.budget, name)
            elif most is not None and (asked is None or asked > most):
                notes.append(f"This server's limit on {name} is {most:g}, and cannot be raised.")
            limits[name] = min((each for each in (most, asked) if each is not None), default=None)
        return Plan(built.replace(notes=notes), Budget(**limits), model, replies)


@lru_cache(maxsize=256)
def _parse(text: str, max_k: int) -> Method:
    method = one_method(text)
    for name, value in method.settings.items():
        if name in ("k", "b") and (convert(name, value, _COUNT) or 0) > max_k:
            raise InputError(f"{name} may be at most {max_k:,} on this server")
    return method


def _problem_in(request: ChatRequest, name: str) -> str:
    """A registered task writes its own prompts, and takes only the text of the last message."""
    for field in request.settings():
        raise unsupported(
            field, f"cannot be used with the task {name}, which has its own settings."
        )
    _require_question(request, name)
    return text_of(request.turns[-1])


def _pose(poser: Poser, text: str) -> Task[Any]:
    return poser.task(poser.parse(text).input) if isinstance(poser, Domain) else poser(text)


def _require_question(request: ChatRequest, name: str) -> None:
    last = request.turns[-1]
    if last["role"] != "user" or not text_of(last).strip() or request.has_pictures:
        raise unsupported(
            "messages", f"must be text that ends with the user's question for {name}."
        )


def _tree(chat: Chat, name: str) -> Task[Any]:
    for field in chat.request.settings():
        if field in _NOT_FOR_TREES:
            raise unsupported(field, f"cannot be used with {name}, which writes a step at a time.")
    _require_question(chat.request, name)
    sampling = chat.sampling.copy()
    if limit := chat.request.token_limit:  # the reply is all the steps
        sampling["max_tokens"] = max(1, limit // TREE_DEPTH)
    return tree_of_steps(chat, sampling)


def _one_call(chat: Chat) -> Task[str]:
    async def ask(_: str, ctx: Context) -> list[Thought[str]]:
        sampling: Sampling = {"max_tokens": REPLY_TOKENS, **chat.sampling}
        replies = await ctx.complete(chat.turns, n=chat.request.n or 1, **sampling)
        return [Thought(text, text) for reply in replies if (text := chat.show(reply))]

    return Task(root="", depth=1, generator=ask, title=chat.question)


def _overridden(request: ChatRequest, model: Model) -> list[str]:
    pairs = {
        "temperature": (model.temperature, request.temperature),
        "max_tokens": (model.max_tokens, request.token_limit),
    }
    return [
        f"This server sets {name} to {fixed:g}, in place of the request's."
        for name, (fixed, asked) in pairs.items()
        if fixed is not None and asked not in (None, fixed)
    ]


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
