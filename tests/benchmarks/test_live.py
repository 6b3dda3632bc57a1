"""The live benchmarks' own code, on a model that is a function."""

from itertools import product
from random import Random

import pytest

from benchmarks.live import code, gsm8k, presets, rota, tabmwp
from benchmarks.live.common import figures
from tot import FunctionModel


def test_every_rota_can_be_solved_and_few_guesses_do():
    for away in map(rota.draw_absences, range(20)):
        valid = [not rota.fault(away, each) for each in product(rota.STAFF, repeat=len(rota.DAYS))]
        assert 0 < sum(valid) < len(valid) / 10


@pytest.mark.parametrize(
    ("start", "reason"),
    [
        ("Ann Bob Ann", None),
        ("Zoe", "not on the staff"),
        ("Ann Max", "away on Tuesday"),
        ("Bob Bob", "works the day before"),
        ("Ann Bob Ann Bob Ann", "has 2 days already"),
    ],
)
def test_the_rotas_rules(start, reason):
    away = {"Ann": [], "Bob": [], "Max": ["Tuesday"], "Sam": []}
    assert rota.fault(away, tuple(start.split())) == reason


async def test_the_rotas_rivals_get_the_trees_tokens(tmp_path):
    def guess(request):
        names = Random(f"{request.prompt} {request.index}").choices(rota.STAFF, k=len(rota.DAYS))
        return ", ".join(names[:1] * 5) if "each day" in request.prompt else names[0]

    table = figures(await rota.measure(tmp_path, FunctionModel(guess), 4))
    tree, rollouts, whole, _, _ = (r["prompt_tokens"] + r["output_tokens"] for r in table.values())
    assert whole == pytest.approx(tree, rel=0.15)
    assert rollouts == pytest.approx(tree, rel=0.3)


@pytest.mark.parametrize("module", [gsm8k, tabmwp, code])
async def test_a_search_has_its_rival(data, module):
    outcomes = await module.measure(data, FunctionModel(lambda _: "Answer: 1"), 1)
    rivals = [own for method, own in outcomes.items() if " at cost of " in method]
    assert rivals and all(own[0].usage.tokens for own in rivals)


async def test_the_presets_are_graded_and_false_sums_are_counted(data):
    model = FunctionModel(lambda r: f"2 + 2 = {5 if r.temperature else 4}\nAnswer: 72")
    table = await presets.measure(data, model, 4)
    assert table["examples, greedy"]["right_%"] == 25
    assert table["replies with a false sum"]["problems"] == 4
