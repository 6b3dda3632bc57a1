"""A tree in the languages of other tools: Mermaid, DOT and GraphML."""

import heapq
import json
import re
import textwrap
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeAlias

from tot.base.errors import InputError
from tot.base.text import printable
from tot.core.tree import Node, rank
from tot.core.usage import plural
from tot.engine.record import SearchRecord
from tot.engine.task import Drawing
from tot.export.labels import DROPPED, describe_vote, one_line, tally_lines
from tot.export.saved import draw, sources_of

if TYPE_CHECKING:
    import networkx as nx

_Look: TypeAlias = Literal["path", "expanded", "unexpanded", "dropped", "note"]
_Link: TypeAlias = Literal["path", "plain", "merged", "combined"]

_MERMAID_LOOKS: dict[_Look, tuple[str, str, str]] = {
    "path": ("[", "]", "fill:#e3f4ec,stroke:#0b7a55,stroke-width:3px,color:#111"),
    "expanded": ("[", "]", "fill:#fff,stroke:#555,color:#111"),
    "unexpanded": ("([", "])", "fill:#fff,stroke:#555,color:#111"),
    "dropped": ("[", "]", "fill:#f3f3f3,stroke:#999,stroke-dasharray:4 3,color:#666"),
    "note": ("[", "]", "fill:none,stroke:none"),
}
_MERMAID_LINKS: dict[_Link, str] = {
    "path": "==>",
    "plain": "-->",
    "merged": "-.->",
    "combined": "-->|combined|",
}
_DOT_LOOKS: dict[_Look, str] = {
    "path": 'style=filled, fillcolor="#e3f4ec", color="#0b7a55", penwidth=2.5',
    "expanded": "style=solid",
    "unexpanded": "style=rounded",
    "dropped": 'style=dashed, color="#999999", fontcolor="#666666"',
    "note": "shape=plaintext",
}
_DOT_LINKS: dict[_Link, str] = {
    "path": ' [color="#0b7a55", penwidth=2.5, weight=10]',
    "plain": "",
    "merged": " [style=dotted, weight=0]",
    "combined": ' [style=dashed, weight=0, label="combined", fontname="Helvetica", fontsize=9]',
}

# Mermaid reads labels as HTML and as Markdown, so all but the plainest characters become entities;
# so do the marks that would start a list or a link.
_MERMAID_UNSAFE = re.compile(r"[^\w ,.=()/?!+\-·×✓…]|_|^[-+=]|(?<=\d)[.)](?= |$)|\.(?=[^\W\d])")


class _Box(NamedTuple):
    name: str
    lines: list[str]
    look: _Look


def to_mermaid(result: SearchRecord, max_nodes: int | None) -> str:
    """Write the tree as a Mermaid flowchart."""
    boxes, links = _diagram(result, max_nodes)
    lines = []
    for name, label, look in boxes:
        opening, closing, _ = _MERMAID_LOOKS[look]
        words = "<br>".join(_MERMAID_UNSAFE.sub(lambda m: f"#{ord(m[0])};", part) for part in label)
        lines.append(f'{name}{opening}"{words}"{closing}:::{look}')
    lines += [f"{source} {_MERMAID_LINKS[kind]} {target}" for source, target, kind in links]
    lines += [f"classDef {look} {style}" for look, (*_, style) in _MERMAID_LOOKS.items()]
    return "flowchart LR\n" + "".join(f"  {line}\n" for line in lines)


def to_dot(result: SearchRecord, max_nodes: int | None) -> str:
    """Write the tree in Graphviz's language."""
    boxes, links = _diagram(result, max_nodes)
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;", "<": "&lt;", ">": "&gt;"})
    lines = [
        "rankdir=LR; nodesep=0.12;",
        'node [shape=box, fontname="Helvetica", fontsize=11, color="#555555"];',
        'edge [color="#999999", arrowsize=0.6];',
    ]
    for name, label, look in boxes:
        words = "\\n".join(part.translate(escapes) for part in label)
        lines.append(f'{name} [label="{words}", {_DOT_LOOKS[look]}];')
    lines += [f"{source} -> {target}{_DOT_LINKS[kind]};" for source, target, kind in links]
    return "digraph search {\n" + "".join(f"  {line}\n" for line in lines) + "}\n"


def to_networkx(result: SearchRecord) -> "nx.DiGraph[int]":
    """Return the tree by node id."""
    import networkx as nx  # a third of a second that most runs need not pay

    graph: nx.DiGraph[int] = nx.DiGraph()
    if result.tally:
        graph.graph.update(tally=dict(result.tally), share=result.share)
    names = "state", "depth", "score", "verdicts", "final", "verified", "dropped", "tokens", "cost"
    for node in result.nodes:
        graph.add_node(node.id, text=node.thought.text, **{n: getattr(node, n) for n in names})
    for source, node, text, kind in _edges(result):
        if not graph.has_edge(source.id, node.id):
            graph.add_edge(source.id, node.id, text=text, merged=kind == "merged", combined=False)
        if kind == "combined":
            graph.edges[source.id, node.id]["combined"] = True
    return graph


