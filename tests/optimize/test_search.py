"""The search, on a model that plays with numbers: it drafts them, or adds to one."""

import math
import re
from collections import Counter
from random import Random

import anyio
import pytest

from tot import (
    Budget,
    Completion,
    FunctionModel,
    InputError,
    Result,
    baseline,
    optimize_task,
    solve,
)


def shown(request):
    return [float(text) for text in re.findall(r"```\n(\S+)\n```", request.prompt)]


def play(request):
    dice = Random(request.index)
    if "Change it" in request.prompt or "good in both" in request.prompt:
        return f"Here you are:\n```\n{max(shown(request)) + dice.uniform(-1, 3):.3f}\n```\nEnjoy."
    return f"{dice.uniform(0, 10):.3f}"


def kinds(result):
    return Counter(node.thought.kind for node in result.nodes[1:])


async def run(task, reply=play, calls=60, **options):
    return await solve(task, model=FunctionModel(reply), budget=Budget(calls=calls), **options)


async def test_revisions_that_pay_beat_as_many_drafts():
    task = optimize_task("A large number.", float)
    tree = await run(task, calls=100)
    drafts = await solve(baseline(task, "best_of_k", k=100), model=FunctionModel(play))
    assert kinds(drafts).keys() == {"draft"}
    assert drafts.usage.completions == tree.usage.completions == 100
    assert drafts.value <= 10 < 20 < tree.value == float(tree.answer)
    assert kinds(tree)["draft"] < 25
    assert all(len(n.thought.sources) == 2 for n in tree.nodes if n.thought.kind == "merge")
    assert (tree.stop_reason, tree.verified) == ("budget", False)


async def test_a_model_that_only_copies_its_parent_is_asked_for_drafts():
    def copy(request):
        return str(shown(request)[-1]) if shown(request) else play(request)

    seen = []
    result = await run(optimize_task("A number.", lambda t: seen.append(t) or float(t)), copy, 40)
    assert seen.pop() == result.answer  # measured again at the end
    assert len(seen) == len(set(seen)) == result.evaluations - 1
    assert kinds(result)["draft"] > 40 / 3


@pytest.mark.parametrize("small", [False, True])
async def test_revisions_that_never_pay_get_little(small):
    model = FunctionModel(lambda r: f"-{r.index}" if shown(r) else play(r))
    model.small = small
    result = await solve(
        optimize_task("A number.", float), model=model, budget=Budget(evaluations=97)
    )
    assert 0 < kinds(result)["revision"] <= (6 if small else 12)
    assert "merge" not in kinds(result)
    assert result.usage.calls <= (14 if small else 96)


async def test_rollouts_draft_until_the_budget_ends_and_cot_is_refused():
    task = optimize_task("A number.", float)
    result = await solve(
        task, model=FunctionModel(play), strategy="rollouts", budget=Budget(evaluations=41)
    )
    assert (kinds(result), result.stop_reason) == ({"draft": 40}, "budget")
    with pytest.raises(InputError, match="has no cot"):
        await run(task, strategy="cot")


async def test_a_baselines_k_replaces_the_default_limit_but_not_the_users():
    task, model = optimize_task("A number.", float, "1"), FunctionModel(play)
    assert (await solve(task, model=model, strategy="best_of_k k=110")).usage.completions == 110
    limited = task.replace(budget=Budget(calls=3, evaluations=4))
    assert (await solve(limited, model=model, strategy="best_of_k k=20")).evaluations <= 4


async def test_of_equal_values_the_smaller_change_wins():
    replies = ["x = 1\ny = 22222\nz = 3", "x = 1\ny = 2\nz = 0", "x = 9\ny = 2\nz = 3"]
    task = optimize_task("Fix y.", lambda text: "y = 2" in text, "x = 1\ny = 0\nz = 0", target=1)
    assert (await run(task, lambda r: replies[r.index % 3], 3)).answer == replies[1]


async def test_the_model_that_pays_gets_most_calls():
    models = [FunctionModel(lambda r: f"-{r.index}", name="poor"), FunctionModel(play, name="good")]
    result = await run(optimize_task("A number.", float, models=models), calls=120)
    assert Counter(call.model for call in result.calls)["good"] > 90


