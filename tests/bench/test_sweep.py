import json
from contextlib import suppress

import anyio
import pytest

from tests.bench.sums import PRICE, Doubling, model, outcomes, problems, reply
from tot import BFS, Domain, Grade, InputError, ModelError, Problem, Task, Thought, solve
from tot.bench import Method, Report, Sweep, read_trials


def sweep(folder, methods=("io", "bfs"), domain=None, **options):
    return Sweep(domain or Doubling(), methods, folder=folder, **{"model": model(), **options})


def counting(sent, **options):
    return model(lambda request: sent.append(request) or reply(request.prompt), **options)


async def test_figures(tmp_path):
    report = await sweep(tmp_path, seeds=2).run()
    io, bfs = report.rows
    assert (io.accuracy.value, bfs.accuracy.value, bfs.difference.value) == (0.25, 0.75, 0.5)
    assert (bfs.problems, bfs.trials, io.calls, bfs.calls) == (8, 16, 1, 2)
    assert (bfs.tokens, bfs.cost) == (8, pytest.approx(0.01))
    assert bfs.cost_per_solved == pytest.approx(0.01 / 0.75)
    assert (bfs.failed_steps, io.failed_steps, io.difference) == ({2: 4}, {}, None)
    assert report.billed.calls == 48
    assert repr(Report.load(tmp_path)) == repr(report)


async def test_the_method_that_runs_second_does_not_look_cheap(tmp_path):
    sent = []
    cached = counting(sent, cache_dir=tmp_path / "cache")
    report = await sweep(tmp_path, ["bfs b=1,2"], model=cached).run(jobs=1)
    first, second = report.rows
    assert (first.cost, first.warm, second.warm) == (second.cost, False, True)
    assert report.billed.calls == len(sent) == 16
    assert report.billed.cost == pytest.approx(8 * first.cost)


async def test_only_the_answer_returned_is_scored(tmp_path):
    class FiveFinals(Domain):
        def task(self, input):
            async def five(state, ctx):
                return [Thought(str(n), n) for n in range(5)]

            return Task(root=None, depth=1, generator=five, enough=None)

    report = await sweep(tmp_path, ["bfs"], FiveFinals(), problems=[Problem(0, expected=2)]).run()
    assert (report.rows[0].accuracy.value, report.rows[0].any_correct) == (0, 1)


async def test_a_rerun_pays_only_for_what_is_new(tmp_path):
    sent = []
    cached = counting(sent, cache_dir=tmp_path / "cache")
    first = await sweep(tmp_path, ["bfs"], model=cached).run()
    sent.clear()
    report = await sweep(tmp_path, ["io", "bfs"], model=cached).run()
    assert (len(sent), report.billed.calls) == (8, 24)
    assert [(row.method, row.trials) for row in report.rows] == [("io", 8), ("bfs", 8)]
    assert (report.rows[1].seconds, report.rows[1].warm) == (
        pytest.approx(first.rows[0].seconds),
        False,
    )
    assert not (tmp_path / "earlier.jsonl").exists()


async def test_a_change_that_no_setting_shows_is_never_missed(tmp_path):
    hidden = {"prompt": "Step of", "grade": True}

    class Changing(Domain):
        def task(self, input):
            async def step(state, ctx):
                return [Thought(each, 1) for each in await ctx.sample(f"{hidden['prompt']} 1")]

            return Task(root=0, depth=1, generator=step)

        async def grade(self, problem, answer, model):
            return Grade((answer == "2") == hidden["grade"])

    options = {"model": model(cache_dir=tmp_path / "cache"), "problems": problems(1)}
    for change, right in ({}, 1), ({"prompt": "Double"}, 0), ({"grade": False}, 1):
        hidden.update(change)
        (row,) = (await sweep(tmp_path, ["bfs"], Changing(), **options).run()).rows
        assert (row.trials, row.accuracy.value) == (1, right)
    assert [each.correct for each in read_trials(tmp_path / "earlier.jsonl")] == [True, False]


@pytest.mark.parametrize("name", ["trials.jsonl", "earlier.jsonl", "spent.json"])
async def test_a_file_of_the_users_is_left_alone(tmp_path, name):
    (tmp_path / name).write_text(text := '{"patient": 7}\n')
    with pytest.raises(InputError, match=name):
        await sweep(tmp_path).run()
    assert (tmp_path / name).read_text() == text


