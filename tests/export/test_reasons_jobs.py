"""What the views say of votes, agents and optimisations."""

from dataclasses import replace

import pytest

from tests.export import jobs, runs
from tot import Budget, Result, Task, Thought, VotedPath, baseline, optimize_task, prompt_task
from tot.base.stats import Estimate
from tot.core.measurement import Measurement
from tot.export.calls import find_origins
from tot.export.cards import find_cards, find_changes, gist_of
from tot.export.labels import describe_gain
from tot.export.reasons import explain_answer, explain_nodes
from tot.export.values import Metrics, spent_by_node


def reasons(result):
    return [reason.text for reason in explain_nodes(result)]


def test_each_sample_says_what_it_counted_for():
    result = jobs.doubts()
    assert [card.caption for card in find_cards(result).values()] == [
        "Counted for 18",
        "Counted for 17 · weight 0.01",
        "Counted for 18",
        "Counted for 16",
        "No vote",
    ]
    assert reasons(result)[2:4] == [
        "It answered 17, and counted for 17, which lost. Its vote weighed 0.01. "
        "It has a slip in its arithmetic.",
        "It had no vote. No answer could be read from it.",
    ]


def test_a_tied_vote_says_what_broke_the_tie():
    task = baseline("Pick.", "self_consistency", k=2)
    text, rival = explain_answer(runs.solved(task, lambda request: f"Answer: {request.index}"))
    assert "level with another answer" in text
    assert text.endswith("the one proposed first.")
    assert rival == 2


def test_a_branch_closed_by_an_action_names_it(tmp_path):
    result = jobs.payment(tmp_path)
    closed = next(node for node in result.nodes if node.dropped == "closed")
    text, rival = explain_nodes(result)[closed.id]
    assert "Another branch took an action" in text
    assert [child.thought.kind for child in result.nodes[rival].children] == ["action"]
    assert not any("gave no thought" in each for each in reasons(result))


def test_a_draft_left_out_of_a_merge():
    text, rival = explain_nodes(result := jobs.merge())[3]
    assert text.endswith("It was left out of the combined thought.")
    assert rival == result.best.id


@pytest.mark.parametrize("minimize", [False, True])
def test_the_rises_follow_the_direction_of_the_metric(minimize):
    numbers = [5, 3, 8, 8, 1e18, 1e18 + 1024, -1e18, -1e18 - 1024]
    task = optimize_task("Pick.", lambda text: numbers[int(text)], "0", minimize=minimize)
    result = runs.solved(task, lambda request: str(request.index + 1), budget=Budget(calls=7))
    rises = [int(node.state) for node in Metrics(result).rises]
    assert rises == ([0, 1, 6, 7] if minimize else [0, 2, 4, 5])
    assert explain_answer(result).text.startswith("It is the best of 8 candidates.")


def test_an_optimisation_that_found_nothing_better_or_nothing_at_all():
    def search(metric, start):
        task = optimize_task("Pick.", metric, start)
        return runs.solved(task, lambda request: f"-{request.index + 1}", budget=Budget(calls=2))

    assert explain_answer(search(int, "0")).text == "No measurable gain; the start is kept."
    failing = search(lambda text: 1 / 0, None)
    assert explain_answer(failing).text == "The metric failed on every candidate, 2 in all."
    assert reasons(failing)[1] == "The metric failed on it."


@pytest.mark.parametrize(
    ("gain", "examples", "words"),
    [
        ((0.1234, -1, 2), 90, "Gain: +0.123 (95%: -1 to +2) on 8 held-out examples, which may be"),
        ((1_234.5, 1_000, 1_500), 0, "Gain: +1,230 (95%: +1,000 to +1,500) in 8 repeats"),
        ((3, 3, 3), 0, "Gain: +3 (the values repeat)"),
        ((0, 0, 0), 0, "No measurable gain"),
    ],
)
def test_a_gain_in_words(gain, examples, words):
    measurement = Measurement(value=1, gain=Estimate(*gain), count=8, examples=examples)
    assert describe_gain(replace(jobs.climb(1), measurement=measurement)).startswith(words)


def test_a_tuned_prompt_is_shown_as_changes_and_saved(tmp_path):
    rows = [(f"Ticket {number}", "billing") for number in range(40)]
    result = runs.solved(
        prompt_task("Name the topic.", rows),
        lambda request: "billing" if len(request.messages) > 2 else "other",
        budget=Budget(evaluations=200),
    )
    assert any(card.label.startswith("+ user: Ticket") for card in find_cards(result).values())
    result.save(tmp_path / "run.json")
    assert Result.load(tmp_path / "run.json").measurement == result.measurement


def test_a_lucky_value_is_no_rise():
    result = jobs.tuning()
    lucky = min(Metrics(result).measured, key=lambda node: node.evaluations)
    for lucky.metric in (1.0, result.best.metric - 0.01):
        rises = list(Metrics(result).rises)
        assert lucky not in rises
        assert rises[-1] is result.best


def test_an_optimisation_with_a_value_and_no_answer():
    result = replace(jobs.improvement(), answer=None)
    assert explain_answer(result).text.endswith(f"The best value was {result.value:g}.")
    assert not any("answer" in reason for reason in reasons(result))


def test_a_candidate_is_traced_to_its_call_and_its_cost():
    result = jobs.improvement()
    origins, spent = find_origins(result), spent_by_node(result, lambda call: call.usage.tokens)
    for node in result.nodes[1:]:
        number, _ = origins[node]
        assert node.state in result.calls[number].completions[0].text
        assert spent[node] == sum(call.usage.tokens for call in result.calls[: number + 1])


@pytest.mark.parametrize(
    ("old", "new", "gist"),
    [
        ("a\nb", "a\n  c\nb", "+ c"),
        ("a\nb", "a", "− b"),
        ("a\nb", "b\na", "(lines moved, repeated or indented)"),
        ("word " * 20, "word " * 20 + "and more", "+ …and more"),
        ("", "a", ""),
    ],
)
def test_the_gist_of_a_change(old, new, gist):
    assert gist_of(old, new) == gist


@pytest.mark.parametrize("make", [runs.game24, runs.writing, runs.chameleon, runs.agent])
def test_a_step_is_not_taken_for_a_revision(make):
    assert find_changes(make()) == {}


def test_any_task_may_use_an_agents_kinds_and_facts():
    facts = {"voters": "me", "samples": 0, "rivals": [1], "outcomes": 7, "replayed": None}
    thoughts = [Thought("a", "a", kind="action", facts=facts), Thought("b", "b", kind="answer")]
    result = runs.solved(Task(root="", depth=1, generator=lambda state, ctx: thoughts), str)
    assert find_cards(result) == {}
    assert result.to_html()


def test_a_vote_saved_without_ballots_is_still_explained():
    voted = jobs.spellings()
    result = replace(voted, vote=VotedPath(voted.path, voted.tally))
    assert explain_answer(result).text.startswith("It won with 3 of 4 votes")
    assert find_cards(result) == {}


def test_a_saved_run_gives_the_same_page(tmp_path):
    for result in (
        *(jobs.doubts(), jobs.typed(), jobs.escalated()),
        *(jobs.payment(tmp_path), jobs.improvement(), jobs.tuning()),
    ):
        result.save(tmp_path / "run.json")
        is_same = Result.load(tmp_path / "run.json").to_html() == result.to_html()
        assert is_same, result


def test_the_page_grows_in_step_with_an_optimisation():
    empty, small, large = (len(jobs.climb(count).to_html()) for count in (1, 40, 400))
    assert large - empty < 12 * (small - empty)