@pytest.mark.parametrize("strategy", [None, "bfs", "best_first", "mcts", "best_of_k", "refine"])
@pytest.mark.parametrize(("start", "minimize"), [("1e300", False), ("-1e-300", True)])
async def test_the_result_is_never_worse_than_the_start(strategy, start, minimize, tmp_path):
    task = optimize_task(
        "A number.", lambda t: abs(float(t)) if t != start else float(t), start, minimize
    )
    (await run(task, calls=9, strategy=strategy)).save(tmp_path / "run.json")
    result = Result.load(tmp_path / "run.json")
    assert (result.answer, result.value) == (start, float(start))


async def test_values_that_a_score_cannot_tell_apart_are_still_ranked():
    task = optimize_task("Small.", lambda text: float(text) * 1e-30, minimize=True)
    result = await run(task, lambda request: str(abs(request.index - 5) + 1), 12)
    assert (result.answer, result.value) == ("1", 1e-30)


async def test_the_target_ends_the_search():
    result = await run(optimize_task("A number.", float, target=12), calls=500)
    assert result.stop_reason == "solved"
    assert result.value >= 12
    assert result.usage.calls < 60
    at_once = await run(optimize_task("A number.", float, "3", True, target=3))
    assert (at_once.answer, at_once.stop_reason, at_once.usage.calls) == ("3", "solved", 0)


async def test_feedback_and_values_go_back_to_the_model():
    def metric(text):
        if float(text) > 9:
            raise ValueError("too large")
        return float(text), f"about {text}"

    result = await run(optimize_task("A number.", metric, "1"))
    for call in result.calls:
        for number in re.findall(r"```\n(\S+)\n```", call.request.prompt):
            wanted = "ValueError: too large" if float(number) > 9 else f"about {number}"
            assert wanted in call.request.prompt
    assert 8 < result.value <= 9


async def hang(_):
    await anyio.sleep_forever()


FAULTS = {
    "ZeroDivisionError": lambda _: 1 / 0,
    "SystemExit": lambda _: exit(3),
    "nan": lambda _: math.nan,
    "inf": lambda _: (math.inf, ""),
    "must give a number": lambda _: "7",
    "stopped after 0.5 seconds": hang,
}


@pytest.mark.parametrize("cause", FAULTS)
async def test_a_fault_of_the_metric_costs_its_candidate_but_on_the_start_is_refused(cause):
    def metric(text):
        return FAULTS[cause](text) if text == "2" else float(text)

    result = await run(optimize_task("A number.", metric, timeout=0.5), lambda r: str(r.index), 4)
    assert (result.value, result.nodes[3].metric) == (3, None)
    assert cause in result.nodes[3].verdicts[0]
    with pytest.raises(InputError, match=f"failed on the start.*{cause}"):
        await run(optimize_task("A number.", metric, "2", timeout=0.5), lambda _: 1 / 0)


async def test_with_nothing_but_failures_there_is_no_answer():
    result = await run(optimize_task("A number.", float), lambda r: f"word {r.index}", 8)
    assert (result.answer, result.value) == (None, None)
    assert "failed on all the first candidates, as in: ValueError" in result.notes[0]


async def test_a_model_with_nothing_new_ends_a_search_that_has_no_limit():
    model = FunctionModel(lambda _: "5")
    result = await solve(optimize_task("A number.", float), model=model, budget=Budget())
    assert (result.value, result.stop_reason, result.evaluations) == (5, "exhausted", 2)
    assert "no new candidate" in result.notes[0]


async def test_the_same_replies_give_the_same_tree_and_several_are_in_flight():
    async def tree(luck):
        busy = Counter()

        async def slowly(kind, value):
            busy[kind] += 1
            busy[f"most {kind}"] = max(busy[f"most {kind}"], busy[kind])
            await anyio.sleep(luck.uniform(0.001, 0.01))
            busy[kind] -= 1
            return value

        async def metric(text):
            return await slowly("metric", float(text))

        async def reply(request):
            return await slowly(
                "model", play(request)[: -2 * (not shown(request))] or play(request)
            )

        result = await run(optimize_task("A number.", metric), reply, 70)
        assert min(busy["most metric"], busy["most model"]) > 1
        return [(node.parent and node.parent.id, node.state, node.metric) for node in result.nodes]

    assert await tree(Random(1)) == await tree(Random(2))


