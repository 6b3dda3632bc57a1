import pytest

from tests.engine.toys import words
from tot import FunctionModel, InputError, baseline, solve
from tot_tasks import Game24

RIGHT, WRONG = "(13 - 9) * (10 - 4) = 24", "13 + 9 + 10 - 4 = 28"


async def run(task, kind, replies, k=3):
    queue = iter(replies)
    return await solve(baseline(task, kind, k=k), model=FunctionModel(lambda r: next(queue)))


async def test_io_takes_a_bare_answer_and_cot_wants_it_marked():
    assert (await run("2 + 2?", "io", ["4"])).answer == "4"
    assert (await run("2 + 2?", "cot", ["Two twos.\nAnswer: 4"])).answer == "4"
    rambling = await run("2 + 2?", "cot", ["Two twos."])
    assert (rambling.answer, rambling.unparsed) == (None, 1)


async def test_self_consistency_takes_the_commonest_answer_not_the_right_one():
    result = await run(Game24("4 9 10 13"), "self_consistency", [RIGHT, WRONG, WRONG])
    assert (result.answer, result.candidates) == (WRONG, [WRONG, RIGHT])
    assert (result.usage.calls, result.usage.completions) == (1, 3)


async def test_best_of_k_uses_the_check_where_there_is_one():
    result = await run(Game24("4 9 10 13"), "best_of_k", [WRONG, RIGHT, WRONG])
    assert (result.answer, result.verified) == (RIGHT, True)
    assert (await run(Game24("4 9 10 13"), "best_of_k", [WRONG] * 3)).answer is None


async def test_best_of_k_votes_where_there_is_none():
    def reply(request):
        if "Choice 1" in request.prompt:
            return "Best choice: " + request.prompt.split(":\nred")[0][-1]
        return "Answer: " + ["blue", "red", "green"][request.index]

    result = await solve(baseline("Which is warm?", "best_of_k", k=3), model=FunctionModel(reply))
    assert result.answer == "red"


async def test_refining_stops_at_a_checked_answer_and_shows_the_last_attempt():
    result = await run(Game24("4 9 10 13"), "refine", [WRONG, RIGHT])
    assert (result.answer, result.usage.calls) == (RIGHT, 2)
    assert WRONG in result.calls[1].request.prompt


async def test_refining_without_a_check_takes_the_last_readable_version():
    result = await run("Name?", "refine", ["Answer: a", "Answer: b", "no idea"])
    assert result.answer == "b"


def test_a_task_with_no_direct_form_says_what_to_add():
    with pytest.raises(InputError, match="direct=Direct"):
        baseline(words(), "io")
