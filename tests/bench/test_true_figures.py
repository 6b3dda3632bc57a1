"""No figure is wrong in silence, and nothing is paid for that cannot be graded."""

import anyio
import pytest

from tests.bench.sums import Doubling, model, problems, reply
from tot import Domain, Grade, InputError, ModelError, Problem, Propose, Task, Value
from tot.bench import Method, Report, Sweep, read_trials


class Pick(Domain):
    def task(self, input):
        generator = Propose(f"options {input}", step=lambda state, line: line)
        return Task(root="", depth=1, generator=generator, evaluator=Value("judge {state}"))


def picker(fails_with=None, **options):
    def function(request):
        if request.prompt.startswith("options"):
            return "bad\ngood"
        if fails_with and "good" in request.prompt:
            raise ModelError("no", kind=fails_with)
        return "sure" if "good" in request.prompt else "likely"

    return model(function, **options)


def picks(folder, model, methods=("bfs",), **options):
    problems = [Problem("p", expected="good")]
    return Sweep(Pick(), methods, model=model, problems=problems, folder=folder, **options)


async def test_a_trial_that_met_an_outage_runs_again(tmp_path):
    report = await picks(tmp_path, picker("unavailable")).run()
    assert (report.rows[0].accuracy.value, report.rows[0].outages) == (0, 1)
    assert "an outage cost 1 trial some calls" in str(report)
    (row,) = (await picks(tmp_path, picker()).run()).rows
    assert (row.trials, row.accuracy.value, row.outages) == (1, 1, 0)


async def test_a_call_that_can_never_succeed_is_no_outage(tmp_path):
    (row,) = (await picks(tmp_path, picker("request")).run()).rows
    assert (row.failed_calls, row.outages) == (1, 0)


async def test_notes_reach_the_report(tmp_path):
    (tmp_path / "blocked").touch()
    report = await picks(tmp_path, picker(cache_dir=tmp_path / "blocked")).run()
    assert any(note.startswith("In 1 trial: ") and "blocked" in note for note in report.notes)
    assert str(Report.load(tmp_path)) == str(report)


async def test_merged_rows_and_odd_keys_are_told(tmp_path):
    rows = [*problems(2), Problem(1, id="twin", expected=2), Problem(9, id="p9", expected=[1, 2])]
    report = await Sweep(Doubling(), ["io"], model=model(), problems=rows, folder=tmp_path).run()
    merged, odd = report.notes
    assert (report.rows[0].trials, merged) == (3, "Merged 1 duplicate problem: twin repeats p1.")
    assert "1 problem (the first is p9) is a list" in odd


async def test_trials_record_the_key(tmp_path):
    rows = [Problem(4, expected="4 * 2 = 8\n#### 8"), Problem(8, expected=16.0)]
    await Sweep(Doubling(), ["io"], model=model(), problems=rows, folder=tmp_path).run(jobs=1)
    assert [(t.expected, t.correct) for t in read_trials(tmp_path)] == [("8", True), (16, True)]


class Extends(Doubling):
    async def grade(self, problem, answer, model):
        return await super().grade(problem, answer.strip(), model)


class Converts(Doubling):
    async def grade(self, problem, answer, model):
        return Grade(int(answer) == int(problem.expected))


class NeedsNone(Doubling):
    async def grade(self, problem, answer, model):
        return Grade(1 / int(answer) > 0)


@pytest.mark.parametrize("kind", [Doubling, Extends, Converts])
async def test_a_missing_key_is_refused_before_any_call(tmp_path, kind):
    sent = []
    with pytest.raises(InputError, match="nothing can grade"):
        rows = [*problems(3), Problem(7)]
        await Sweep(kind(), ["io"], model=model(sent.append), problems=rows, folder=tmp_path).run()
    assert not sent


async def test_a_grader_that_needs_no_key_is_not_refused(tmp_path):
    sweep = Sweep(NeedsNone(), ["io"], model=model(), problems=[Problem(4)], folder=tmp_path)
    assert (await sweep.run()).rows[0].accuracy.value == 1


def test_a_key_that_cannot_be_stored(tmp_path):
    with pytest.raises(InputError, match="problem x cannot be stored"):
        rows = [Problem(1, id="x", expected="\ud800")]
        Sweep(Doubling(), ["io"], model=model(), problems=rows, folder=tmp_path)


async def test_temperatures_share_their_models_limit(tmp_path):
    in_flight, seen = [], set()

    async def function(request):
        in_flight.append(request)
        await anyio.sleep(0.001)
        seen.add((request.temperature, len(in_flight)))
        in_flight.remove(request)
        return reply(request.prompt)

    one = model(function, concurrency=1)
    report = await Sweep(Doubling(), ["bfs temperature=0,0.9"], model=one, folder=tmp_path).run(
        jobs=4
    )
    assert [row.method for row in report.rows] == ["bfs temperature=0", "bfs temperature=0.9"]
    assert (seen, one.temperature) == ({(0, 1), (0.9, 1)}, None)


async def test_evaluators_are_compared(tmp_path):
    fooled = model(lambda request: "sure" if "bad" in request.prompt else "likely", name="fooled")
    methods = [Method("bfs", evaluator_model=[picker(name="sound"), fooled])]
    report = await picks(tmp_path, picker(), methods).run()
    assert [(row.method, row.accuracy.value) for row in report.rows] == [
        ("bfs evaluator_model=sound", 1),
        ("bfs evaluator_model=fooled", 0),
    ]


async def test_a_model_may_be_a_name(tmp_path, server, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    server.reply = reply
    report = await Sweep(
        Doubling(), ["io"], model="tiny", problems=problems(1), folder=tmp_path
    ).run()
    assert (report.rows[0].model, report.rows[0].accuracy.value) == ("tiny", 1)
