"""An agent's steps, read from the `kind` and `facts` that `agent_task` gives its thoughts."""

from typing import Any

from pydantic import BaseModel, ValidationError

from tot.core.tree import Thought
from tot.core.usage import plural

_NAMES = {"call": "Call", "planned action": "Planned", "action": "Ran once", "answer": "Answer"}
_FAULTS = {
    "unknown": "A call started and never returned, so it may have taken effect.",
    "failed": "A call gave an error.",
    "refused": "A call was refused before it ran.",
}


class AgentStep(BaseModel):
    """One turn of an agent; `agent_task` describes the fields."""

    kind: str
    voters: list[int]
    samples: int
    rivals: list[str] = []
    rival_votes: list[int] = []
    calls: list[str] = []
    outcomes: list[str] = []
    replayed: list[bool] = []
    wanted: str | None = None

    @property
    def failed(self) -> int:
        """How many calls are known to have failed."""
        return self.outcomes.count("failed") + self.outcomes.count("refused")

    @property
    def unknown(self) -> int:
        """How many calls never returned."""
        return self.outcomes.count("unknown")

    @property
    def status(self) -> str:
        """What became of it, in a word or two."""
        if self.unknown:
            return "Outcome unknown"
        name = "Replayed" if any(self.replayed) else _NAMES[self.kind]
        if self.kind == "action":
            return f"{name}, failed" if self.failed else name
        if len(self.outcomes) > 1 and self.failed:
            return f"{self.failed:,} of {len(self.outcomes):,} failed"
        return "Failed" if self.failed else name

    @property
    def vote(self) -> str:
        """How many samples chose it."""
        if self.wanted:
            return "no votes"
        return f"{len(self.voters):,} of {plural(self.samples, 'vote')}"

    @property
    def story(self) -> str:
        """What the reader must know of its calls, as sentences."""
        sentences = []
        if self.kind == "action":
            chosen = f"another call, {self.wanted}" if self.wanted else "it"
            sentences += [
                f"{len(self.voters):,} of {plural(self.samples, 'sample')} chose {chosen}."
            ]
        if any(self.replayed):
            sentences += ["An earlier run had made this call, so it was not made again."]
        elif self.kind == "action":
            sentences += ["It has side effects, so it was made only once."]
        return " ".join(sentences + [_FAULTS[each] for each in _FAULTS if each in self.outcomes])


def step_of(thought: Thought[Any]) -> AgentStep | None:
    """Return None for a thought that is no agent's. Any task may use these kinds and names."""
    if thought.kind not in _NAMES or not thought.facts:
        return None
    try:
        return AgentStep.model_validate({**thought.facts, "kind": thought.kind})
    except ValidationError:
        return None
