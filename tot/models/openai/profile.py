"""What is known of one server, and finding out more."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any
from urllib.parse import quote

import anyio

from tot.base.threads import Slots
from tot.core.calls import NOT_SENT, Request
from tot.models.client import Clients
from tot.models.openai import dialects
from tot.models.openai.endpoint import Endpoint
from tot.models.openai.quirks import Quirks, check_quirks, describe
from tot.models.openai.sending import Sender

# OpenAI takes or rejects these according to the reasoning effort.
_DEPEND_ON_EFFORT = ("logprobs", "top_p", "temperature")


class Profile:
    """A server's quirks. The user's choices come first, then lessons, then its dialect's usual.

    Lessons come from rejections, and the cache keeps them. What the server says of itself is not
    kept: asking is free, and another server may be at that port tomorrow.

    Attributes:
        chosen: The quirks that the user set.
        quirks: Those in force.
        notes: A sentence for each lesson that bears on every request.
        most_served: The most samples that one call has given.
    """

    def __init__(
        self, name: str, endpoint: Endpoint, chosen: Mapping[str, Any], clients: Clients
    ) -> None:
        self.chosen = check_quirks(chosen)
        self.most_served = 1
        self._name = name
        self._url = endpoint.url
        self._clients = clients
        self._dialect = self.chosen.get("dialect") or dialects.dialect_of_address(endpoint)
        self._has_listed = False
        self._of_template: dict[str, Any] | None = None
        self._asking = Slots(1)
        self.update()

    def update(self) -> None:
        """Work out `quirks` and `notes` again."""
        learned = {k: v for k, v in self._clients.lessons.items() if k in Quirks.__slots__}
        usual = {**dialects.USUAL_QUIRKS.get(self._dialect, {}), **(self._of_template or {})}
        self.quirks = Quirks(**{**usual, **learned, **self.chosen, "dialect": self._dialect})
        self.notes = self.describe(learned)

    def describe(self, learned: Mapping[str, Any]) -> list[str]:
        """Word the adaptations that the user did not choose."""
        quirks = sorted(learned.keys() - self.chosen.keys())
        changes = (describe(quirk, learned[quirk]) for quirk in quirks)
        return [f"{self._name} {change}." for change in changes if change]

    def with_guesses(self, guesses: Mapping[str, Any]) -> Quirks:
        """Return the quirks to try next."""
        return replace(self.quirks, **{**guesses, **self.chosen}) if guesses else self.quirks

    async def ask_server(self, sender: Sender, *, about_tools: bool) -> None:
        """Ask the server what it is, once. Other callers wait for the answer."""
        try:
            async with self._asking:
                if self._dialect is None and not self._has_listed:
                    listing = await sender.get(f"{self._url}/models")
                    self._has_listed = True
                    self._recognise(dialects.dialect_of_listing(listing))
                if about_tools and self._dialect == "llama.cpp" and self._of_template is None:
                    url = f"{self._url.removesuffix('/v1')}/props?model={quote(self._name)}"
                    has_tools = dialects.template_has_tools(await sender.get(url))
                    self._of_template = {} if has_tools else {"tools": "text"}
                    self.update()
        except anyio.get_cancelled_exc_class() as cancellation:
            cancellation.add_note(NOT_SENT)
            raise

    def learn(
        self, request: Request, guesses: Mapping[str, Any], asked: int, data: Mapping[str, Any]
    ) -> None:
        """Keep what a request for `asked` samples, and its reply `data`, have shown."""
        lessons, choices = dict(guesses), len(data["choices"])
        if self.most_served <= choices < asked:
            lessons["max_samples"] = choices
        self.most_served = max(self.most_served, choices)
        if request.extra and "reasoning_effort" in request.extra:
            lessons = {name: lessons[name] for name in lessons.keys() - _DEPEND_ON_EFFORT}
        if lessons:
            self._clients.learn(lessons)
        if self._dialect is None:
            self._recognise(dialects.dialect_of_reply(data))

    def _recognise(self, dialect: dialects.Dialect | None) -> None:
        if dialect and not self._dialect:
            self._dialect = dialect
            self.update()
