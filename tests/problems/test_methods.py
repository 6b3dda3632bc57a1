import pytest

from tot import BFS, Beam, FunctionModel, InputError, answer_task, solve
from tot.problems.methods import Method, apply_method


async def run(text):
    task, strategy, budget = apply_method(Method.parse(text), answer_task("Why?"))
    prompts = []
    model = FunctionModel(lambda request: prompts.append(request.prompt) or "Answer: 4")
    result = await solve(task, strategy=strategy, budget=budget, model=model)
    return result, any("Steps so far" in prompt for prompt in prompts)


@pytest.mark.parametrize(
    ("text", "is_tree"),
    [
        ("default", False),
        ("default calls=9", False),
        ("cot", False),
        ("default b=3", True),
        ("dfs", True),
    ],
)
async def test_only_a_strategy_or_its_setting_asks_for_the_tree(text, is_tree):
    result, searched_a_tree = await run(text)
    assert (result.answer, searched_a_tree) == ("4", is_tree)


async def test_a_vote_stops_when_sure():
    assert (await run("self_consistency k=40 until=0.95"))[0].usage.completions == 4
    assert (await run("self_consistency k=6 until=none"))[0].usage.completions == 6


def test_settings_get_their_types():
    task = answer_task("Why?")
    _, strategy, budget = apply_method(Method.parse("beam b=4 dollars=0.5"), task)
    assert (strategy, budget.dollars) == (Beam(b=4), 0.5)
    assert apply_method(Method("default", b=7), task).strategy == BFS(b=7)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("mine.py:task", "a setting looks like"),
        ("os.system", "unknown method"),
        ("cot judge=local:weights.gguf", "no setting 'judge'"),
        ("bfs table=prices.csv", "no setting 'table'"),
        ("bfs b=prices.csv", "b: .*integer"),
        ("bfs b=1,5", "one value"),
    ],
)
def test_the_text_names_nothing_outside_the_search(text, cause):
    with pytest.raises(InputError, match=cause):
        apply_method(Method.parse(text), answer_task("Why?"))
