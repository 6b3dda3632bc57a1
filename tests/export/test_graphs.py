import html
import io
import json
import re
import subprocess
from xml.etree import ElementTree

import networkx as nx
import pytest

from tests.export import runs
from tot import InputError
from tot.base.text import printable

MARKUP = '</script><img src=x onerror=alert(1)> "]; a -> b [label="\\N &lt; `$$` %%{x} *b* \x1b\\'
MERMAID_BOX = re.compile(r'  (n\d+|rest)\(?\["([^"]*)"\]\)?:::(\w+)')


@pytest.fixture(scope="module")
def game():
    return runs.game24()


def mermaid_parts(text):
    head, *lines = text.splitlines()
    assert head == "flowchart LR"
    boxes, links = {}, set()
    for line in lines:
        if box := MERMAID_BOX.fullmatch(line):
            boxes[box[1]] = box[2], box[3]
        elif not line.startswith("  classDef "):
            links.add(re.fullmatch(r"  n(\d+) (==>|-->|-\.->) n(\d+)", line).groups())
    return boxes, links


def test_mermaid_has_every_node_and_edge(game):
    boxes, links = mermaid_parts(game.to_mermaid())
    assert len(boxes) == len(game.nodes)
    edges = game.to_networkx().edges
    assert {(int(a), int(b)) for a, _, b in links} == set(edges)
    assert {(int(a), int(b)) for a, arrow, b in links if arrow == "-.->"} == {
        edge for edge in edges if edges[edge]["merged"]
    }
    assert {int(b) for _, arrow, b in links if arrow == "==>"} == {n.id for n in game.best.lineage}
    assert {look for _, look in boxes.values()} == {"path", "expanded", "unexpanded", "dropped"}


def test_a_combined_thoughts_other_sources_are_edges_of_their_own_kind():
    result = runs.combined()
    from_file = nx.read_graphml(io.BytesIO(result.to_graphml().encode()), node_type=int)
    for graph in (result.to_networkx(), from_file):
        kinds = {a: (edge["merged"], edge["combined"]) for a, _, edge in graph.in_edges(4, True)}
        assert kinds == {1: (False, False), 2: (False, True), 3: (False, True)}
    assert re.findall(r"n(\d) -->\|combined\| n4", result.to_mermaid()) == ["2", "3"]
    assert re.findall(r'n(\d) -> n4 .*label="combined"', result.to_dot()) == ["2", "3"]
    assert "combined" not in result.to_mermaid(max_nodes=3)


def test_every_graph_has_the_tally():
    result = runs.combined()
    assert result.to_networkx().graph == {"tally": {"all three": 3, "neither": 1}, "share": 0.75}
    about = nx.read_graphml(io.BytesIO(result.to_graphml().encode())).graph
    assert (json.loads(about["tally"]), about["share"]) == (result.tally, 0.75)
    assert r"won with 3 of 4 votes (75%)\nall three: 3\nneither: 1" in result.to_dot()
    assert "won with 3 of 4 votes" in result.to_mermaid()


def test_text_stays_text_in_mermaid():
    boxes, _ = mermaid_parts(runs.hostile(MARKUP).to_mermaid())
    label = boxes["n0"][0].replace("<br>", " ")
    assert not set(re.sub(r"#\d+;", "", label)) & set('<>&"`$%*[]{}#;:\\\x1b')
    assert html.unescape(label.replace("#", "&#")) == printable(MARKUP)


@pytest.mark.parametrize("text", ["- item", "+ item", "1. item", "2) item", "www.example.com"])
def test_mermaid_labels_do_not_turn_into_lists_or_links(text):
    label = mermaid_parts(runs.hostile(text).to_mermaid())[0]["n0"][0]
    assert label != text == html.unescape(label.replace("#", "&#"))


def test_max_nodes_keeps_the_path_and_says_what_is_left_out(game):
    boxes, links = mermaid_parts(game.to_mermaid(max_nodes=6))
    assert boxes.pop("rest")[0] == f"{len(game.nodes) - 6} more nodes not shown"
    assert len(boxes) == 6
    assert {f"n{node.id}" for node in game.best.lineage} <= boxes.keys()
    assert {f"n{end}" for a, _, b in links for end in (a, b)} == boxes.keys()
    with pytest.raises(InputError, match="max_nodes"):
        game.to_dot(max_nodes=0)


def test_graphml_reads_back(game):
    graph = nx.read_graphml(io.BytesIO(game.to_graphml().encode()), node_type=int)
    assert set(graph.edges) == set(game.to_networkx().edges)
    assert graph.graph["answer"] == game.answer
    for node in game.nodes:
        attributes = graph.nodes[node.id]
        assert attributes["text"] == node.thought.text
        assert attributes["state"] == game.draw(node.state)
        assert attributes.get("score") == node.score
        assert attributes.get("dropped") == node.dropped


def test_text_stays_text_in_graphml():
    graph = nx.read_graphml(io.BytesIO(runs.hostile().to_graphml().encode()))
    assert graph.nodes["0"]["text"] == printable(runs.HOSTILE).replace("\uffff", "\ufffd")


def test_dot_quotes_its_labels():
    label = re.search(r'n0 \[label="((?:[^"\\]|\\.)*)", ', runs.hostile(MARKUP).to_dot())[1]
    unescaped = re.sub(r"\\(.)", lambda match: " " if match[1] == "n" else match[1], label)
    assert html.unescape(unescaped) == printable(MARKUP)


def drawn_by_graphviz(result):
    done = subprocess.run(["dot", "-Tsvg"], input=result.to_dot().encode(), capture_output=True)
    assert done.returncode == 0, done.stderr
    svg = ElementTree.fromstring(done.stdout)
    return {
        group.findtext("{*}title"): " ".join(text.text for text in group.iterfind("{*}text"))
        for group in svg.iterfind(".//{*}g[@class='node']")
    }


@pytest.mark.slow
def test_graphviz_draws_it(game):
    assert len(drawn_by_graphviz(game)) == len(game.nodes)
    assert len(drawn_by_graphviz(runs.hostile())) == 6
    assert "neither: 1" in drawn_by_graphviz(runs.combined())["vote"]
    assert drawn_by_graphviz(runs.hostile(MARKUP))["n0"] == printable(MARKUP)
