import pytest

from tests.export import runs
from tot import BFS, DFS, MCTS, Beam, BestFirst, Check, Result
from tot.export.reasons import explain_answer, explain_nodes
from tot.strategies.ranking import BY_PATH, Ranking


def reasons(result):
    """Each node's reason and the rival that it names, by state."""
    return {
        node.state: (text, None if rival is None else result.nodes[rival].state)
        for node, (text, rival) in zip(result.nodes, explain_nodes(result), strict=True)
    }


def test_a_cut_names_the_nodes_on_each_side_of_it():
    why = reasons(runs.scored({"a": 0.9, "b": 0.501, "c": 0.5, "aa": 0.8, "ab": 0.1}, BFS(b=2)))
    assert why["c"] == ("Its score was 0.500, against 0.501 for the last node kept.", "b")
    assert why["a"] == (
        "It was kept. Its score was 0.90, against 0.50 for the best node pruned.",
        "c",
    )
    assert why["b"][0].endswith("The generator gave no thought from it.")
    assert why["ab"] == ("Its score was 0.10, against 0.80 for the answer.", "aa")
    assert why["aa"] == (
        "It was chosen among 2 finished states. "
        "Its score was 0.80, against 0.10 for the runner-up.",
        "ab",
    )


@pytest.mark.parametrize(
    ("changes", "loser", "winner"),
    [
        ({}, "b", "the one proposed first"),
        ({"priors": {"a": 0.2, "b": 0.4}}, "a", "the higher prior, 0.40, against 0.20"),
        ({"is_final": lambda state: state == "b"}, "a", "the finished one"),
    ],
)
def test_a_tie_names_what_broke_it(changes, loser, winner):
    why = reasons(runs.scored({"a": 0.5, "b": 0.5, "aa": 1, "ba": 1}, BFS(b=1), **changes))
    assert why[loser][0] == (
        f"It tied with the last node kept at a score of 0.50. The tie went to {winner}."
    )


class Renamed(Beam):
    pass


@pytest.mark.parametrize("beam", [Beam, Renamed])
def test_a_beam_compares_paths(beam):
    scores = {"a": 1.0, "b": 0.2, "aa": 0.5, "ab": 0.4, "ba": 0.9}
    result = runs.scored(scores, beam(b=2))
    assert (result.nodes[-1].why, result.nodes[-1].rival.state) == (BY_PATH, "ab")
    why = reasons(result)
    assert why["ba"] == ("Its mean path score was 0.55, against 0.70 for the last node kept.", "ab")
    text, rival = reasons(runs.scored(scores, beam(b=2, per_parent=1)))["b"]
    assert (text.startswith("Its siblings ranked higher"), rival) == (True, "a")


def test_a_beam_with_another_ranking_gives_that_reason():
    class Newest(Beam):
        def _ranking(self):
            return Ranking(lambda node: -node.id, "It was older.")

    assert reasons(runs.scored({"a": 0.9, "b": 0.1}, Newest(b=1)))["a"] == ("It was older.", "b")


def test_depth_first_compares_siblings_by_prior_and_names_its_threshold():
    scores = {"a": 0.01, "b": 0.6, "c": 1.0, "ba": 0.7}
    result = runs.scored(scores, DFS(b=2), priors={"a": 0.9, "b": 0.5, "c": 0.1})
    why = reasons(result)
    assert why["c"] == ("Its prior was 0.10, against 0.50 for the last node kept.", "b")
    assert why["a"] == ("Its score was below the threshold, 0.05.", None)
    assert reasons(runs.scored(scores, DFS(threshold=0.65)))["b"][0].endswith("threshold, 0.65.")


@pytest.mark.parametrize("strategy", [BFS(), Beam(), DFS(), BestFirst(), MCTS()])
def test_a_rejected_state_gives_the_checks_reason(strategy):
    check = Check(lambda state: (False, "Ann works twice.") if state == "a" else 0.5)
    result = runs.scored({"a": 0, "b": 0, "ba": 0}, strategy, evaluator=check)
    assert reasons(result)["a"] == ("The task's check rejected it. Ann works twice.", None)


def test_a_strategy_with_its_own_rule_is_not_given_ours():
    class Worst:
        async def run(self, search):
            good, bad = await search.expand([search.root], evaluate=True)
            search.prune([good])
            search.accept(bad)

    why = reasons(runs.scored({"a": 0.9, "b": 0.1}, Worst()))
    assert why["a"] == ("The strategy preferred other nodes.", None)
    assert "not the score alone" in why["b"][0]


def test_nodes_that_were_restored_never_reached_or_combined():
    result = runs.scored({"a": 0.9, "b": 0.5, "ba": 1.0}, BFS(b=1, widen=True))
    assert (result.nodes[2].rival, result.nodes[2].why) == (None, "")
    why = reasons(result)
    assert why["b"][0] == "It was pruned, and the search later came back to it."
    why = reasons(runs.scored({"a": 0.9, "b": 0.5, "aa": 1.0}, BestFirst()))
    assert why["b"][0] == "The search had its answer before this node's turn came."
    assert reasons(runs.combined())["b"][0].endswith("It went into a combined thought.")


@pytest.mark.parametrize("strategy", [BFS(b=2), Beam(b=2), DFS(b=2), BestFirst(), MCTS()])
def test_every_node_has_a_reason_under_every_strategy(strategy):
    states = [a + b + c for a in "abc" for b in ("", *"abc") for c in ("", *"abc")]
    scores = {state: sum(map(ord, state * 3)) % 7 / 10 for state in states}
    result = runs.scored(scores, strategy, key=lambda state: "".join(sorted(state)))
    for state, (text, _) in reasons(result).items():
        assert text or not state
        assert "The strategy preferred" not in text


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (runs.game24, "It is the first finished state that passed the task's check."),
        (runs.combined, "It won with 3 of 4 votes (75%)."),
        (runs.unfinished_crossword, "The task put it together from 3 thoughts"),
        (runs.refused, "The search reached no finished state."),
        (
            lambda: runs.scored({"a": 1, "b": 1}, BFS(), verify=lambda state: False),
            "2 finished states failed the task's check, and none passed.",
        ),
    ],
)
def test_why_the_answer_won(make, reason):
    assert explain_answer(make()).text.startswith(reason)


@pytest.mark.parametrize("strategy", [Beam(b=2, per_parent=1), DFS(b=1, threshold=0.3)])
def test_a_saved_run_keeps_its_reasons(strategy, tmp_path):
    result = runs.scored({"a": 1.0, "b": 0.2, "c": 0.5, "aa": 0.5, "ab": 0.4}, strategy)
    result.save(tmp_path / "run.json")
    assert any(node.rival for node in result.nodes)
    assert reasons(Result.load(tmp_path / "run.json")) == reasons(result)
