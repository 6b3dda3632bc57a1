"""What a search returns."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from tot.budget import Budget
from tot.events import TreeEvent
from tot.files import write_whole
from tot.models.calls import Call, Purpose
from tot.task import Drawing
from tot.tree import Node, Thought
from tot.usage import Usage

if TYPE_CHECKING:
    import networkx as nx

StopReason: TypeAlias = Literal["solved", "exhausted", "budget", "interrupted"]

VIEW_BY_SUFFIX = {
    ".html": "html",
    ".htm": "html",
    ".mmd": "mermaid",
    ".mermaid": "mermaid",
    ".dot": "dot",
    ".gv": "dot",
    ".graphml": "graphml",
}


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Result:
    """A search's answer, and everything behind it.

    Attributes:
        answer: The one answer, or None.
        path: The thoughts from the root to the answer; with no answer, the most promising path.
        stop_reason: `"solved"`, `"exhausted"` or `"budget"`. The partial result of a search that
            was stopped or failed says `"interrupted"`.
        verified: Whether code checked the answer.
        candidates: The answers of all final states, for "any candidate right" figures.
        best: The node where `path` ends, or the most promising one if the task made the path.
        nodes: The whole tree, by id.
        calls: Every call, in the search's order.
        events: What happened to the tree, in order.
        notes: What the task, the model or the search wants the user to know.
        title: The task's title.
        strategy: The strategy and its settings, as text.
        model: The model's name.
        seed: The seed.
        budget: The limits that applied.
        seconds: How long the search took.
        draw: Shows one of its states.
    """

    answer: str | None
    path: Sequence[Thought[Any]]
    stop_reason: StopReason
    verified: bool
    candidates: Sequence[str]
    best: Node[Any]
    nodes: Sequence[Node[Any]]
    calls: Sequence[Call]
    events: Sequence[TreeEvent]
    notes: Sequence[str]
    title: str
    strategy: str
    model: str
    seed: int
    budget: Budget
    seconds: float
    draw: Callable[[Any], Drawing]

    def __repr__(self) -> str:
        answer = self.answer
        if isinstance(answer, str) and len(answer) > 60:
            answer = answer[:59] + "…"
        return f"<Result {self.stop_reason}: {answer!r}; {len(self.nodes):,} nodes, {self.usage}>"

    @property
    def state(self) -> Any:
        """The state at the end of `path`."""
        return self.path[-1].state if self.path else self.nodes[0].state

    @cached_property
    def usage(self) -> Usage:
        """What the search used, as if nothing had been cached."""
        return sum((call.usage for call in self.calls), Usage())

    @cached_property
    def billed(self) -> Usage:
        """What this run really sent."""
        return sum((call.billed for call in self.calls), Usage())

    @cached_property
    def usage_by_purpose(self) -> dict[Purpose, Usage]:
        """`usage`, split into `"generate"` and `"evaluate"`."""
        totals: dict[Purpose, Usage] = {"generate": Usage(), "evaluate": Usage()}
        for call in self.calls:
            totals[call.purpose] += call.usage
        return totals

    @property
    def unparsed(self) -> int:
        """How many replies had text that nothing could be read from."""
        return sum(len(call.unparsed) for call in self.calls)

    @property
    def empty(self) -> int:
        """How many replies had no text."""
        return sum(not each.text.strip() for call in self.calls for each in call.completions)

    @property
    def truncated(self) -> int:
        """How many replies the token limit cut off."""
        return sum(each.truncated for call in self.calls for each in call.completions)

    @property
    def failed(self) -> int:
        """How many calls failed for good."""
        return sum(call.error is not None for call in self.calls)

    def to_networkx(self) -> nx.DiGraph[int]:
        """Return the tree by node id. An edge with `merged=True` is a later way to its node."""
        import networkx as nx  # a third of a second that most runs need not pay

        graph: nx.DiGraph[int] = nx.DiGraph()
        for node in self.nodes:
            graph.add_node(
                node.id,
                text=node.thought.text,
                state=node.state,
                depth=node.depth,
                score=node.score,
                verdicts=node.verdicts,
                final=node.final,
                verified=node.verified,
                dropped=node.dropped,
                tokens=node.tokens,
                cost=node.cost,
            )
        for node in self.nodes:
            if node.parent is not None:
                graph.add_edge(node.parent.id, node.id, text=node.thought.text, merged=False)
            for source, thought in node.merged:
                if not graph.has_edge(source.id, node.id):
                    graph.add_edge(source.id, node.id, text=thought.text, merged=True)
        return graph

    # The views build on Result, and most runs need none of them: each is imported when used.

    def to_html(self) -> str:
        """Return the viewer: one page that holds the whole run and works offline."""
        from tot.view.page import to_html

        return to_html(self)

    def to_mermaid(self, *, max_nodes: int | None = None) -> str:
        """Return the tree as a Mermaid flowchart; with `max_nodes`, the part around the answer."""
        from tot.view.graphs import to_mermaid

        return to_mermaid(self, max_nodes)

    def to_dot(self, *, max_nodes: int | None = None) -> str:
        """Return the tree in Graphviz's language; with `max_nodes`, the part around the answer."""
        from tot.view.graphs import to_dot

        return to_dot(self, max_nodes)

    def to_graphml(self) -> str:
        """Return the graph of `to_networkx` as GraphML, with states as text."""
        from tot.view.graphs import to_graphml

        return to_graphml(self)

    def to_json(self) -> str:
        """Return the whole run in the saved format. States are kept as their drawings."""
        from tot.saved import dump

        return dump(self)

    def _repr_html_(self) -> str:
        from tot.view.page import to_notebook_html

        return to_notebook_html(self)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the run to a file, whole or not at all.

        A name that ends in `.html`, `.mmd`, `.dot` or `.graphml` gets that view. Any other gets
        the saved format, which `load` reads.

        Raises:
            InputError: The file cannot be written.
        """
        view = VIEW_BY_SUFFIX.get(Path(path).suffix.lower(), "json")
        write_whole(Path(path), getattr(self, f"to_{view}")())

    @staticmethod
    def load(path: str | PathLike[str]) -> Result:
        """Read a saved run. It needs none of the task's code, and its states are their drawings.

        Raises:
            InputError: The file is unreadable, damaged, too large or of a newer format.
        """
        from tot.saved import load

        return load(Path(path))
