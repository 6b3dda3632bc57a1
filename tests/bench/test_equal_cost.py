"""A bare task against plain sampling, for what the search spent."""

import json
from random import Random

import pytest

from tests.bench.sums import PRICE
from tot import (
    Check,
    Direct,
    FunctionModel,
    InputError,
    Problem,
    Sample,
    Task,
    Thought,
    optimize_task,
)
from tot.bench import Method, Report, Sweep, read_trials
from tot.cli import main
from tot_tasks.ask import AskDomain

RULES = "Throw a die. " * 30


def sixes(depth=5, **parts):
    return Task(
        root=(),
        depth=depth,
        generator=Sample(RULES, k=3, max_tokens=500),
        evaluator=Check(lambda state: state[-1] == "6"),
        verify=lambda state: set(state) == {"6"},
        **parts,
    )


def dice(faces="456", **options):
    def throw(request):
        face = Random(f"{request.prompt} {request.seed} {request.index}").choice(faces)
        return f"Answer: {face}" if "Answer:" in request.prompt else face

    return FunctionModel(throw, **options)


def pairs(folder):
    trials = list(read_trials(folder))
    searches = {(t.method, t.problem, t.seed): t for t in trials}
    return [(searches[t.equal_cost_of, t.problem, t.seed], t) for t in trials if t.equal_cost_of]


async def test_a_bare_task_against_rollouts(tmp_path):
    options = {"model": dice(), "folder": tmp_path, "seeds": 20, "equal_cost": True}
    report = await Sweep(sixes(), ["bfs b=2 widen=true"], **options).run()
    tree, plain = report.rows
    assert (tree.trials, plain.trials) == (20, 20)
    assert plain.method == "rollouts at cost of bfs b=2 widen=true"
    assert plain.tokens == pytest.approx(tree.tokens, rel=0.15)
    (verdict,) = report.verdicts
    assert verdict.paid and verdict.gain.low > 0.4
    assert f"\n{verdict}\n" in str(report) and "bfs b=2 widen=true paid: " in str(verdict)
    assert Report.load(tmp_path).verdicts == report.verdicts


@pytest.mark.parametrize("price", [None, PRICE])
async def test_whole_answers_get_what_the_search_spent_on_each_problem(tmp_path, price):
    def make(depth):
        return sixes(depth, direct=Direct(question=RULES, check=lambda answer: answer == "7"))

    options = {"model": dice(price=price), "folder": tmp_path, "problems": [4, 8, 16]}
    report = await Sweep(make, ["dfs widen=true calls=30"], equal_cost=True, **options).run()
    assert report.rows[1].method.startswith("best_of_k")
    assert len(pairs(tmp_path)) == 3
    for search, plain in pairs(tmp_path):
        ours, theirs = (t.usage.cost if price else t.usage.tokens for t in (search, plain))
        assert theirs == pytest.approx(ours, rel=0.15)
        assert plain.usage.completions > 2 * plain.usage.calls


async def test_a_question_gets_a_vote(tmp_path):
    problems = [Problem(f"Throw die {n}.", expected=6) for n in range(6)]
    options = {"model": dice("66665"), "folder": tmp_path, "problems": problems}
    report = await Sweep(AskDomain(), ["cot", "default k=9"], equal_cost=True, **options).run()
    assert [row.method for row in report.rows][2:] == ["self_consistency at cost of default k=9"]
    assert report.rows[2].accuracy.value == 1 and report.rows[2].by_share
    assert "did not measurably pay" in str(report.verdicts[0])


async def test_the_optimiser_gets_drafts(tmp_path):
    task = optimize_task("Write a large number.", lambda text: float(text), "1")
    model = FunctionModel(lambda r: f"```\n{Random(f'{r.prompt}{r.index}').random() + 1}\n```")
    await Sweep(task, ["default calls=12"], model=model, folder=tmp_path, equal_cost=True).run()
    ((search, plain),) = pairs(tmp_path)
    assert plain.value > 1
    assert plain.usage.tokens == pytest.approx(search.usage.tokens, rel=0.15)