def to_graphml(result: SearchRecord) -> str:
    """Write the graph as GraphML, which has no null: an attribute without a value is left out."""
    import networkx as nx  # slow to import

    graph = to_networkx(result)
    graph.graph.update(title=result.title, answer=result.answer, stop_reason=result.stop_reason)
    if result.tally:
        tally = {str(answer): float(votes) for answer, votes in result.tally.items()}
        graph.graph["tally"] = json.dumps(tally)
    path = {result.nodes[0], *result.best.lineage}
    for node in result.nodes:
        graph.nodes[node.id].update(
            state=_as_text(draw(result, node.state)),
            verdicts=", ".join(map(str, node.verdicts)),
            tokens=float(node.tokens),
            on_path=node in path,
        )
    for attributes in (graph.graph, *graph.nodes.values(), *graph.edges.values()):
        for name, value in list(attributes.items()):
            if value is None:
                del attributes[name]
            elif not isinstance(value, int | float) or name in ("text", "answer"):
                attributes[name] = _legal(printable(str(value)))
    body = "\n".join(nx.generate_graphml(graph))
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{body}\n'


def _edges(result: SearchRecord) -> Iterator[tuple[Node[Any], Node[Any], str, _Link]]:
    """Give each way into each node: from its parent, by a merge, or as one of its sources."""
    for node in result.nodes:
        if node.parent is not None:
            yield node.parent, node, node.thought.text, "plain"
        for source, thought in node.merged:
            if source is not node.parent:
                yield source, node, thought.text, "merged"
        for thought in (node.thought, *(other for _, other in node.merged)):
            for number in sources_of(result, thought):
                if result.nodes[number] not in (node, node.parent):
                    yield result.nodes[number], node, node.thought.text, "combined"


def _legal(text: str) -> str:
    """Replace the two characters that are printable and yet not allowed in XML or SVG."""
    return re.sub("[\ufffe\uffff]", "\ufffd", text)


def _as_text(drawing: Drawing) -> str:
    if isinstance(drawing, dict):
        return "\n\n".join(f"{title}\n{body}" for title, body in drawing.items())
    if isinstance(drawing, list):
        return "\n".join(" ".join(cell.strip() or "_" for cell in row) for row in drawing)
    return drawing


def _diagram(
    result: SearchRecord, max_nodes: int | None
) -> tuple[list[_Box], list[tuple[str, str, _Link]]]:
    path = {result.nodes[0], *result.best.lineage}
    shown = set(result.nodes if max_nodes is None else _nearest(result, path, max_nodes))
    boxes = [_box(node, node in path) for node in result.nodes if node in shown]
    links: list[tuple[str, str, _Link]] = [
        (f"n{source.id}", f"n{node.id}", "path" if kind == "plain" and node in path else kind)
        for source, node, _, kind in _edges(result)
        if source in shown and node in shown
    ]
    if vote := describe_vote(result):
        lines = [f"won with {vote}", *map(_legal, tally_lines(result, 5, 30))]
        boxes.append(_Box("vote", lines, "note"))
    if left_out := len(result.nodes) - len(shown):
        boxes.append(_Box("rest", [f"{plural(left_out, 'more node')} not shown"], "note"))
    return boxes, list(dict.fromkeys(links))


def _nearest(result: SearchRecord, path: set[Node[Any]], count: int) -> Iterator[Node[Any]]:
    """Grow a subtree of `count` nodes: the path, then the nodes fewest steps off it, best first."""
    if count < 1:
        raise InputError(f"max_nodes must be 1 or more, not {count}")
    queue = [(0, rank(result.nodes[0]))]
    while queue and count:
        steps_off, (*_, node_id) = heapq.heappop(queue)
        node = result.nodes[node_id]
        yield node
        count -= 1
        for child in node.children:
            if child.parent is node:
                heapq.heappush(queue, (steps_off + (child not in path), rank(child)))


def _box(node: Node[Any], on_path: bool) -> _Box:
    lines = textwrap.wrap(_legal(one_line(node.thought.text, 120)), 40)
    lines = lines or ["start" if node.parent is None else "(no text)"]
    look: _Look = "expanded" if node.expansions else "unexpanded"
    facts = [] if node.score is None else [f"score {node.score:.2f}"]
    if node.verified:
        facts.append("✓ verified")
    if node.dropped:
        facts.append(f"× {DROPPED[node.dropped]}")
        look = "dropped"
    if facts:
        lines.append(" · ".join(facts))
    return _Box(f"n{node.id}", lines, "path" if on_path else look)