async def test_a_rerun_replaces_torn_and_damaged_lines(tmp_path):
    await sweep(tmp_path).run()
    whole, file = outcomes(tmp_path), tmp_path / "trials.jsonl"
    file.write_bytes(file.read_bytes()[:-40])
    assert len(outcomes(tmp_path)) == 15
    file.write_bytes(b"\xff\xe0" + file.read_bytes())
    with pytest.raises(InputError, match="line 1 is not a trial"):
        Report.load(tmp_path)
    await sweep(tmp_path).run()
    assert outcomes(tmp_path) == whole


async def test_a_newer_format_is_left_alone(tmp_path):
    (tmp_path / "trials.jsonl").write_text('{"format": 2}\n')
    with pytest.raises(InputError, match="format 2"):
        await sweep(tmp_path).run()
    assert json.loads((tmp_path / "trials.jsonl").read_text()) == {"format": 2}


@pytest.mark.parametrize("error", [KeyError("x"), ModelError("503", kind="unavailable")])
async def test_a_failed_trial_is_no_wrong_answer_and_is_tried_again(tmp_path, error):
    def flaky(request):
        if request.prompt.endswith("of 1"):
            raise error
        return reply(request.prompt)

    cache = {"cache_dir": tmp_path / "cache"}
    (row,) = (await sweep(tmp_path, ["bfs"], model=model(flaky, **cache)).run()).rows
    assert (row.errors, row.trials, row.accuracy.value) == (1, 7, pytest.approx(5 / 7))
    assert str(error) in row.first_error
    sent = []
    (row,) = (await sweep(tmp_path, ["bfs"], model=counting(sent, **cache)).run()).rows
    assert (row.errors, row.trials, len(sent), len(outcomes(tmp_path))) == (0, 8, 2, 8)


@pytest.mark.parametrize(("kind", "recorded"), [("fatal", 0), ("unavailable", 20)])
async def test_a_dead_model_ends_the_sweep(tmp_path, kind, recorded):
    def dead(request):
        raise ModelError("no way", kind=kind)

    with pytest.raises(ModelError, match="no way"):
        await sweep(tmp_path, ["io"], model=model(dead), problems=problems(99)).run(jobs=1)
    assert recorded == (len(outcomes(tmp_path)) if recorded else len(list(tmp_path.glob("tr*"))))


class Judged(Doubling):
    async def grade(self, problem, answer, model):
        verdict = await solve(Doubling(depth=1).task(problem.input + 100), model=model)
        return Grade(answer == str(problem.expected), {"verdict": float(verdict.answer)})


class WithOwnJudge(Judged):
    own: object

    async def grade(self, problem, answer, model):
        return await super().grade(problem, answer, self.own)


class WithOwnModel(Doubling):
    """It pays a second model, and hides every failure."""

    own: object

    def task(self, input):
        async def step(state, ctx):
            with suppress(ModelError):
                (text,) = await ctx.sample(
                    f"Step {ctx.depth} of {input}", model=self.own, max_tokens=4
                )
                return [Thought(text, text)]
            return [Thought("no idea", "")]

        return super().task(input).replace(generator=step)


@pytest.mark.parametrize("cap", [0, 0.15, 0.3])
@pytest.mark.parametrize("kind", [Doubling, Judged, WithOwnJudge, WithOwnModel])
async def test_the_cap_is_never_passed_and_cuts_no_trial_short(tmp_path, server, kind, cap):
    server.reply = reply
    cached = {"price": PRICE, "cache_dir": tmp_path / "cache"}
    paid = server.model(**cached)
    domain = kind(own=server.model("own", **cached)) if "own" in kind.model_fields else kind()
    capped = sweep(tmp_path, ["bfs"], domain, model=paid, problems=problems(30))
    for _ in range(2):  # a rerun gets no new allowance
        report = await capped.run(max_cost=cap)
        assert report.billed.cost == pytest.approx(0.006 * len(server.requests))
        assert cap - 0.09 < report.billed.cost <= cap  # one call's worst case is under 0.09
    done = list(read_trials(tmp_path)) if report.rows else []
    assert report.missing == 30 - len(done) > 0
    assert all(trial.correct == bool(int(trial.problem[1:]) % 4) for trial in done)
    calls_each = 3 if issubclass(kind, Judged) else 2
    assert (
        len(server.requests) - calls_each * len(done) < calls_each
    )  # at most one trial was begun in vain
    report = await capped.run(max_cost=10)
    assert (report.missing, report.rows[0].calls, report.billed.calls) == (0, 2, 30 * calls_each)


