"""A model that learns what its provider accepts."""

import re
from abc import abstractmethod
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, Unpack

from tot.base.errors import ModelError
from tot.core.calls import Completion, Reply, Request, is_empty
from tot.models.base import Model, ModelOptions
from tot.models.cache import cache_key
from tot.models.samples import estimate_prompt, set_reasoning_apart
from tot.models.sending.failures import Cause, Failure, LostReply
from tot.models.sending.fitting import fit_reply, fit_request, merge_extra
from tot.models.sending.quirks import Quirks, adapt, describe, holds_for_all
from tot.models.sending.retries import CallerRetries, Sender, caller_retries

# OpenAI takes or rejects these according to the reasoning effort.
_DEPEND_ON_EFFORT = ("logprobs", "top_p", "temperature", "tools")
_LEARNABLE = set(Quirks.__slots__) - {"json"}
_MOST_SHAPES = 1_000


class AdaptiveModel(Model):
    """Sends a request with retries, and again in another form if the provider rejects it.

    Of its quirks, those that the user chose come first. Next come those learned from rejections,
    which the cache keeps, and last the usual ones for its kind of server.
    """

    def __init__(
        self,
        name: str,
        sender: Sender,
        *,
        usual: Mapping[str, Any],
        chosen: Mapping[str, Any] | None = None,
        extra: Mapping[str, Any] | None = None,
        **options: Unpack[ModelOptions],
    ) -> None:
        super().__init__(name, **options)
        self._sender = sender
        self._usual = dict(usual)
        self._chosen = dict(chosen or {})
        self._extra = extra or {}
        self._most_served = 1  # samples in one reply
        self._for_shape: dict[str, dict[str, Any]] = {}
        self.open_clients.on_learn = self._update_quirks
        self._update_quirks()

    @abstractmethod
    async def _attempt(self, request: Request, quirks: Quirks) -> Reply:
        """Send a request that fits the quirks, once, or raise `Failure`."""

    @abstractmethod
    def _explain(self, failure: Failure) -> ModelError:
        """Word a failure for the user, with its remedy and without any key."""

    async def complete(self, request: Request) -> Reply:
        """Send one request, in another form if the provider rejects the first."""
        has_own_effort = "reasoning_effort" in (request.extra or ())
        if self._extra:
            request = replace(request, extra=merge_extra(self._extra, request.extra or {}))
        # A guess is kept only once it has worked, so that an unrelated complaint teaches nothing.
        guesses = dict(self._for_shape.get(_shape(request), {})) if self._for_shape else {}
        general: set[str] = set()
        tried: list[tuple[Quirks, int]] = []
        while True:
            quirks = replace(self._quirks, **guesses | self._chosen) if guesses else self._quirks
            if (quirks, request.n) in tried:
                break
            tried.append((quirks, request.n))
            sent, changes = fit_request(request, quirks)
            try:
                reply = await self._send(partial(self._attempt, sent, quirks), sent)
            except Failure as caught:
                failure = caught
                if failure.cause is Cause.REJECTED:
                    new = adapt(sent, quirks, failure.complaint, self._most_served)
                    general |= {k for k, v in new.items() if holds_for_all(k, v, failure.complaint)}
                    guesses |= new
                elif failure.was_alone and sent.n > 1:  # its own samples fill the server's memory
                    request = replace(request, n=sent.n // 2)
                else:
                    break
                continue
            if guesses:
                self._keep(guesses, general, request, has_own_effort)
            may_drop_stop = sent.stop and "stop" not in self._chosen
            if may_drop_stop and any(map(_stopped_while_reasoning, reply.completions)):
                self.open_clients.learn({"stop": "none"})
                self._for_shape.clear()
                guesses["stop"] = "none"
                if self._caller_retries is None:
                    continue
                lost = LostReply(f"{self.name} met a stop string while reasoning", kind="request")
                lost.usage, lost.retry_in = reply.usage and replace(reply.usage, cost=reply.cost), 0
                raise lost
            changes = [*self._learned_changes, *self._describe(guesses), *changes]
            notes = dict.fromkeys([*(f"{self.name} {each}." for each in changes), *reply.notes])
            completions = fit_reply(reply.completions, request, sent, quirks)
            return Reply(completions, usage=reply.usage, cost=reply.cost, notes=tuple(notes))
        # Raised outside the handler, so that it does not carry the failure, which may hold a key.
        raise self._give_up(failure, guesses, request.extra or {})

    @property
    def _caller_retries(self) -> CallerRetries | None:
        earlier = caller_retries.get()
        return earlier if earlier and earlier.model is self else None

    async def _send(self, attempt: Callable[[], Awaitable[Reply]], sent: Request) -> Reply:
        tokens = estimate_prompt(sent) + sent.n * sent.max_tokens
        return await self._sender.send(attempt, tokens, sent.n, self._caller_retries)

    def _keep(
        self, guesses: Mapping[str, Any], general: set[str], request: Request, has_own_effort: bool
    ) -> None:
        """Keep the guesses that worked: the `general` ones for good, the rest for like requests."""
        if lasting := general.difference(_DEPEND_ON_EFFORT if has_own_effort else ()):
            self.open_clients.learn({name: guesses[name] for name in lasting})
        if particular := {k: v for k, v in guesses.items() if k not in general}:
            if len(self._for_shape) >= _MOST_SHAPES:
                self._for_shape.clear()
            self._for_shape[_shape(request)] = particular

    def _update_quirks(self) -> None:
        # A cache may hold a lesson from one schema, or the word "refused"; neither is a quirk.
        stored = self.open_clients.learned.items()
        learned = {k: v for k, v in stored if k in _LEARNABLE and v != "refused"}
        self._quirks = Quirks(**{**self._usual, **learned, **self._chosen})
        self._learned_changes = self._describe(learned)
        self.max_samples = self._quirks.max_samples

    def _describe(self, quirks: Mapping[str, Any]) -> list[str]:
        """Word the adaptations that the user did not choose."""
        names = sorted(quirks.keys() - self._chosen.keys())
        return [change for name in names if (change := describe(name, quirks[name]))]

    def _give_up(
        self, failure: Failure, guesses: Mapping[str, Any], extra: Mapping[str, Any]
    ) -> ModelError:
        """A rejected choice of the user's would fail every call, so it ends the search."""
        error = self._explain(failure)
        if failure.cause is Cause.REJECTED:
            for field in extra:
                if re.search(rf"\b{re.escape(field)}\b", failure.complaint):
                    remedy = f"Change or remove {field!r} in extra."
                    return ModelError(f"{error} {remedy}", summary=f"rejected the field {field!r}")
            for quirk in guesses.keys() & self._chosen.keys():
                remedy = f"Change or remove {quirk!r} in quirks."
                return ModelError(f"{error} {remedy}", summary=error.summary)
        return error


def _shape(request: Request) -> str:
    """Hash the parts of a request that a server may refuse in one form and take in another."""
    roles = [turn["role"] for turn in request.messages]
    return cache_key(request.json_schema, request.stop, request.temperature, request.prefill, roles)


def _stopped_while_reasoning(completion: Completion) -> bool:
    """Some servers match stop strings in the reasoning too, and then no answer ever comes."""
    answer = set_reasoning_apart(completion)
    was_reasoning = bool(answer.reasoning) or answer is not completion
    return was_reasoning and is_empty(answer) and not answer.truncated
