import json
import re

import pytest

from tot import Budget, FunctionModel, InputError, baseline, solve
from tot.cli import main
from tot_tasks import CreativeWriting
from tot_tasks.writing import WritingDomain, judge_coherence, judge_pair
from tot_tasks.writing.rules import find_faults, read_passage

ENDINGS = ["It rained.", "She didn’t say “no”."]


def passage(opening, first=ENDINGS[0], second=ENDINGS[1]):
    return f"{opening}. {first}\n\nLater on. {second}"


FINE, BETTER = passage("Fine"), passage("Better")
BROKEN, WRECKED = passage("Broken", "It snowed."), passage("Wrecked", "Oh.", "Ah.")


def author(passages, revision=""):
    """Write what is given; vote for broken passages first, then for better ones."""

    def reply(prompt, index):
        if choices := re.findall(r"Choice (\d+):\n(\w+)", prompt):
            taste = ["Wrecked", "Broken", "Better", "Fine", "Plan3"]
            best = min(choices, key=lambda choice: [*taste, choice[1]].index(choice[1]))
            return f"Best choice: {best[0]}"
        if prompt.startswith(("Plan", "Invent")):
            return f"Plan{index}"
        return revision if prompt.startswith("Revise") else passages[index % len(passages)]

    return reply


async def write(passages, revision="", options=None, **settings):
    reply = author(passages, revision)
    model = FunctionModel(lambda request: reply(request.prompt, request.index))
    return await solve(CreativeWriting(ENDINGS, **settings), model=model, **options or {})


async def test_five_plans_and_five_passages_with_five_votes_each():
    result = await write([FINE, passage("A"), BETTER, passage("B"), passage("C")])
    assert [thought.text for thought in result.path] == ["Plan3", BETTER]
    assert (result.answer, result.stop_reason) == (BETTER, "solved")
    assert [len(node.children) for node in result.nodes if node.children] == [5, 5]
    assert result.usage_by_purpose["evaluate"].completions == 10


@pytest.mark.parametrize("strategy", ["bfs", "dfs", "beam"])
async def test_a_broken_passage_never_beats_a_sound_one(strategy):
    result = await write([BROKEN, WRECKED, FINE], options={"strategy": strategy})
    assert (result.answer, result.stop_reason) == (FINE, "solved")
    assert not any(BROKEN in c.request.prompt for c in result.calls if c.purpose == "evaluate")


@pytest.mark.parametrize("strategy", ["best_first", "mcts"])
async def test_strategies_that_need_absolute_scores_are_refused(strategy):
    with pytest.raises(InputError, match="votes"):
        await write([FINE], options={"strategy": strategy})


async def test_a_budget_still_gives_a_sound_passage():
    result = await write([BROKEN, FINE, BETTER], options={"budget": Budget(calls=7)})
    assert (result.answer, result.stop_reason) == (FINE, "budget")


async def test_a_repair_is_told_what_is_broken():
    result = await write([WRECKED, BROKEN], revision=FINE)
    assert (result.answer, result.stop_reason, result.notes) == (FINE, "solved", [])
    assert result.calls[-1].request.prompt.endswith("Paragraph 1 does not end with: It rained.")


async def test_the_least_broken_passage_is_not_called_solved():
    result = await write([WRECKED, BROKEN], revision=WRECKED)
    assert (result.answer, result.stop_reason) == (BROKEN, "exhausted")
    assert "broke the rule" in result.notes[0]
    assert "Paragraph 1" in result.draw(result.state)["Faults"]


@pytest.mark.parametrize(
    ("revision", "winner"), [(BETTER, BETTER), (passage("Dull"), FINE), (BROKEN, FINE), ("", FINE)]
)
async def test_refining_keeps_only_what_is_better(revision, winner):
    result = await write([FINE], revision, refine=3)
    assert (result.answer, result.stop_reason, len(result.path)) == (winner, "solved", 5)


async def test_a_small_model_gets_a_grammar_and_keeps_the_users_settings():
    reply = author([FINE])
    model = FunctionModel(lambda request: reply(request.prompt, request.index))
    model.small = True
    result = await solve(CreativeWriting(ENDINGS, plans=3), model=model)
    assert [call.request.n for call in result.calls] == [3, 1, 2]
    assert 'own "It rained." "\\n\\n" "Ending: " "She' in result.calls[-1].request.grammar