@pytest.mark.parametrize("price", [None, PRICE])
async def test_drafts_share_a_long_prompt_as_well_as_the_search_did(tmp_path, price):
    task = optimize_task(f"Write a large number. {RULES * 4}", float, "1")
    model = FunctionModel(lambda r: str(Random(r.index).random() + 1), price=price)
    model.small = True
    await Sweep(task, ["default calls=3"], model=model, folder=tmp_path, equal_cost=True).run()
    ((search, plain),) = pairs(tmp_path)
    assert plain.usage.completions >= search.usage.completions > 10
    assert plain.usage.tokens == pytest.approx(search.usage.tokens, rel=0.1)


async def test_trying_until_right_does_not_pass_for_a_gain(tmp_path):
    async def throw(state, ctx):
        # Other prompts for the rival, so that the two do not share their luck.
        (face,) = await ctx.sample(f"{RULES}{ctx.order is None}")
        return [Thought(f"{face} {len(ctx.nodes)}", face)]

    class Again:
        async def run(self, search):
            while True:
                await search.expand([search.root], orders=["again"])

    task = Task(root="", depth=1, generator=throw, verify=lambda face: face == "6")
    options = {"model": dice("123456"), "folder": tmp_path, "seeds": 40, "equal_cost": True}
    (verdict,) = (await Sweep(task, [Method(Again())], **options).run()).verdicts
    assert verdict.gain.low > 0 and not verdict.paid
    assert "not measurably more for its cost" in str(verdict)


async def test_a_method_that_made_no_call_is_never_recommended(tmp_path):
    options = {"model": dice(), "folder": tmp_path, "seeds": 2}
    report = await Sweep(sixes(), ["bfs calls=0", "bfs widen=true"], **options).run()
    assert report.choice.method == "bfs widen=true"
    by_code = sixes().replace(generator=lambda state, ctx: [Thought("6", (*state, "6"))])
    report = await Sweep(by_code, ["bfs", "dfs"], equal_cost=True, **options).run()
    assert (report.choice, report.verdicts) == (None, [])
    assert "No method made a call" in str(report)


@pytest.mark.parametrize(
    ("methods", "equal_cost", "cause"),
    [
        (["rollouts"], True, "needs a search"),
        (["bfs"], ["dfs"], "not 'dfs'"),
        (["bfs"], ["best_of_k"], "direct="),
    ],
)
def test_mistakes(tmp_path, methods, equal_cost, cause):
    with pytest.raises(InputError, match=cause):
        Sweep(sixes(), methods, model=dice(), folder=tmp_path, equal_cost=equal_cost)


@pytest.mark.parametrize("name", ["task", "make"])
def test_on_the_command_line(tmp_path, server, capsys, name):
    source = "from tests.bench.test_equal_cost import sixes\ntask = sixes(2)\n"
    (tmp_path / "dice.py").write_text(source + "def make(seed): return sixes(1 + seed % 2)\n")
    server.reply = lambda prompt, choice: "456"[choice]
    flags = f"--equal-cost --json --model m --base-url {server.url} -o {tmp_path / 'out'}"
    assert main(["bench", f"{tmp_path / 'dice.py'}:{name}", "-m", "bfs b=5", *flags.split()]) == 0
    (verdict,) = json.loads(capsys.readouterr().out)["verdicts"]
    assert (verdict["paid"], verdict["gain"]["value"]) == (True, 1)


@pytest.mark.parametrize("inputs", [["free", "bad", "checked"], ["checked", "bad", "free"]])
async def test_the_rival_uses_checks_that_only_some_problems_have(inputs, tmp_path):
    def task(input):
        check = {"free": None, "checked": lambda answer: answer == "6"}[input]
        return sixes(1, direct=Direct(question="Throw a die.", check=check))

    problems = [Problem(each, expected="6") for each in inputs]
    sweep = Sweep(task, ["bfs"], model=dice(), problems=problems, folder=tmp_path, equal_cost=True)
    await sweep.run()
    assert {trial.method for trial in read_trials(tmp_path)} == {"bfs", "best_of_k at cost of bfs"}
