"""What stands for a node in a picture of the tree, where its thought alone would say too little."""

from typing import Any, Literal, NamedTuple

from tot.core.tree import Node
from tot.engine.record import SearchRecord
from tot.export.explain.changes import find_changes
from tot.export.explain.steps import step_of
from tot.export.explain.values import Values
from tot.export.explain.votes import find_voters


class Card(NamedTuple):
    """A node in brief.

    Attributes:
        label: What sets it apart: a sample's answer, or what a revision changed.
        caption: What it is, or what came of it.
        tone: How the caption stands out.
    """

    label: str
    caption: str
    tone: Literal["", "good", "warn", "action"] = ""


def step_card(node: Node[Any]) -> Card | None:
    """Describe an agent's step. This needs no result, so it suits a search under way."""
    if (step := step_of(node.thought)) is None:
        return None
    card = Card(str(node.thought.text), f"{step.status} · {step.vote}")
    if step.failed or step.unknown:
        return card._replace(tone="warn")
    return card._replace(tone="action") if step.kind == "action" else card


def find_cards(result: SearchRecord) -> dict[Node[Any], Card]:
    """Describe the versions of a text, the steps of an agent and the samples of a vote."""
    cards = {node: card for node in result.nodes if (card := step_card(node))}
    rises = Values(result).rises
    for node, (kind, gist) in find_changes(result).items():
        card = Card(gist or str(node.thought.text), kind.capitalize())
        cards[node] = (
            Card(card.label, f"{card.caption} · new best", "good") if node in rises else card
        )
    for node, voter in find_voters(result).items():
        cards[node] = Card(
            voter.label or str(node.thought.text),
            step.caption if (step := step_card(node)) else voter.status,
            "warn" if voter.won is None else "good" if voter.won else "",
        )
    return cards