async def test_a_small_models_headings_are_no_part_of_the_passage():
    parts = zip(ENDINGS, FINE.split("\n\n"), strict=True)
    model = FunctionModel(lambda _: "\n\n".join(replies))
    replies = [f"Ending: {ending}\n{paragraph}" for ending, paragraph in parts]
    model.small = True
    assert (await solve(CreativeWriting(ENDINGS), model=model)).answer == FINE


async def test_baselines_leave_the_reasoning_out():
    model = FunctionModel(lambda _: f"First I plan.\n\n**Answer:**\n{FINE}")
    assert (await solve(baseline(CreativeWriting(ENDINGS), "cot"), model=model)).answer == FINE


@pytest.mark.parametrize("settings", [{"plans": 0}, {"votes": -1}, {"refine": 6}])
def test_bad_settings_are_named(settings):
    with pytest.raises(InputError, match=next(iter(settings))):
        CreativeWriting(ENDINGS, **settings)


@pytest.mark.parametrize(
    "reply",
    [
        FINE.replace("\n\n", "\n"),
        FINE.replace(" ", "\r\n", 1),
        f"Plan: rain.\n\nPassage:\n{FINE}",
        f"Here is the passage:\n\n```text\n{FINE}\n```",
        f"**A wet day**\n\n{FINE}",
        f"# Rain\n**Paragraph 1:** {FINE}".replace("Later", "Paragraph 2:\nLater"),
    ],
)
def test_forms_of_a_passage(reply):
    assert read_passage(reply, ENDINGS) == FINE


@pytest.mark.parametrize(
    ("text", "endings", "count"),
    [
        (passage("Ok", "And **it rained**!", 'She didn\'t say "no."'), ENDINGS, 0),
        (passage("Ok", "The pit rained."), ENDINGS, 1),
        (passage("Ok", "It rained. Hard."), ENDINGS, 1),
        (passage("Ok", *ENDINGS[::-1]), ENDINGS, 2),
        (f"{FINE}\n\nThe end.", ENDINGS, 1),
        ("", ENDINGS, 3),
        ("后来他走了。", ["他走了。"], 0),
        ("后来她走了。", ["他走了。"], 1),
    ],
)
def test_the_rule(text, endings, count):
    assert len(find_faults(text, endings)) == count


async def test_coherence_is_the_mean_of_the_scores_that_can_be_read():
    model = FunctionModel(lambda r: ["Score: 6", "Score: 9", "Hmm", "Score: 6", "7"][r.index])
    assert await judge_coherence(FINE, model) == 7
    assert await judge_coherence(FINE, FunctionModel(lambda _: "")) is None
    domain = WritingDomain()
    grade = await domain.grade(domain.parse(" ".join(ENDINGS)), BROKEN, model)
    assert (grade.correct, grade.scores) == (False, {"model_judged_coherence": 7})


async def test_the_pairwise_judge_tries_both_orders():
    def fairly(request):
        winner = "first" if "First passage:\nBetter" in request.prompt else "second"
        return f"The first is short, and so is the second.\nVerdict: {winner}\nNo tie."

    assert await judge_pair(BETTER, FINE, FunctionModel(fairly)) == 1
    assert await judge_pair(FINE, BETTER, FunctionModel(fairly)) == 0
    assert await judge_pair(BETTER, FINE, FunctionModel(lambda _: "Verdict: first")) == 0.5
    assert await judge_pair(BETTER, FINE, FunctionModel(lambda _: "Hmm")) is None


@pytest.mark.parametrize("strategy", ["bfs", "dfs", "beam"])
def test_the_command(strategy, server, capsys):
    server.reply = author([BROKEN, FINE])
    flags = ["--base-url", server.url, "--model", "scripted", "--strategy", strategy, "--json"]
    assert main(["solve", "writing", *ENDINGS, *flags]) == 0
    assert json.loads(capsys.readouterr().out)["answer"] == FINE


async def test_each_repair_of_a_kept_passage_draws_new_samples():
    result = await write([BROKEN], revision=WRECKED, repairs=3)
    repairs = [call.request for call in result.calls if call.request.prompt.startswith("Revise")]
    assert [request.index for request in repairs] == [0, 2, 4]
