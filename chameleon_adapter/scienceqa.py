"""ScienceQA (Lu et al., arXiv:2209.09513): science questions with pictures, and your own."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from chameleon_adapter.domain import ChameleonDomain, read_key, text_of
from chameleon_adapter.inventory import Module
from chameleon_adapter.modules import standard_modules
from chameleon_adapter.modules.web import SearchService, SearXNG, Tavily, Wikipedia
from chameleon_adapter.pictures import read_image
from chameleon_adapter.state import Query
from tot import Grade, InputError, Model, OpenAIModel, Problem

_EXAMPLES = (
    ("Which of these is a mammal?", ["shark", "dolphin", "trout"], "dolphin"),
    ("What does ice turn into when it melts?", ["a liquid", "a gas"], "a liquid"),
    ("Which of these conducts electricity best?", ["rubber", "glass", "copper"], "copper"),
)


class ScienceQADomain(ChameleonDomain):
    """Answer science questions, with or without a picture, by plans of modules."""

    image: Path | None = None
    """The question's picture."""

    images: Path | None = None
    """The data set's folder of pictures, if it is not beside the file of problems."""

    hint: str = ""
    """A passage that goes with the question."""

    vision_model: str | None = None
    """The model that describes pictures, if not the main one."""

    vision_url: str | None = None
    """That model's server, if not the main one; its key is TOT_VISION_API_KEY."""

    search: Literal["wikipedia", "searxng", "tavily", "off"] = "wikipedia"
    """Where a plan may search the web."""

    search_url: str | None = None
    """The address of that service."""

    def read(self, path: Path) -> Iterator[Problem | InputError]:
        """Read a file of problems, and find and check the picture of each."""
        for problem in super().read(path):
            try:
                yield problem if isinstance(problem, InputError) else self._find(problem, path)
            except InputError as error:
                yield InputError(f"{path}, problem {getattr(problem, 'id', '')}: {error}")

    def parse(self, text: str) -> Problem:
        """Understand a question, and check its picture."""
        problem = super().parse(text)
        if self.image is not None:
            read_image(self.image)
        return problem

    def parse_record(self, value: Any) -> Problem:
        """Understand a problem of the data set, or one like it."""
        if not isinstance(value, dict):
            return super().parse_record(value)
        input = {
            **self._question(value),
            "hint": text_of(value, "hint") or self.hint,
            "image": text_of(value, "image") or (self.image and str(self.image.absolute())),
        }
        key, choices = value.get("answer"), input["choices"]
        if choices and isinstance(key, int):  # the data set counts its choices from 0
            if not 0 <= key < len(choices):
                raise InputError(f"the answer must be from 0 to {len(choices) - 1}, not {key}")
            key = choices[key]
        return Problem(input, expected=None if key == "" else key)

    def query(self, input: Any) -> Query:
        """Make the query that a `Problem.input` stands for."""
        return Query(
            input["question"],
            choices=tuple(input["choices"]),
            context=input["hint"],
            image=read_image(input["image"]) if input["image"] else None,
        )

    def modules(self) -> Sequence[Module]:
        """Return the standard modules, with this search service and vision model."""
        if self.vision_url and not self.vision_model:
            raise InputError("--vision-url needs --vision-model, the name of the model there")
        return standard_modules(
            search=self._service() or False,
            vision_model=self._vision_beside if self.vision_model else None,
            sandbox=self._sandbox(),
            repairs=self.repairs,
        )

    def examples(self) -> Iterable[Problem]:
        """Give three questions that need no picture."""
        return [
            Problem(
                {"question": question, "choices": choices, "hint": "", "image": None},
                id=str(number),
                expected=key,
            )
            for number, (question, choices, key) in enumerate(_EXAMPLES, 1)
        ]

    async def grade(self, problem: Problem, answer: str, model: Model) -> Grade:
        """Compare with the choice that the key names."""
        choices = tuple(problem.input["choices"])
        if problem.expected is None or not choices:
            return await super().grade(problem, answer, model)
        query = Query(problem.input["question"], choices=choices)
        return Grade(answer == read_key(problem.expected, query))

    def _find(self, problem: Problem, source: Path) -> Problem:
        """Look where the data set keeps a picture, SPLIT/ID/, and then beside the file."""
        if not (name := problem.input["image"]):
            return problem
        folders = [self.images] if self.images else [source.parent / "images", source.parent]
        inner = [Path(split, problem.id) for split in ("test", "val", "train", "")] + [Path()]
        places = (folder / each / name for each in inner for folder in folders)
        place = next(filter(os.path.isfile, places), None)
        if place is None:
            raise InputError(f"its picture {name} is not in {folders[0]}; see --images")
        read_image(place)
        return replace(problem, input={**problem.input, "image": str(place.absolute())})

    def _service(self) -> SearchService | None:
        if self.search == "off":
            return None
        if self.search != "searxng":
            return (Tavily if self.search == "tavily" else Wikipedia)(self.search_url)
        if self.search_url is None:
            raise InputError("--search searxng needs --search-url, the address of an instance")
        return SearXNG(self.search_url)

    @cached_property
    def _vision_models(self) -> dict[Model, Model]:
        return {}

    def _vision_beside(self, main: Model) -> Model:
        """Make the vision model, on the main model's cache. The main key stays with its server."""
        if main not in self._vision_models:
            assert self.vision_model is not None
            server = getattr(main, "base_url", None)
            elsewhere = self.vision_url is not None and self.vision_url.rstrip("/") != server
            self._vision_models[main] = OpenAIModel(
                self.vision_model,
                base_url=self.vision_url or server,
                api_key=os.environ.get("TOT_VISION_API_KEY") or ("none" if elsewhere else None),
                cache=main.cache_dir is not None,
                cache_dir=main.cache_dir,
                offline=main.offline,
                concurrency=main.concurrency,
            )
        return self._vision_models[main]
