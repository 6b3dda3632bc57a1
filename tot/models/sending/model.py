"""A model that learns what its provider accepts."""

import re
from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any, Generic, TypeVar, Unpack

from tot.base.errors import ModelError
from tot.core.calls import Completion, Reply, Request, is_empty
from tot.models.base import Model, ModelOptions
from tot.models.reasoning import set_reasoning_apart
from tot.models.samples import estimate_prompt
from tot.models.sending.failures import Failure
from tot.models.sending.fitting import fit_reply, fit_request, merge_extra
from tot.models.sending.quirks import Quirks, adapt, describe
from tot.models.sending.retries import Sender

Payload = TypeVar("Payload")

# OpenAI takes or rejects these according to the reasoning effort.
_DEPEND_ON_EFFORT = ("logprobs", "top_p", "temperature", "tools")


class AdaptiveModel(Model, Generic[Payload]):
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
        self._chosen = chosen or {}
        self._extra = extra or {}
        self._most_served = 1  # samples in one reply
        self.open_clients.on_learn = self._update_quirks
        self._update_quirks()

    @abstractmethod
    def _encode(self, request: Request, quirks: Quirks) -> tuple[Payload, list[str]]:
        """Return what is sent for a request that fits the quirks, and words for what it lacks."""

    @abstractmethod
    async def _attempt(self, payload: Payload) -> Reply:
        """Send it once, or raise `Failure`."""

    @abstractmethod
    def _explain(self, failure: Failure) -> ModelError:
        """Word a failure for the user, with its remedy and without any key."""

    async def complete(self, request: Request) -> Reply:
        """Send one request, in another form if the provider rejects the first."""
        has_own_effort = "reasoning_effort" in (request.extra or ())
        if self._extra:
            request = replace(request, extra=merge_extra(self._extra, request.extra or {}))
        # A guess is kept only once it has worked, so that an unrelated complaint teaches nothing.
        guesses: dict[str, Any] = {}
        tried: list[Payload] = []
        while True:
            quirks = (
                replace(self._quirks, **{**guesses, **self._chosen}) if guesses else self._quirks
            )
            sent, changes = fit_request(request, quirks)
            payload, more_changes = self._encode(sent, quirks)
            if payload in tried:
                break
            tried.append(payload)
            try:
                reply = await self._sender.send(
                    partial(self._attempt, payload),
                    tokens=estimate_prompt(sent) + sent.n * sent.max_tokens,
                    n=sent.n,
                )
            except Failure as caught:
                failure = caught
                if failure.cause == "rejected":
                    guesses |= adapt(sent, quirks, failure.complaint, self._most_served)
                elif failure.was_alone and sent.n > 1:  # its own samples fill the server's memory
                    request = replace(request, n=sent.n // 2)
                else:
                    break
                continue
            may_drop_stop = sent.stop and "stop" not in self._chosen
            if may_drop_stop and any(map(_stopped_while_reasoning, reply.completions)):
                guesses["stop"] = "none"
                continue
            if lasting := guesses.keys() - (_DEPEND_ON_EFFORT if has_own_effort else ()):
                self.open_clients.learn({name: guesses[name] for name in lasting})
            changes = [*self._learned_changes, *self._describe(guesses), *changes, *more_changes]
            notes = dict.fromkeys([*(f"{self.name} {each}." for each in changes), *reply.notes])
            completions = fit_reply(reply.completions, request, sent, quirks)
            return Reply(completions, usage=reply.usage, cost=reply.cost, notes=tuple(notes))
        # Raised outside the handler, so that it does not carry the failure, which may hold a key.
        raise self._give_up(failure, guesses, request.extra or {})

    def _update_quirks(self) -> None:
        # Earlier releases' adapters stored the word "refused". Such a quirk is learned again.
        stored = self.open_clients.learned.items()
        learned = {k: v for k, v in stored if k in Quirks.__slots__ and v != "refused"}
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
        if failure.cause == "rejected":
            for field in extra:
                if re.search(rf"\b{re.escape(field)}\b", failure.complaint):
                    remedy = f"Change or remove {field!r} in extra."
                    return ModelError(f"{error} {remedy}", summary=f"rejected the field {field!r}")
            for quirk in guesses.keys() & self._chosen.keys():
                remedy = f"Change or remove {quirk!r} in quirks."
                return ModelError(f"{error} {remedy}", summary=error.summary)
        return error


def _stopped_while_reasoning(completion: Completion) -> bool:
    """Some servers match stop strings in the reasoning too, and then no answer ever comes."""
    answer = set_reasoning_apart(completion)
    was_reasoning = bool(answer.reasoning) or answer is not completion
    return was_reasoning and is_empty(answer) and not answer.truncated
