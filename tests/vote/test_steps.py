"""Continue, Confidence and Combine."""

import math

import pytest

from tot import (
    Combine,
    Completion,
    Confidence,
    Continue,
    FunctionModel,
    InputError,
    Sample,
    Task,
    Thought,
    TokenLogprob,
    solve,
)


def token(text, **likely):
    top = {word: math.log(share) for word, share in likely.items()}
    return Completion(text, logprobs=(TokenLogprob(text, top[text], top),))


@pytest.mark.parametrize("root", [(), ""])
async def test_continue_hands_the_model_its_own_steps_and_lets_the_last_one_finish(root):
    def rest(request):
        return "one\n\ntwo\n\nthree\n\nAnswer: 4".removeprefix(request.prefill or "")

    task = Task(root=root, depth=3, generator=Continue("Count.", k=1, steps=3))
    result = await solve(task, model=FunctionModel(rest))
    assert [step.text for step in result.path] == ["one", "two", "three\n\nAnswer: 4"]
    assert [call.request.prefill for call in result.calls] == [None, "one\n\n", "one\n\ntwo\n\n"]
    assert {call.request.prompt for call in result.calls} == {"Count."}


async def test_a_steps_likelihood_is_its_prior():
    model = FunctionModel(lambda r: [token("a", a=0.2), token("b", b=0.7)][r.index])
    task = Task(root=(), depth=1, generator=Continue("Go", k=2, logprobs=0))
    result = await solve(task, model=model)
    assert (result.answer, result.path[0].prior) == ("b", pytest.approx(0.7))


@pytest.mark.parametrize(
    ("reply", "score"),
    [
        (token("No", No=0.5, Yes=0.2, yes=0.1, Maybe=0.2), 0.375),
        (token("The", The=0.9, not_=0.1), None),
        (Completion("Yes."), 1.0),
        (Completion("Perhaps"), None),
    ],
)
async def test_confidence_is_the_share_of_yes_among_the_labels(reply, score):
    task = Task(root=0, depth=1, generator=lambda s, ctx: [Thought("a", "a")])
    result = await solve(
        task.replace(evaluator=Confidence("Is {state} right?")),
        model=FunctionModel(lambda r: reply),
    )
    assert (result.nodes[1].score, result.unparsed) == (pytest.approx(score), score is None)
    assert [call.request.max_tokens for call in result.calls] == [1]


@pytest.mark.parametrize(
    "options", [{"b": 1}, {"b": 4}, {"strategy": "dfs"}, {"strategy": "best_first"}]
)
async def test_combine_merges_the_best_drafts_once_and_names_its_sources(options):
    def write(request):
        return "merged" if "Version" in request.prompt else f"draft {request.index}"

    task = Task(
        root="",
        depth=2,
        generator=Combine("Merge:\n{state}\nGo.", of=2, first=Sample("Draft.", k=4)),
        evaluator=lambda states, ctx: [
            {"draft 2": 0.8, "draft 0": 0.6, "merged": 1}.get(s, 0.1) for s in states
        ],
    )
    result = await solve(task, model=FunctionModel(write), **options)
    assert (result.answer, result.best.parent.id, result.best.thought.sources) == (
        "merged",
        3,
        (3, 1),
    )
    assert [call.request.prompt for call in result.calls[1:]] == [
        "Merge:\nVersion 1:\ndraft 2\n\nVersion 2:\ndraft 0\nGo."
    ]


async def test_combine_at_the_root_says_what_it_needs():
    with pytest.raises(InputError, match="first="):
        await solve(Task(root="", depth=1, generator=Combine("Merge.")), model=FunctionModel(str))
