"""What the adapters share: retries, settings that a provider refuses, and errors."""

import json
import re
from abc import abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any, Unpack

import anyio
import tenacity

from tot.base.errors import ModelError
from tot.base.pacing import pace
from tot.core.calls import NOT_SENT, Reply, Request, TokenLogprob
from tot.models.adapters.errors import explain, read_error
from tot.models.adapters.identity import Connection
from tot.models.base import Model, ModelOptions
from tot.models.openai.body import merge_extra
from tot.models.openai.choices import fit_to_request, read_choice
from tot.models.openai.failures import Failure
from tot.models.prices import Tariff, published_tariff
from tot.models.requests import ask_to_go_on
from tot.models.size import is_small

FIRST_WAIT = 0.5
_RETRIES = 2  # as in the providers' own clients
_LONGEST_WAIT = 60.0
_MOST_STOP_STRINGS = 4

# The settings that a call can do without, and how providers name them in a refusal.
_OPTIONAL = {
    "prefill": r"prefill|end with a user",
    "logprobs": r"logprob",
    "json_schema": r"response.format|json.schema|output.(config\.)?format|structured output",
    "stop": r"\bstop(\b|_?seq)",
    "top_p": r"top.?p\b",
    "temperature": r"temperature",
}
# Other refusals may be of one value only, so they are not remembered.
_NEVER_ACCEPTED = re.compile(r"support|deprecated|unknown|unrecognized|unexpected|only be set")


class Adapter(Model):
    """Another library's model. One call gives one sample, so samples are parallel calls."""

    max_samples = 1

    def __init__(self, name: str, connection: Connection, **options: Unpack[ModelOptions]) -> None:
        super().__init__(name, **options)
        self.small = is_small(name)
        self.connection = connection

    @abstractmethod
    async def send(self, request: Request) -> Reply:
        """Make one call through the library, whose exceptions may pass."""

    def tariff(self) -> Tariff | None:
        """Return the user's price, else the published one."""
        return self.price or published_tariff(self.name, self.connection.url)

    async def complete(self, request: Request) -> Reply:
        """Get one sample, leaving out any optional setting that the provider refuses."""
        try:
            await pace()  # a library takes milliseconds a call, and many get their slots at once
        except anyio.get_cancelled_exc_class() as cancellation:
            cancellation.add_note(NOT_SENT)
            raise
        used = [setting for setting in _OPTIONAL if getattr(request, setting) not in (None, "", ())]
        left_out = [setting for setting in used if setting in self.open_clients.lessons]
        lessons = {}
        while True:
            try:
                reply = await self._send_with_retries(_leave_out(request, left_out))
                break
            except Failure as failure:
                setting = _blamed(failure, [each for each in used if each not in left_out])
                if setting is None:
                    raise explain(failure, self.name, self.connection) from None
                left_out.append(setting)
                if _NEVER_ACCEPTED.search(failure.message.lower()):
                    lessons[setting] = "refused"
        if lessons:  # only now, so that an unrelated complaint teaches nothing
            self.open_clients.learn(lessons)
        completion = fit_to_request(reply.completions[0], request, may_repeat="prefill" in left_out)
        notes = [f"{self.name} refuses {setting}, so calls go without it." for setting in left_out]
        return replace(reply, completions=[completion], notes=(*notes, *reply.notes))

    async def _send_with_retries(self, request: Request) -> Reply:
        retrying = tenacity.AsyncRetrying(
            retry=tenacity.retry_if_exception(self._needs_retry),
            stop=tenacity.stop_after_attempt(1 + _RETRIES),
            wait=_delay,
            sleep=anyio.sleep,
            reraise=True,
        )
        return await retrying(self._attempt, request)

    async def _attempt(self, request: Request) -> Reply:
        try:
            return await self.send(request)
        except Exception as error:
            if isinstance(error, Failure | ModelError):
                raise
            if failure := read_error(error):
                raise failure from None
            reason = self.connection.redact(f"{type(error).__name__}: {error}")
            raise ModelError(f"{self.name} failed with {reason}") from error

    def _needs_retry(self, error: BaseException) -> bool:
        """Retry what may pass, unless the provider's client has done so."""
        if not (isinstance(error, Failure) and error.may_pass):
            return False
        status = error.status or 0
        clients_retry = error.cause == "unreachable" or status in (408, 409, 429) or status >= 500
        return (
            not (self.connection.retries and clients_retry) and (error.wait or 0) <= _LONGEST_WAIT
        )


def _delay(state: tenacity.RetryCallState) -> float:
    asked: float | None = getattr(state.outcome and state.outcome.exception(), "wait", None)
    return tenacity.wait_random_exponential(FIRST_WAIT)(state) if asked is None else asked


def _blamed(failure: Failure, settings: Sequence[str]) -> str | None:
    complaint = f"{failure.parameter} {failure.message}".lower()
    named = (setting for setting in settings if re.search(_OPTIONAL[setting], complaint))
    return next(named, None) if failure.cause == "rejected" else None


def _leave_out(request: Request, settings: Collection[str]) -> Request:
    if "prefill" in settings:
        request = ask_to_go_on(request)
    if "json_schema" in settings:
        request = ask_for_json(request)
    unset: dict[str, Any] = {setting: () if setting == "stop" else None for setting in settings}
    return replace(request, **unset)


def ask_for_json(request: Request) -> Request:
    """Move a request's JSON schema into its system message."""
    wish = f"Reply in JSON that fits this schema: {json.dumps(request.json_schema)}"
    system = "\n\n".join(filter(None, [request.system, wish]))
    return replace(request, system=system, json_schema=None)


def chat_messages(request: Request) -> list[dict[str, Any]]:
    """Return a request's turns, and its prefill. Anthropic refuses one that ends in whitespace."""
    prefill = (request.prefill or "").rstrip()
    return request.messages + [{"role": "assistant", "content": prefill}] * bool(prefill)


def continuation(request: Request, text: str) -> str:
    """Take off the whitespace that `chat_messages` held back, which the model writes again."""
    prefill = request.prefill or ""
    return text.removeprefix(prefill[len(prefill.rstrip()) :])


def stop_strings(request: Request, *, visible_only: bool) -> list[str]:
    """Return the stop strings that a provider takes. The client applies the others afterwards."""
    usable = [marker for marker in request.stop if (marker.strip() if visible_only else marker)]
    return usable[:_MOST_STOP_STRINGS]


def sample_seed(seed: int, request: Request) -> int:
    """Vary a model's fixed seed, with which all samples of a prompt would be the same."""
    return (seed + request.index + 1_000_003 * request.seed) % 2**31


def read_logprobs(tokens: object) -> tuple[TokenLogprob, ...] | None:
    """Read a list of `{token, logprob, top_logprobs}`, in which libraries keep OpenAI's form."""
    return read_choice({"message": {}, "logprobs": {"content": tokens}}, str).logprobs


def with_extra(body: object, more: Mapping[str, Any]) -> dict[str, Any]:
    """Add fields to the `extra_body` that a model was made with."""
    return merge_extra(body if isinstance(body, Mapping) else {}, more)
