"""What TabMWP and ScienceQA have in common as tasks of the command line."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from string import ascii_uppercase
from typing import Any, Literal

from pydantic import Field

from chameleon_adapter.answers import read_answer
from chameleon_adapter.inventory import Module
from chameleon_adapter.state import Query
from chameleon_adapter.task import Chameleon
from tot import Domain, InputError, Problem
from tot.sandbox import BubblewrapSandbox, DefaultSandbox, MontySandbox, Sandbox

_LETTERED = re.compile(r"(?<!\S)\(?([A-Za-z])[.)] +")
_SANDBOXES: dict[str, type[Sandbox]] = {
    "default": DefaultSandbox,
    "monty": MontySandbox,
    "bubblewrap": BubblewrapSandbox,
}


class ChameleonDomain(Domain):
    """The settings of a Chameleon search. A subclass reads the queries and names the modules."""

    choices: tuple[str, ...] = ()
    """The answers to choose among."""

    plan: str | None = None
    """Module names with commas, in place of the planner; ';' separates several plans."""

    samples: int = Field(default=3, ge=1, le=64)
    """How many plans to ask the planner for."""

    repairs: int = Field(default=1, ge=0)
    """How often a failed program goes back to the model."""

    sandbox: Literal["default", "monty", "bubblewrap"] = "default"
    """Where programs run."""

    def query(self, input: Any) -> Query:
        """Make the query that a `Problem.input` stands for."""
        raise NotImplementedError

    def modules(self) -> Sequence[Module]:
        """Return the inventory. Override this to add a module."""
        raise NotImplementedError

    def task(self, input: Any) -> Chameleon:
        """Pose one problem."""
        return Chameleon(
            self.query(input),
            modules=self.modules(),
            plans=[plan for plan in (self.plan or "").split(";") if plan.strip()],
            samples=self.samples,
            notes=input.get("notes", ()),
        )

    def parse(self, text: str) -> Problem:
        """Understand a question that goes with this domain's settings."""
        return self.parse_record({"question": text})

    def _sandbox(self) -> Sandbox:
        return _SANDBOXES[self.sandbox]()

    def _question(self, record: dict[str, Any]) -> dict[str, Any]:
        """Read the question and the choices of a record; a setting fills in for the choices."""
        named = [name for name in self.problem_columns if name in record]
        if not named:
            raise InputError(f"no field is called 'question'; there are {', '.join(record):.200}")
        question = text_of(record, named[0])
        choices = read_choices(record.get("choices") or list(self.choices))
        if not choices and (inline := _split_lettered(question)):
            question, *choices = inline
        Query(question, choices=tuple(choices))
        return {"question": question, "choices": choices}


def text_of(record: dict[str, Any], name: str) -> str:
    """Return a field that must be text, if it is there at all."""
    value = record.get(name)
    if isinstance(value, list | dict):
        raise InputError(f"{name!r} must be text, not {value!r:.60}")
    return "" if value is None else str(value).strip()


def read_choices(value: object) -> list[str]:
    """Read choices from a list, or from a text: JSON, `a | b`, `a; b`, `a, b` or `(A) a (B) b`."""
    if isinstance(value, list) and len(value) == 1:
        value = value[0]
    if isinstance(value, str):
        with suppress(ValueError, RecursionError):
            value = json.loads(value) if value.lstrip().startswith("[") else value
    if isinstance(value, str):
        mark = next((mark for mark in "|\n;" if mark in value), ",")
        parts = _split_lettered(value)
        value = parts[1:] if parts and not parts[0] else value.split(mark)
    if not isinstance(value, list) or any(isinstance(each, list | dict | None) for each in value):
        raise InputError(f"choices must be a list of texts, not {value!r:.60}")
    choices = [str(each).strip() for each in value]
    labels = [_LETTERED.match(choice) for choice in choices]
    if "".join(label[1].upper() if label else "?" for label in labels) == _letters(len(labels)):
        return [label.string[label.end() :] for label in labels if label]
    return choices


def read_key(key: object, query: Query) -> str:
    """Return the choice that an answer key names by its text or its letter."""
    choice = key if key in query.choices else read_answer(f"Answer: {key}", query)
    if choice is None:
        raise InputError(f"the answer {key!r:.60} is not one of the choices")
    return str(choice)


def _split_lettered(text: str) -> list[str] | None:
    """Split `Which? (A) x (B) y` into what comes first and the choices."""
    first, *rest = _LETTERED.split(text)
    letters = "".join(rest[::2]).upper()
    # "Pick A. Then B. Why?" is no list: a bare letter and a stop must begin a line.
    is_list = len(re.findall(r"(?m)(?<!\S)\(?[A-Za-z]\) |^\s?[A-Za-z]\. ", text)) == len(letters)
    if len(letters) < 2 or letters != _letters(len(letters)) or (first and not is_list):
        return None
    return [first.strip(), *(part.strip().rstrip(",;|").strip() for part in rest[1::2])]


def _letters(count: int) -> str:
    return ascii_uppercase[:count]
