"""What a search returns."""

from __future__ import annotations

from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Generic

from tot.base.files import write_whole
from tot.engine.record import SearchRecord
from tot.engine.record import StopReason as StopReason
from tot.engine.task import Output

if TYPE_CHECKING:
    import networkx as nx

VIEW_BY_SUFFIX = {
    ".html": "html",
    ".htm": "html",
    ".mmd": "mermaid",
    ".mermaid": "mermaid",
    ".dot": "dot",
    ".gv": "dot",
    ".graphml": "graphml",
}


class Result(SearchRecord, Generic[Output]):
    """A search's answer, and everything behind it; `SearchRecord` describes the attributes."""

    output: Output | None

    # Most runs need no export, so each is imported when used.

    def to_networkx(self) -> nx.DiGraph[int]:
        """Return the tree by node id.

        An edge that is `merged` is a later way to its node, and one that is `combined` comes from
        another source of its thought.
        """
        from tot.export.graphs import to_networkx

        return to_networkx(self)

    def to_html(self) -> str:
        """Return the viewer: one page that holds the whole run and works offline."""
        from tot.export.page import to_html

        return to_html(self)

    def to_mermaid(self, *, max_nodes: int | None = None) -> str:
        """Return the tree as a Mermaid flowchart; with `max_nodes`, the part around the answer."""
        from tot.export.graphs import to_mermaid

        return to_mermaid(self, max_nodes)

    def to_dot(self, *, max_nodes: int | None = None) -> str:
        """Return the tree in Graphviz's language; with `max_nodes`, the part around the answer."""
        from tot.export.graphs import to_dot

        return to_dot(self, max_nodes)

    def to_graphml(self) -> str:
        """Return the graph of `to_networkx` as GraphML, with states as text."""
        from tot.export.graphs import to_graphml

        return to_graphml(self)

    def to_json(self) -> str:
        """Return the whole run in the saved format. States are kept as their drawings."""
        from tot.export.saved import dump

        return dump(self)

    def _repr_html_(self) -> str:
        from tot.export.page import to_notebook_html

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
        from tot.export.saved import load

        return Result(**vars(load(Path(path))))
