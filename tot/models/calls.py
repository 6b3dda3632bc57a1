"""What is asked of a model, what it answers, and the record of the exchange."""

import base64
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Literal, TypeAlias, TypedDict

from tot.usage import Usage

Purpose: TypeAlias = Literal["generate", "evaluate"]

NOT_SENT = "The request had not been sent."
"""A model adds this note to a cancellation that came while a request still waited its turn."""


@dataclass(frozen=True, slots=True)
class Image:
    """A picture file's bytes, for a vision model."""

    data: bytes = field(repr=False)
    media_type: str = "image/png"


class Sampling(TypedDict, total=False):
    """Optional settings for a call; see `Request` for each."""

    system: str | None
    images: Sequence[Image]
    temperature: float | None
    max_tokens: int
    stop: Sequence[str]
    json_schema: Mapping[str, Any] | None
    grammar: str | None


@dataclass(frozen=True, slots=True)
class Request:
    """One call to a model.

    Attributes:
        prompt: The user message.
        system: The system message.
        images: Pictures to send with the prompt.
        n: How many independent completions are wanted.
        index: The number of the first of them among all draws of this prompt.
        seed: The search's seed. With `index`, it names a draw.
        temperature: None leaves it to the server.
        max_tokens: The longest completion.
        stop: A completion ends before the first of these.
        json_schema: A JSON schema for the reply, used where the server supports one.
        grammar: A GBNF grammar for the reply, used by the embedded model.
    """

    prompt: str
    _: KW_ONLY
    system: str | None = None
    images: Sequence[Image] = ()
    n: int = 1
    index: int = 0
    seed: int = 0
    temperature: float | None = None
    max_tokens: int = 1024
    stop: Sequence[str] = ()
    json_schema: Mapping[str, Any] | None = None
    grammar: str | None = None

    @property
    def messages(self) -> list[dict[str, Any]]:
        """The request as chat messages in OpenAI's form."""
        content: str | list[dict[str, Any]] = self.prompt
        if self.images:
            content = [*map(_image_part, self.images), {"type": "text", "text": self.prompt}]
        system = [{"role": "system", "content": self.system}] if self.system else []
        return [*system, {"role": "user", "content": content}]


def _image_part(image: Image) -> dict[str, Any]:
    url = f"data:{image.media_type};base64,{base64.b64encode(image.data).decode()}"
    return {"type": "image_url", "image_url": {"url": url}}


@dataclass(frozen=True, slots=True)
class Completion:
    """One sample from a model.

    Attributes:
        text: The reply, without its reasoning.
        reasoning: What the model thought first, if it said.
        truncated: The token limit cut it off.
    """

    text: str
    _: KW_ONLY
    reasoning: str = ""
    truncated: bool = False

    @property
    def finished_text(self) -> str:
        """The text without a last line that the token limit cut short."""
        return self.text.rpartition("\n")[0] if self.truncated else self.text


@dataclass(frozen=True, slots=True)
class Reply:
    """A model's answer to a Request.

    Attributes:
        completions: Between 1 and `n` samples. The search asks again for any that are missing.
        usage: The server's token counts; None to have them estimated.
        cost: Dollars, if the server said.
        notes: What the user should know, such as a setting that the server refused.
    """

    completions: Sequence[Completion]
    _: KW_ONLY
    usage: Usage | None = None
    cost: float | None = None
    notes: Sequence[str] = ()


@dataclass(slots=True, kw_only=True, eq=False)
class Call:
    """The record of one call in a search.

    Attributes:
        purpose: Whether it was made to generate or to evaluate.
        model: The model's name.
        request: What was asked.
        nodes: The ids of the nodes that it expanded or scored; none if the search ended first.
        completions: What came back; none if the call failed or was cancelled.
        unparsed: The positions of the completions that nothing could be read from.
        usage: What it used, as if nothing had been cached.
        billed: What was really sent for it.
        error: Why it failed.
        notes: What the model or the cache had to say.
    """

    purpose: Purpose
    model: str
    request: Request
    nodes: tuple[int, ...] = ()
    completions: tuple[Completion, ...] = ()
    unparsed: tuple[int, ...] = ()
    usage: Usage = field(default_factory=Usage)
    billed: Usage = field(default_factory=Usage)
    error: str | None = None
    notes: tuple[str, ...] = ()

    @property
    def cached(self) -> bool:
        """Whether it was answered without sending anything."""
        return bool(self.completions) and not self.billed.calls
