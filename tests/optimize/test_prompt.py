"""`prompt_task`, on models that learn from examples, or from the instruction."""

import pytest

from tot import Budget, Completion, FunctionModel, InputError, Price, prompt_task, solve

START = "Name the team."
TICKETS = [(f"ticket {n}", f"team {'abcde'[n // 40]}") for n in range(200)]


def model_of(answer, rewrite=lambda r: f"```\nName the team, please{'!' * r.index}\n```", **more):
    def reply(request):
        return (
            answer(request, dict(TICKETS)[request.prompt]) if request.system else rewrite(request)
        )

    return FunctionModel(reply, **more)


def by_example(request, team):
    known = {"team a", *(m["content"] for m in request.messages if m["role"] == "assistant")}
    return team if team in known else "nobody"


async def tune(model, rows=TICKETS, budget=None, start=START, **options):
    task = prompt_task(start, rows, **options)
    return await solve(task, model=model, budget=budget or Budget(evaluations=500))


async def test_the_messages_are_exactly_those_measured_and_every_call_counts():
    result = await tune(model_of(by_example))
    assert (result.answer, result.value) == (START, 1)
    assert result.gain.low > 0.5
    system, *turns = result.output
    assert system == {"role": "system", "content": START}
    shots = [(a["content"], b["content"]) for a, b in zip(turns[::2], turns[1::2], strict=True)]
    assert set(shots) <= set(TICKETS)

    tried = [call.request for call in result.best.calls if call.purpose == "evaluate"]
    assert all(request.messages[:-1] == result.output for request in tried)
    assert not {request.prompt for request in tried} & dict(shots).keys()
    assert result.usage_by_purpose["evaluate"].calls == result.evaluations <= 500


async def test_learning_examples_by_heart_is_no_gain():
    def by_heart(request, team):
        return team if str(request.messages).count(f"'{request.prompt}'") > 1 else "nobody"

    result = await tune(model_of(by_heart))
    assert (len(result.output), result.gain) == (1, (0, 0, 0))
    assert {node.metric for node in result.nodes} <= {0, None}


async def test_a_rewrite_sees_mistakes_but_no_held_out_example():
    model = model_of(lambda r, team: team if "please" in r.system else "nobody")
    result = await tune(model)
    assert "please" in result.answer
    assert len(result.output) == 1
    asked = "\n".join(call.request.prompt for call in result.calls if call.purpose == "generate")
    assert "Its reply: nobody\nThe right reply: team" in asked
    assert not any(f"{call.request.prompt}\n" in asked for call in result.calls[-100:])


async def test_of_two_equal_prompts_the_shorter_wins():
    model = model_of(lambda _, team: team, lambda _: "Team?")
    result = await tune(model, TICKETS[::10])
    assert (result.answer, result.gain.value, result.stop_reason) == ("Team?", 0, "exhausted")


async def test_a_rewrite_that_was_cut_off_is_not_tried():
    model = model_of(lambda *_: "nobody", lambda _: Completion("Name th", truncated=True))
    result = await tune(model, budget=Budget(evaluations=80))
    assert {node.state.instruction for node in result.nodes} == {START}
    assert result.unparsed


async def test_a_good_prompt_is_changed_only_once_it_has_made_ten_mistakes():
    result = await tune(model_of(lambda r, team: team if team != "team e" else "nobody"))
    first = next(node for node in result.nodes if node.thought.kind == "add")
    assert len(first.state.shots) == 10


async def test_a_small_model_is_given_the_opening_fence_of_its_rewrite():
    def rewrite(request):
        return "Name it, please.\n" if request.prefill else "Name it, please. That is better."

    model = model_of(lambda r, team: team if "please" in r.system else "nobody", rewrite)
    model.small = True
    assert (await tune(model)).answer == "Name it, please."


async def test_a_few_examples_can_still_teach():
    result = await tune(model_of(by_example), TICKETS[40:120:5])
    assert result.value == 1


async def test_a_budget_in_dollars_covers_the_holdout():
    model = model_of(by_example, price=Price(10, 10))
    result = await tune(model, budget=Budget(dollars=0.3), max_tokens=8)
    assert 0.2 < result.usage.cost <= 0.3
    assert result.measurement.count >= 32


async def test_the_user_may_grade():
    async def grade(reply, expected):
        return 0.5 * reply.endswith(expected), "Be brief."

    result = await tune(model_of(lambda _, team: f"It is {team}"), TICKETS[::10], grade=grade)
    assert result.value == 0.5
    assert any("Be brief." in call.request.prompt for call in result.calls)


@pytest.mark.parametrize(
    ("start", "rows", "cause"),
    [
        (" ", TICKETS, "empty"),
        (START, [*TICKETS, "text"], "example 201 must be an"),
        (START, [("text", None)], "no expected reply"),
        (START, [("Text", "a"), ("text ", "a"), ("other", "b"), ("OTHER", "c")], "there are 2"),
    ],
)
def test_bad_input_is_refused(start, rows, cause):
    with pytest.raises(InputError, match=cause):
        prompt_task(start, rows)
