"""What stands for a node in a picture of the tree, where its thought alone would say too little."""

import re
from itertools import takewhile
from typing import Any, Literal, NamedTuple, TypeAlias

from pydantic import BaseModel, ValidationError

from tot.core.tree import Node, Thought
from tot.core.usage import plural
from tot.engine.record import SearchRecord
from tot.export.labels import CANDIDATE_KINDS, describe_effort
from tot.export.saved import draw
from tot.export.values import Metrics
from tot.export.votes import find_voters

_WORD = re.compile(r"\w+")
_FEWEST_WORDS = 4
_SHORT_LINE = 50
_NAMES = {"call": "Call", "planned action": "Planned", "action": "Ran once", "answer": "Answer"}
_FAULTS = {
    "unknown": "A call started and never returned, so it may have taken effect.",
    "failed": "A call gave an error.",
    "refused": "A call was refused before it ran.",
}

_Tone: TypeAlias = Literal["", "good", "warn", "action"]


class Card(NamedTuple):
    """A node in brief.

    Attributes:
        label: What sets it apart: a sample's answer, or what a revision changed.
        caption: What it is, or what came of it.
        tone: How the caption stands out.
    """

    label: str
    caption: str
    tone: _Tone = ""


class AgentStep(BaseModel):
    """One turn of an agent, from the `kind` and `facts` that `agent_task` gives its thoughts."""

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


def step_card(node: Node[Any]) -> Card | None:
    """Describe an agent's step. This needs no result, so it suits a search under way."""
    if (step := step_of(node.thought)) is None:
        return None
    card = Card(str(node.thought.text), f"{step.status} · {step.vote}")
    if step.failed or step.unknown:
        return card._replace(tone="warn")
    return card._replace(tone="action") if step.kind == "action" else card


def find_cards(result: SearchRecord) -> dict[Node[Any], Card]:
    """Describe the versions of a text, an agent's steps, a vote's samples and what failed."""
    cards = {node: card for node in result.nodes if (card := step_card(node))}
    metrics = Metrics(result)

    def remark(node: Node[Any], words: str, tone: _Tone | None = None) -> None:
        label, caption, old_tone = cards.get(node) or Card(str(node.thought.text), "")
        caption = f"{caption} · {words}" if caption else words[0].upper() + words[1:]
        cards[node] = Card(label, caption, tone or old_tone)

    for node, (kind, old) in find_changes(result).items():
        text = str(node.thought.text)
        cards[node] = Card(gist_of(old, text) or text, kind.capitalize())
        if node in metrics.rises:
            remark(node, "new best", "good")
    for node in result.nodes:
        if effort := describe_effort(result, node):
            remark(node, effort)
    for node in metrics.failed:
        remark(node, "failed", "warn")
    for node in result.nodes[1:]:
        if (node.verified is False or node.dropped == "rejected") and not metrics.has_failed(node):
            remark(node, "failed the check", None if node in metrics.rises else "warn")
            if why := node.why or next(iter(node.verdicts), ""):
                remark(node, str(why))
    for node, voter in find_voters(result).items():
        cards[node] = Card(
            voter.label or str(node.thought.text),
            step.caption if (step := step_card(node)) else voter.status,
            "warn" if voter.won is None else "good" if voter.won else "",
        )
    return cards


def find_changes(result: SearchRecord) -> dict[Node[Any], tuple[str, str]]:
    """Return the kind of each new version of a text, and the text that it started from.

    A thought with no `kind` is a revision if it is much like its parent.
    """
    start = draw(result, result.nodes[0].state)
    changes = {}
    for node in result.nodes:
        if (parent := node.parent) is None:
            continue
        new = str(node.thought.text)
        old = str(parent.thought.text) if parent.parent else start
        old = old if isinstance(old, str) else ""
        is_measured = result.measurement or node.metric is not None
        if node.thought.kind in CANDIDATE_KINDS or (node.thought.kind and is_measured):
            changes[node] = node.thought.kind, old
        elif parent.parent and _is_like(old, new) and _are_whole(result, parent, node):
            changes[node] = "revision", old
    return changes


def _is_like(old: str, new: str) -> bool:
    before, after = (set(_WORD.findall(text)) for text in (old, new))
    shared = len(before & after)
    return old != new and shared >= _FEWEST_WORDS and 2 * shared >= min(len(before), len(after))


def _are_whole(result: SearchRecord, *nodes: Node[Any]) -> bool:
    """Tell whether each thought is its state, or a section of it, rather than a step to it."""
    for node in nodes:
        drawing = draw(result, node.state)
        if node.thought.text not in (drawing.values() if isinstance(drawing, dict) else [drawing]):
            return False
    return True


def gist_of(old: str, new: str) -> str:
    """Return the first line that was added, else the first that was removed."""
    if not old.strip():
        return ""
    before, after = (dict.fromkeys(map(str.strip, text.splitlines())) for text in (old, new))
    added = next((line for line in after if line and line not in before), "")
    removed = next((line for line in before if line and line not in after), "")
    if not added:
        return f"− {removed}" if removed else "(lines moved, repeated or indented)"
    if len(added) <= _SHORT_LINE:
        return f"+ {added}"
    # A long line, such as a paragraph, is shown from the word where it starts to differ.
    words = added.split()
    same = len(list(takewhile(bool, map(str.__eq__, words[:-1], removed.split()))))
    return ("+ …" if same else "+ ") + " ".join(words[same:])
