from collections import Counter
from contextlib import nullcontext
from random import Random

import pytest

from tests.vote.test_typed import Point, giving
from tests.vote.test_voting import saying
from tot import Budget, FunctionModel, InputError, Price, Result, answer_task, solve
from tot.vote.consistency import confidence


def cascade(k=3, dear="9", **options):
    return answer_task("What is it?", k=k, escalate=saying([dear], "dear"), **options)


@pytest.mark.parametrize(("k", "until"), [(3, 0.9), (2, 0.9), (4, 1)])
async def test_samples_that_all_agree_stand(k, until):
    result = await solve(cascade(k, until=until), model=saying("1", "cheap"))
    assert (result.answer, result.answered_by, result.escalation) == ("1", "cheap", None)
    assert result.usage.completions == k


async def test_the_other_model_decides_as_soon_as_the_vote_cannot_be_clear(tmp_path):
    dear = saying("2", "dear", price=Price(0, 1e6))
    cheap = saying("121", "cheap", price=Price(0, 0))
    result = await solve(answer_task("What is it?", k=3, escalate=dear), model=cheap)
    assert [(c.model, c.request.index, c.request.n) for c in result.calls] == [
        ("cheap", 0, 2),
        ("dear", 0, 1),
    ]
    assert (result.answer, result.tally, result.stop_reason) == ("2", {"2": 2, "1": 1}, "solved")
    assert result.usage.cost == pytest.approx(result.calls[1].usage.completion_tokens)
    result.save(tmp_path / "run.json")
    loaded = Result.load(tmp_path / "run.json")
    assert loaded.answered_by == "dear"
    assert (loaded.best.thought.kind, loaded.best.thought.facts) == (
        "escalation",
        {"model": "dear"},
    )
    assert loaded.escalation.startswith("After 2 samples of at most 3, the vote was 1 to 1")


@pytest.mark.parametrize("seed", range(30))
async def test_it_stops_where_one_taken_sample_by_sample_would(seed):
    answers, k = Random(seed).choices("11123", k=9), 9

    def outcome(count):
        leader, rival, *_ = [n for _, n in Counter(answers[:count]).most_common()] + [0]
        if confidence(leader, rival) >= 0.9:
            return "cheap"
        return "dear" if confidence(leader + k - count, rival) < 0.9 else None

    count = next(filter(outcome, range(1, k + 1)))
    result = await solve(cascade(k), model=saying(answers, "cheap"))
    asked = sum(call.request.n for call in result.calls if call.model == "cheap")
    assert (asked, result.answered_by) == (count, outcome(count))


async def test_samples_without_an_answer_escalate_too():
    result = await solve(cascade(), model=FunctionModel(lambda request: "Hmm."))
    assert (result.answer, result.answered_by, result.share) == ("9", "dear", 1 / 3)
    assert "2 had no vote" in result.escalation


async def test_a_sample_never_counts_twice():
    model = saying("1234")
    result = await solve(answer_task("What is it?", k=3, escalate=model), model=model)
    assert result.tally == {"4": 1, "1": 1, "2": 1}


@pytest.mark.parametrize(("dear", "calls"), [("Hmm.", 9), ("Answer: 9", 1)])
async def test_without_the_other_reply_the_vote_stands_with_a_note(dear, calls):
    task = answer_task("What is it?", k=3, escalate=giving(dear))
    result = await solve(task, model=saying("12", "cheap"), budget=Budget(calls=calls))
    assert (result.answer, result.answered_by, result.escalation) == ("1", "cheap", None)
    assert any("unclear vote stands" in note for note in result.notes)


async def test_one_disputed_field_escalates_the_record():
    task = answer_task("Where?", k=3, output=Point, escalate=giving({"x": 1, "y": 9}))
    result = await solve(task, model=giving({"x": 1, "y": 2}, {"x": 1, "y": 3}))
    assert (result.output, result.shares) == (Point(1, 9), {"x": 1, "y": 1 / 3})
    assert result.share == 1 / 3
    assert "the vote on y was 1 to 1" in result.escalation


@pytest.mark.parametrize("escalate", ["", " ", 3, print])
def test_what_is_no_model_is_refused(escalate):
    with pytest.raises(InputError, match="escalate must be"):
        answer_task("What is it?", escalate=escalate)


async def test_a_missing_price_is_refused_before_any_call():
    cheap = FunctionModel(pytest.fail, price=Price(1, 1))
    with pytest.raises(InputError, match="none is known for dear"):
        await solve(cascade(), model=cheap, budget=Budget(dollars=1))


@pytest.mark.parametrize(
    ("listed", "is_refused"),
    [(["cheap", "dearer"], True), (["cheap", "dear:latest"], False), (["other"], False)],
)
async def test_a_name_that_the_server_lacks_is_refused_before_any_call(server, listed, is_refused):
    server.models, server.reply = listed, lambda prompt, n: "Answer: 1"
    task = answer_task("What is it?", k=3, escalate=server.model("dear"))
    with pytest.raises(InputError, match="no model 'dear'") if is_refused else nullcontext():
        await solve(task, model=server.model("cheap"))
    assert bool(server.prompts) is not is_refused


async def test_a_tree_is_refused_since_it_would_not_escalate():
    with pytest.raises(InputError, match="cascade"):
        await solve(cascade(), strategy="bfs", model=saying("121"))
