"""Which nodes are new versions of their parent's text, and where each first differs."""

import re
from itertools import takewhile
from typing import Any, NamedTuple

from tot.core.tree import Node
from tot.engine.record import SearchRecord
from tot.export.saved import draw

CANDIDATE_KINDS = ("draft", "revision", "merge", "step", "repair")

_WORD = re.compile(r"\w+")
_FEWEST_WORDS = 4
_SHORT_LINE = 50


class Change(NamedTuple):
    """A new version of a text.

    Attributes:
        kind: One of `CANDIDATE_KINDS`.
        gist: The first thing that is new in it; empty if it had no text to start from.
    """

    kind: str
    gist: str


def find_changes(result: SearchRecord) -> dict[Node[Any], Change]:
    """Take a thought's own `kind`. One with none is a revision if it is much like its parent."""
    start = draw(result, result.nodes[0].state)
    changes = {}
    for node in result.nodes:
        if (parent := node.parent) is None:
            continue
        new = str(node.thought.text)
        old = str(parent.thought.text) if parent.parent else start
        old = old if isinstance(old, str) else ""
        if node.thought.kind in CANDIDATE_KINDS:
            changes[node] = Change(node.thought.kind, gist_of(old, new))
        elif parent.parent and _is_like(old, new) and _are_whole(result, parent, node):
            changes[node] = Change("revision", gist_of(old, new))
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
    return f"+ {'…' * bool(same)}{' '.join(words[same:])}"
