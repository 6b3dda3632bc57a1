"""A vote loses no paid sample and no setting in silence."""

import anyio
import pytest

from tests.vote.test_question import small
from tot import (
    Ballot,
    Budget,
    Completion,
    FunctionModel,
    Majority,
    ModelError,
    Result,
    Sample,
    Task,
    answer_task,
    baseline,
    question_task,
    solve,
)

CUT = Completion("Let me think.\nSo the", truncated=True)
VOTES = {
    "default": lambda: answer_task("How many?", k=4),
    "fixed": lambda: baseline("How many?", "self_consistency", k=4),
    "early": lambda: baseline("How many?", "self_consistency", k=4, until=0.95),
    "own": lambda: Task(
        root="",
        depth=1,
        generator=Sample("How many?", k=4),
        choose=Majority(lambda text: text.partition("Answer: ")[2] or None),
    ),
}


def one_by_one(function):
    model = FunctionModel(function)
    model.max_samples = 1
    return model


@pytest.mark.parametrize("vote", VOTES)
@pytest.mark.parametrize(
    "other", [CUT, "I cannot tell.", "", ModelError("It broke.", kind="request")]
)
async def test_a_lost_sample_lowers_the_share(vote, other):
    def reply(request):
        if request.index == 1 and isinstance(other, Exception):
            raise other
        return other if request.index == 1 else "Answer: 5"

    result = await solve(VOTES[vote](), model=one_by_one(reply))
    asked = len(result.calls)
    assert (result.tally, result.share) == ({"5": asked - 1}, (asked - 1) / asked)
    assert "1 of the samples had no vote, which lowers the share." in result.notes


async def test_a_vote_in_which_nothing_could_be_read_is_not_solved():
    model = small(lambda request: "I cannot tell." if request.index else "Hmm.")
    result = await solve("How many?", model=model)
    assert (result.answer, result.share, result.stop_reason) == ("I cannot tell.", 0, "exhausted")
    assert [ballot.counted_for for ballot in result.ballots] == [None] * 8


async def test_a_saved_run_says_what_each_sample_counted_for(tmp_path):
    replies = ["Answer: 18", "", "9 + 9 = 17\nAnswer: 17", CUT, "Answer: $18"]
    result = await solve(answer_task("?", k=5), model=small(lambda r: replies[r.index]))
    result.save(tmp_path / "run.json")
    loaded = Result.load(tmp_path / "run.json")
    assert loaded.ballots == [
        Ballot(1, "18", "18"),
        Ballot(2, "17", "17", 0.01, "It has a slip in its arithmetic."),
        Ballot(4, "$18", "18"),
        Ballot(3, None, None, 1, "It was cut off."),
        Ballot(None, None, None, 1, "It was empty."),
    ]
    assert loaded.share == result.share == pytest.approx(2 / 4.01)


@pytest.mark.parametrize("vote", VOTES)
async def test_a_time_limit_keeps_the_samples_of_an_unfinished_wave(vote):
    async def reply(request):
        await anyio.sleep(600 if request.index == 1 else 0)
        return "Answer: 5"

    result = await solve(VOTES[vote](), model=one_by_one(reply), budget=Budget(seconds=1))
    assert (result.stop_reason, result.tally) == ("budget", {"5": result.usage.completions})
    assert result.usage.completions >= 2


async def test_a_time_limit_that_falls_while_answers_are_compared_keeps_them(monkeypatch):
    async def endless(work):
        await anyio.sleep_forever()

    monkeypatch.setattr("tot.parsing.algebra.in_thread", endless)
    model = FunctionModel(lambda request: f"Answer: (p+q)^{{{70 + request.index}}}")
    result = await solve("Expand it.", model=model, budget=Budget(seconds=0.5))
    assert (result.answer, result.stop_reason) == ("(p+q)^{70}", "budget")
    assert any("Time ran out" in note for note in result.notes)


async def test_a_vote_on_plain_numbers_starts_no_thread(monkeypatch):
    async def reply(request):
        return f"Answer: {[17, 18, '$18', 18.0][request.index % 4]}"

    model = FunctionModel(reply)
    monkeypatch.setattr("threading.Thread", None)
    assert (await solve("How many?", model=model)).answer == "18"


async def test_a_vote_works_under_another_strategy():
    model = FunctionModel(lambda request: f"Answer: {min(request.index, 1)}")
    result = await solve(VOTES["early"](), strategy="dfs", model=model)
    assert result.tally == {"1": 3, "0": 1}


async def test_a_small_model_keeps_the_users_evaluator():
    def mine(states, ctx):
        return [float("5" in str(state)) for state in states]

    model = small(lambda request: f"Answer: {request.index + 3}")
    for task in answer_task("Which?"), question_task("Which?"):
        assert (await solve(task.replace(evaluator=mine), model=model)).answer == "5"


async def test_a_baseline_keeps_a_replaced_budget_and_names_what_it_cannot_use():
    task = answer_task("Which?").replace(budget=Budget(calls=2), evaluator=lambda *_: [])
    result = await solve(baseline(task, "refine"), model=small(lambda r: f"Answer: {r.prompt}"))
    assert (result.usage.calls, result.stop_reason) == (2, "budget")
    assert "does not use the replaced evaluator" in result.notes[0]
