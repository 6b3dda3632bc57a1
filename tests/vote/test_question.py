import pytest

from tot import FunctionModel, InputError, answer_task, baseline, question_task, solve


@pytest.mark.parametrize(
    ("step", "final"),
    [
        ("12 - 5 = 7.\n**Answer:** 7", True),
        ("The answer is: 7", True),
        ("So the answer is 7.5.", True),
        ("If the answer is 8, one is missing. Count again.", False),
        ("To answer this, multiply first.", False),
    ],
)
def test_a_step_that_gives_the_answer_ends_its_path(step, final):
    assert question_task("How many?").is_final((step,)) is final


def test_an_empty_question_is_refused():
    with pytest.raises(InputError, match="empty"):
        question_task(" ")


def small(function):
    model = FunctionModel(function)
    model.small = True
    return model


async def test_a_plain_question_is_put_to_a_vote_that_stops_early():
    result = await solve("6 * 7?", model=FunctionModel(lambda request: "Answer: 42"))
    assert (result.answer, result.stop_reason, result.share) == ("42", "solved", 1.0)
    assert (result.usage.calls, result.usage.completions) == (1, 3)


@pytest.mark.parametrize("options", [{"strategy": "bfs", "b": 5}, {"b": 2}, {"strategy": "dfs"}])
async def test_naming_a_strategy_makes_it_a_tree_of_steps(options):
    def reply(request):
        if "Verdict" in request.prompt:
            return "Verdict: sure"
        return "Six sevens.\nAnswer:" if "(none)" in request.prompt else "Answer: 42"

    result = await solve("6 * 7?", model=FunctionModel(reply), **options)
    assert (result.answer, len(result.path)) == ("42", 2)


@pytest.mark.parametrize("lead", ["", "Answer: "])
async def test_answers_that_are_texts_are_judged_after_one_wave(lead):
    def reply(request):
        if "Choice 1" in request.prompt:
            return "Best choice: " + request.prompt.split(":\nsea")[0][-1]
        return lead + ["sky ", "sea ", "sun "][request.index] * 40

    result = await solve("Write a poem.", model=FunctionModel(reply))
    assert (result.answer[:7], result.usage.calls) == ("sea sea", 2)


async def test_short_poems_are_texts_too():
    model = small(lambda request: f"Answer:\nrain {'drips ' * request.index}\non slate\nall night")
    assert (await solve("Write a haiku.", model=model)).usage.completions == 2


@pytest.mark.parametrize(
    ("settings", "method", "samples"),
    [
        ({}, None, 2),
        ({}, "default k=16", 2),
        ({}, "default until=0.9", 3),
        ({"until": 0.9}, None, 3),
        ({"until": 0.9}, "default k=16", 3),
        ({"output": int}, None, 3),
        ({"escalate": FunctionModel(lambda _: "Answer: 0")}, None, 3),
    ],
)
async def test_a_small_models_plain_vote_stops_sooner_unless_told(settings, method, samples):
    model = small(lambda _: '{"value": 42}' if "output" in settings else "Answer: 42")
    result = await solve(answer_task("6 * 7?", **settings), strategy=method, model=model)
    assert (result.answer, result.usage.completions) == ("42", samples)


async def test_a_small_model_gets_examples_and_its_greedy_sample_wins_a_tie():
    result = await solve("Which?", model=small(lambda request: f"Answer: {request.index}"))
    first, second, *_ = (call.request for call in result.calls)
    assert (first.temperature, first.n, second.temperature, len(first.messages)) == (0, 1, 0.6, 6)
    assert (result.answer, result.notes) == ("0", ["No two of the 8 answers agree."])


async def test_a_small_models_slips_in_arithmetic_lose_the_vote():
    replies = ["6 * 7 = 43\nAnswer: 43"] * 6 + ["6 * 7 = 42\nAnswer: 42"] * 2
    assert (await solve("6 * 7?", model=small(lambda r: replies[r.index]))).answer == "42"


async def test_a_small_models_tree_goes_on_from_corrected_lines():
    def reply(request):
        return f"Answer: {request.prefill.split()[-1]}" if request.prefill else "6 * 7 = 43\nmore"

    result = await solve("6 * 7?", strategy="beam", model=small(reply))
    assert [step.text for step in result.path] == ["6 * 7 = 42", "Answer: 42"]


@pytest.mark.parametrize("strategy", ["bfs", "beam", "dfs", "best_first", "mcts"])
async def test_a_small_models_steps_that_reach_the_same_numbers_pool(strategy):
    lines = ["6 + 7 = 13", "6 * 7 = 42", "So 7 * 6 = 42 in all", "That is 42"]

    def reply(request):
        if not request.prefill:
            return lines[request.index % 4]
        return "Answer: 42" if "42" in request.prefill else "Answer: 13"

    task = question_task("6 rows of 7?", k=4)
    result = await solve(task, strategy=strategy, model=small(reply))
    first = {node.thought.text: node.score for node in result.nodes if node.depth == 1}
    assert first == {"6 + 7 = 13": 0.25, "6 * 7 = 42": 0.75}
    assert (result.answer, result.stop_reason, result.tally["42"]) == ("42", "solved", 0.75)
    assert not any("agree" in note for note in result.notes)


async def test_a_small_models_steps_without_numbers_stay_apart():
    def reply(request):
        return "Answer: Oslo" if request.prefill else ["In Norway.", "Up north."][request.index]

    result = await solve(question_task("Which city?", k=2), model=small(reply))
    assert [node.score for node in result.nodes if node.depth == 1] == [0.5, 0.5]
    assert result.tally == {"Oslo": 1}


async def test_a_history_reaches_the_model():
    history = [{"role": "user", "content": "x is 3"}, {"role": "assistant", "content": "Noted."}]
    result = await solve(answer_task("x?", history=history), model=small(lambda r: "Answer: 3"))
    assert result.calls[0].request.messages[:2] == history


async def asked(question, first, others):
    model = FunctionModel(lambda request: f"Answer: {others if request.index else first}")
    return await solve(question, model=model)


@pytest.mark.parametrize(
    ("question", "odd", "usual"),
    [
        ("Sort 30, 4 and 17.", "30, 17, 4", "4, 17, 30"),
        ("Which version of Python added match?", "3.1", "3.10"),
    ],
)
async def test_answers_that_only_look_alike_are_not_pooled(question, odd, usual):
    result = await asked(question, odd, usual)
    assert (result.answer, result.tally[odd]) == (usual, 1)


async def test_a_price_is_the_same_without_its_last_zero():
    assert (await asked("What does it cost?", "3.1", "3.10")).share == 1


async def test_a_bare_number_does_not_join_two_units():
    model = FunctionModel(lambda request: f"Answer: 5 {['', 'mg', 'g', 'g'][request.index % 4]}")
    result = await solve(baseline("Which dose?", "self_consistency", k=4), model=model)
    assert result.tally == {"5": 2, "5 g": 2}


@pytest.mark.parametrize(
    "text", ["Rain\nIt falls all day.", "3 Tips\n\nSleep early.", "Yes. I will come."]
)
async def test_a_text_that_was_asked_for_is_kept_whole(text):
    assert (await asked("Please write a short note.", text, text)).answer == text