async def test_calls_that_were_cut_off_count_at_their_worst(tmp_path):
    async def stuck(request):
        scope.cancel()
        await anyio.sleep_forever()

    with anyio.CancelScope() as scope:
        await sweep(tmp_path, ["bfs"], model=model(stuck)).run(jobs=1)
    report = await sweep(tmp_path, ["bfs"]).run(max_cost=0.1)
    assert (report.unsure, report.billed.calls) == (pytest.approx(0.083), 0)


async def test_a_cap_needs_a_price(tmp_path):
    sent = []
    with pytest.raises(InputError, match="needs a price"):
        await sweep(tmp_path, model=counting(sent, price=None)).run(max_cost=1)
    assert not sent


async def test_two_sweeps_cannot_share_a_folder(tmp_path):
    async def meddle(request):
        with pytest.raises(InputError, match="another sweep"):
            await sweep(tmp_path).run()
        return "2"

    report = await sweep(tmp_path, ["io"], model=model(meddle), problems=problems(2)).run()
    assert report.rows[0].accuracy.value == 0.5


def test_the_grid(tmp_path):
    methods = ["io", "best-of-k:k=2,3", "dfs threshold=none,0.5", Method(BFS(b=7), depth=[1, 3])]
    grid = sweep(tmp_path, methods, settings={"calls": 50}, seeds=2)
    assert [(each.method, each.most_calls // 16) for each in grid.forecast()] == [
        ("io", 1),
        ("best_of_k k=2", 7),
        ("best_of_k k=3", 13),
        ("dfs threshold=none", 50),
        ("dfs threshold=0.5", 50),
        ("BFS depth=1", 50),
        ("BFS depth=3", 50),
    ]
    two = sweep(tmp_path, model=[model(name="a"), model(name="b")], settings={"b": [1, 2]})
    assert [each.method for each in two.forecast()][2:5] == ["bfs b=2 (a)", "io (b)", "bfs b=1 (b)"]


async def test_the_forecast_is_an_upper_bound(tmp_path):
    one_at_a_time = model(lambda request: f"Answer: {request.index}")
    one_at_a_time.max_samples = 1
    methods = ["io", "cot", "self_consistency k=3", "best_of_k k=1,14", "refine k=2", "bfs"]
    grid = sweep(tmp_path, methods, model=one_at_a_time, problems=problems(1))
    forecast = grid.forecast()
    for row, planned in zip((await grid.run()).rows, forecast, strict=True):
        assert 0 < row.calls <= planned.most_calls


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"methods": ["bsf"]}, "unknown method 'bsf'"),
        ({"methods": ["io b=2"]}, "io has no setting 'b'"),
        ({"methods": ["bfs b=x"]}, "bfs b=x: b: .*integer"),
        ({"methods": ["bfs b=0"]}, "b must be"),
        ({"methods": ["bfs b"]}, "a setting looks like"),
        ({"methods": ["bfs depth=deep"]}, "depth: .*integer"),
        ({"methods": ["io", "io"]}, "two methods"),
        ({"settings": {"k": 2}}, "none of these methods has a setting 'k'"),
        ({"settings": {"b": []}}, "no values"),
        ({"baseline": "cot"}, "not among the methods"),
        ({"problems": []}, "at least one problem"),
        ({"problems": [Problem(1, expected=2), Problem(2)]}, "nothing can grade io on problem #2"),
    ],
)
def test_mistakes_are_named_before_any_call(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        sweep(tmp_path, **options)


async def test_a_task_that_verifies_needs_no_key(tmp_path):
    class Checked(Doubling):
        def task(self, input):
            return super().task(input).replace(verify=lambda state: state[-1] != "-1")

    report = await sweep(tmp_path, ["bfs"], Checked(), problems=[Problem(3), Problem(4)]).run()
    assert report.rows[0].accuracy.value == 0.5
