import asyncio
import random
from collections import Counter

import anyio
import pytest

from tests.players import tree_of
from tests.tasks.crossword.puzzles import CLUES, PUZZLE, SOLUTION, SOLVED, model_of, solver
from tot import Budget, FunctionModel, InputError, ModelError, baseline, solve
from tot_tasks import Crossword
from tot_tasks.crossword import CrosswordDomain
from tot_tasks.crossword.examples import EXAMPLES


def scripted(proposals, verdict="maybe"):
    return model_of(lambda prompt: verdict if "Cells:" in prompt else proposals)


@pytest.mark.parametrize("strategy", [None, "bfs", "dfs", "beam", "best_first"])
async def test_every_strategy_recovers_from_a_confident_wrong_word(strategy):
    model = model_of(solver(extra="h1. liver (certain)"))
    result = await solve(Crossword(CLUES, samples=1), strategy=strategy, b=2, model=model)
    assert (result.answer, result.stop_reason) == (SOLVED, "solved")
    assert len(result.path) == 10


async def test_mcts_spends_its_budget_and_still_gives_the_fill():
    model, budget = model_of(solver()), Budget(calls=60)
    result = await solve(Crossword(CLUES, samples=1), strategy="mcts", model=model, budget=budget)
    assert (result.answer, result.stop_reason) == (SOLVED, "budget")


@pytest.mark.parametrize("example", EXAMPLES)
async def test_other_sizes_and_black_cells(example):
    domain = CrosswordDomain(samples=1)
    problem, model = domain.parse_record(example), model_of(solver(example))
    task = domain.task(problem.input)
    result = await solve(task, model=model)
    assert (await domain.grade(problem, result.answer, model)).correct
    assert task.draw(result.state) == [list(row) for row in example["solution"]]
    assert not any(word in result.calls[0].request.prompt for word in example["solution"])


async def test_an_impossible_clue_prunes_the_state():
    result = await solve(Crossword(CLUES), model=model_of(solver(extra="h1. liver (certain)")))
    wrong = result.nodes[1]
    assert (wrong.thought.text, wrong.score, wrong.dropped) == ("h1. LIVER", 0, "threshold")
    assert wrong.verdicts == ("h1 LIVER: impossible",)
    assert not wrong.expansions


async def test_confidences_are_summed_over_samples():
    replies = ["h1. heart (high)\nh1. heart (high)\nh2. ember (certain)", "h1. heart (low)"]
    model = FunctionModel(lambda request: replies[request.index])
    result = await solve(Crossword(CLUES, samples=2), model=model, budget=Budget(calls=1))
    assert [(n.thought.text, n.thought.prior) for n in result.nodes[1:]] == [
        ("h2. EMBER", 0.5),
        ("h1. HEART", 0.3),
    ]


async def test_letters_constrain_the_other_clues_and_never_change():
    result = await solve(Crossword(CLUES), model=scripted("h1. heart (certain)\nv1. spade (low)"))
    assert not result.nodes[1].children
    assert f"v2. {CLUES[6]}: E _ _ _ _" in result.nodes[1].calls[-1].request.prompt
    assert result.answer == "HEART\n_____\n_____\n_____\n_____"
    assert result.stop_reason == "exhausted"


@pytest.mark.parametrize("strategy", ["dfs", "bfs"])
async def test_word_orders_merge_and_each_pattern_is_judged_once(strategy):
    model = scripted("h1. heart (high)\nh2. ember (high)\nh3. abuse (high)")
    result = await solve(Crossword(CLUES), model=model, strategy=strategy)
    assert len(result.nodes) == 2**3
    assert set(Counter(call.request.prompt for call in result.calls).values()) == {1}