@pytest.mark.parametrize("limit", ["calls", "evaluations"])
async def test_a_larger_budget_repeats_no_evaluation_of_its_run_id(limit, tmp_path):
    async def measured(size, run_id, goal="A number."):
        seen = []
        task = optimize_task(goal, lambda t: seen.append(t) or float(t), "1", run_id=run_id)
        model = FunctionModel(play, cache_dir=tmp_path)
        result = await solve(task, model=model, budget=Budget(**{limit: size}))
        assert result.evaluations == len(result.nodes) + 2
        for checked in "1", result.answer:
            seen.remove(checked)
        return set(seen), {node.state for node in result.nodes}

    first, small = await measured(23, "a")
    second, large = await measured(50, "a")
    assert first == small < large
    assert second == large - small
    assert (await measured(23, "b"))[0] == (await measured(23, None))[0] == small
    assert (await measured(23, None))[0] == small
    assert "1" in (await measured(23, "a", goal="Another goal."))[0]


async def test_a_saved_run_grows_linearly():
    sizes = [
        len((await run(optimize_task("A number.", float), calls=n)).to_json()) for n in (50, 500)
    ]
    assert sizes[1] < 12 * sizes[0]


WORDS = ["owl", "fig", "jar", "elm", "ink"]


def words_used(text):
    missing = [word for word in WORDS if word not in text]
    return len(WORDS) - len(missing), f"Missing: {' '.join(missing)}"


@pytest.mark.parametrize("small", [False, True])
async def test_a_partial_text_grows_from_its_best_beginning_with_the_feedback(small):
    def write(request):
        if "whole text" in request.prompt:
            return "One day. Two days. Three days."
        missing = re.search(r"Missing: (\w+)|$", request.prompt)[1] or WORDS[0]
        sentence = f"See the {missing if request.index % 6 == 3 else request.index}"
        assert bool(request.stop) == small
        return sentence if small else f"{sentence}."

    model = FunctionModel(write)
    model.small = small
    result = await solve(optimize_task("A tale.", words_used, partial=True, target=5), model=model)
    assert result.answer == "See the owl. See the fig. See the jar. See the elm. See the ink."
    assert [thought.kind for thought in result.path] == ["step"] * 5
    assert result.calls[-1].request.prefill == (result.path[-2].text if small else None)


async def test_a_partial_text_grows_from_a_draft_that_equals_its_first_step():
    task = optimize_task("Prose.", lambda text: text.count("on."), target=3, partial=True)
    result = await run(task, lambda r: "And on." if "so far" in r.prompt else "It goes on.", 20)
    assert result.answer == "It goes on. And on. And on."


async def test_a_partial_program_grows_by_lines_and_keeps_their_indent():
    def write(request):
        if "whole text" in request.prompt:
            return "```python\ndef f():\n    pass\n```"
        return f"```python\n    {re.search(r'Missing: (...)', request.prompt)[1]} = 1\n```"

    task = optimize_task("A program.", words_used, "def f():\n", partial=True, target=2)
    assert (await run(task, write)).answer == "def f():\n    owl = 1\n    fig = 1\n"


async def test_a_reply_that_was_cut_short_keeps_its_whole_sentences():
    reply = Completion("An owl sat. A fig fell. The j", truncated=True)
    result = await run(optimize_task("A tale.", words_used), lambda _: reply, 1)
    assert result.answer == "An owl sat. A fig fell."


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"goal": " "}, "no goal"),
        ({"metric": 3}, "metric must be callable"),
        ({"target": math.nan}, "finite"),
        ({"start": b"x"}, "start must be a valid string"),
        ({"start": "x" * 500_000}, "at most"),
        ({"start": "# EDIT-START\nx"}, "EDIT-END"),
        ({"start": "# EDIT-START\nx\n# EDIT-END", "partial": True}, "marked lines"),
        ({"workers": 0}, "workers"),
        ({"models": "gpt"}, "models .* not 'gpt'"),
    ],
)
def test_bad_settings_are_refused(settings, cause):
    with pytest.raises(InputError, match=cause):
        optimize_task(**{"goal": "Go.", "metric": len, **settings})