async def test_a_states_clues_are_judged_at_once():
    together = asyncio.Barrier(6)  # the second word, and the five that cross both
    arrivals = []

    async def reply(request):
        if "Cells:" not in request.prompt:
            return "h1. heart (high)\nh2. ember (high)"
        if "H E A R T" not in request.prompt:
            arrivals.append(await together.wait())
        return "maybe"

    with anyio.fail_after(60):
        await solve(Crossword(CLUES, samples=1), model=FunctionModel(reply))
    assert len(arrivals) == 6


async def test_the_tree_does_not_depend_on_timing():
    reply = solver(EXAMPLES[1], extra="h1. deck (certain)")

    async def run(seed):
        delays = random.Random(seed)

        async def slowly(request):
            await anyio.sleep(delays.random() / 300)
            return reply(request.prompt)

        task = Crossword(EXAMPLES[1], samples=1)
        return tree_of(await solve(task, model=FunctionModel(slowly), strategy="bfs", b=2))

    assert await run(1) == await run(2)


async def test_the_default_answer_uses_words_that_no_visit_wrote():
    model = model_of(solver(extra="h1. liver (certain)"))
    confident = await solve(Crossword(CLUES, visits=1), model=model)
    deepest = await solve(Crossword(CLUES, visits=1, rule="deepest"), model=model)
    assert confident.answer == SOLVED
    assert deepest.answer.split() == ["LIVER"] + ["_____"] * 4
    assert confident.usage.calls == deepest.usage.calls == 2


async def test_replies_that_cannot_be_read_are_counted():
    result = await solve(Crossword(CLUES), model=scripted("I give up."))
    assert (result.answer, result.unparsed) == (None, 8)
    result = await solve(Crossword(CLUES), model=scripted("h1. heart (low)", "Hmm."))
    assert (result.nodes[1].score, result.nodes[1].expansions, result.unparsed) == (None, 1, 1)


async def test_one_failed_verdict_does_not_cost_the_others():
    truly = solver(extra="h1. liver (certain)")

    def reply(prompt):
        if "Cells: E M B E R" in prompt:
            raise ModelError("filtered", kind="request")
        return truly(prompt)

    result = await solve(Crossword(CLUES, samples=1), model=model_of(reply), strategy="bfs", b=1)
    assert [node.score for node in result.nodes[1:4]] == [0, 0.55, None]
    assert result.answer == SOLVED


async def test_a_small_model_guesses_each_clue_once_and_code_counts_the_letters():
    words = {clue: slot.read(SOLUTION) for slot, clue in PUZZLE.clues.items()}
    model = model_of(
        lambda prompt: next(f"it, {w.lower()}, too long" for c, w in words.items() if c in prompt)
    )
    model.small = True
    result = await solve(Crossword(CLUES), model=model)
    assert result.answer == SOLVED
    assert result.usage.calls == 10
    assert "small" in result.notes[0]


async def test_a_small_models_guess_is_not_a_word_of_its_clue():
    model = model_of(lambda prompt: "Guesses: kings, cards" if "aces" in prompt else "")
    model.small = True
    result = await solve(Crossword(["Kings and aces", *CLUES[1:]]), model=model)
    assert [node.thought.text for node in result.nodes[1:]] == ["h1. CARDS"]


async def test_baselines_answer_with_a_grid():
    reply = "h1 is HEART.\n\nAnswer:\n" + "\n".join(" ".join(row) for row in SOLUTION)
    result = await solve(baseline(Crossword(CLUES), "cot"), model=scripted(reply))
    assert result.answer == SOLVED


async def test_clues_stay_text_and_cross_references_get_printed_numbers():
    clues = ["{state} %s </script>, like 6-Across", *CLUES[1:]]
    prompt = (await solve(Crossword(clues), model=scripted(""))).calls[0].request.prompt
    assert f"h1. [1-Across] {clues[0]}" in prompt
    assert "h2. [6-Across]" in prompt


@pytest.mark.parametrize("settings", [{"samples": 0}, {"visits": 0}, {"rule": "best"}])
def test_bad_settings_are_named(settings):
    with pytest.raises(InputError, match=next(iter(settings))):
        Crossword(CLUES, **settings)
