from dataclasses import replace

import pytest

from chameleon_adapter import Chameleon, Query, module, standard_modules
from tests.chameleon.support import PROGRAM, QUERY, SOLUTION, asked, scripted
from tests.players import tree_of
from tot import Budget, InputError, ModelError, Result, baseline, solve

STRATEGIES = ["bfs", "beam", "dfs", "best_first", "mcts"]
THREE = [
    f"knowledge_retrieval, {PROGRAM}",
    f"knowledge_retrieval, {SOLUTION}",
    f"knowledge_retrieval, table_verbalizer, {SOLUTION}",
]


def ran(result):
    return [node.state.ran[-1] for node in result.nodes[1:]]


async def test_a_fixed_plan_is_a_path_of_depth_t_with_no_evaluation_call():
    task = Chameleon(QUERY, plans=[THREE[0]])
    result = await solve(task, model=scripted(knowledge="Add them.", program="ans = 35 + 19"))
    assert (result.answer, result.stop_reason) == ("54", "solved")
    assert task.depth == len(result.path) == 5
    assert [node.depth for node in result.nodes] == [0, 1, 2, 3, 4, 5]
    assert ran(result) == THREE[0].split(", ")
    assert [call.purpose for call in result.calls] == ["generate", "generate"]


@pytest.mark.parametrize("strategy", [None, *STRATEGIES])
async def test_three_plans_pay_once_for_their_shared_prefix_and_vote(strategy):
    model = scripted(
        knowledge="Add.", verbalize="Boats.", program="ans = 53", solution="Answer: 54"
    )
    result = await solve(Chameleon(QUERY, plans=THREE), model=model, strategy=strategy)
    assert len(asked(result, "knowledge")) == ran(result).count("knowledge_retrieval") == 1
    assert result.usage.calls == 5
    assert ran(result).count("answer_generator") == 3
    assert (result.answer, result.candidates) == ("54", ["54", "53"])


@pytest.mark.parametrize(
    ("plans", "answer"), [((PROGRAM, SOLUTION), "1"), ((SOLUTION, PROGRAM), "2")]
)
async def test_a_tie_goes_to_the_preferred_plan(plans, answer):
    model = scripted(program="ans = 1", solution="Answer: 2")
    assert (await solve(Chameleon(QUERY, plans=plans), model=model)).answer == answer


async def test_answers_agree_by_value():
    model = scripted(
        program="ans = 3 / 4",
        verbalize="Boats.",
        solution=lambda prompt: "Answer: 6/8" if "Boats." in prompt else "Answer: 9",
    )
    plans = [SOLUTION, PROGRAM, f"table_verbalizer, {SOLUTION}"]
    assert (await solve(Chameleon(QUERY, plans=plans), model=model)).answer == "0.75"


@pytest.mark.parametrize("strategy", STRATEGIES)
async def test_a_failing_module_backtracks_to_another_plan(strategy):
    model = scripted(program="ans = 1 / 0", solution="Answer: 54")
    task = Chameleon(QUERY, plans=[PROGRAM, SOLUTION])
    result = await solve(task, model=model, strategy=strategy)
    assert result.answer == "54"
    assert len(asked(result, "program")) == 2
    assert any("ZeroDivisionError" in note for note in result.notes)


async def test_a_plan_sampled_twice_runs_once_and_votes_twice():
    plans = [f"[{SOLUTION}]", f"[{PROGRAM}]", f"[{PROGRAM}]"]
    model = scripted(plan=plans, program="ans = 54", solution="Answer: 1")
    result = await solve(Chameleon(QUERY), model=model)
    assert (result.answer, result.usage.calls, len(result.path)) == ("54", 3, 4)
    assert f"Plan: {PROGRAM.replace(', ', ' → ')}" in result.path[0].text


@pytest.mark.parametrize(("program", "answer", "calls"), [("ans = 54", "54", 2), ("1 +", "7", 4)])
@pytest.mark.parametrize("strategy", STRATEGIES)
async def test_a_reserve_plan_costs_nothing_until_the_others_fail(program, answer, calls, strategy):
    model = scripted(plan=f"[{PROGRAM}]", program=program, solution="Answer: 7")
    result = await solve(Chameleon(QUERY), model=model, strategy=strategy)
    assert (result.answer, result.usage.calls) == (answer, calls)


async def test_the_run_says_that_a_plan_was_repaired():
    model = scripted(plan='["Program_Generator", "calculator"]', program="ans = 54")
    result = await solve(Chameleon(QUERY), model=model)
    assert result.state.ran == ("program_generator", "program_executor", "answer_generator")
    assert any("repaired" in note and "calculator" in note for note in result.notes)


async def test_a_reply_without_a_plan_is_counted_and_replaced():
    model = scripted(plan="__import__('os').getcwd()", program="ans = 54", solution="Answer: 54")
    result = await solve(Chameleon(QUERY), model=model)
    assert (result.answer, result.unparsed) == ("54", 3)
    assert any("default" in note for note in result.notes)


async def test_the_planner_is_offered_only_what_the_query_allows():
    result = await solve(Chameleon("Why?"), model=scripted(plan=SOLUTION, solution="Answer: So"))
    [prompt] = asked(result, "plan")
    assert "- web_search: Looks up facts that are rare or recent. Needs query_generator" in prompt
    assert "row_lookup" not in prompt
    assert "image_captioner" not in prompt


async def test_a_small_model_writes_one_plan_under_a_grammar():
    model = scripted(plan=SOLUTION, solution="Answer: 54")
    model.small = True
    request = (await solve(Chameleon(QUERY), model=model)).calls[0].request
    assert request.n == 1
    assert '"row_lookup, "' in request.grammar


@pytest.mark.parametrize(
    ("plan", "cause"),
    [
        ("program_executor, answer_generator", "must come after program_generator"),
        ("solution_generator", "must end with answer_generator"),
        (f"image_captioner, {SOLUTION}", "needs a picture"),
        (f"oracle, {SOLUTION}", "'oracle' is not one of the modules"),
        (f"{SOLUTION}, row_lookup", "comes after the answer"),
    ],
)
def test_a_plan_of_the_users_own_is_refused_rather_than_repaired(plan, cause):
    with pytest.raises(InputError, match=cause):
        Chameleon(QUERY, plans=[plan])


async def test_one_decorated_function_adds_a_module():
    @module(needs="table")
    async def crew_list(state, ctx):
        """Tells the size of each crew."""
        return "The Otter has a crew of 3."

    model = scripted(plan=f"[crew_list, {SOLUTION}]", solution="Answer: 57")
    result = await solve(Chameleon(QUERY, modules=[*standard_modules(), crew_list]), model=model)
    assert "- crew_list: Tells the size of each crew." in asked(result, "plan")[0]
    assert "Crew list:\nThe Otter has a crew of 3." in asked(result, "solution")[0]


@pytest.mark.parametrize(("program", "times"), [("ans = 54", 0), ("ans = 1 / 0", 1)])
@pytest.mark.parametrize("prefix", ["", "row_lookup, "])
async def test_a_module_with_side_effects_waits_until_the_plans_before_it_fail(
    program, times, prefix
):
    sent = []

    @module(speculative=False)
    async def ask_captain(state, ctx):
        """Sends the captain a message."""
        sent.append(state.query.question)
        return "54"

    plans = [prefix + PROGRAM, f"{prefix}ask_captain, {SOLUTION}"]
    task = Chameleon(QUERY, modules=[*standard_modules(), ask_captain], plans=plans)
    result = await solve(task, model=scripted(program=program, solution="Answer: 54"))
    assert (result.answer, len(sent)) == ("54", times)


@pytest.mark.parametrize("error", [KeyError("mine"), ModelError("no credit")])
async def test_a_bug_or_a_fatal_error_in_a_module_reaches_the_caller(error):
    @module(gives="answer")
    async def broken(state, ctx):
        """Fails."""
        raise error

    with pytest.raises(type(error)) as caught:
        await solve(Chameleon(QUERY, modules=[broken], plans=["broken"]), model=scripted())
    assert caught.value is error


async def test_no_readable_answer_is_none():
    task = Chameleon(replace(QUERY, numeric=True), plans=[SOLUTION])
    result = await solve(task, model=scripted(solution="It is hard to say."))
    assert (result.answer, result.stop_reason, result.unparsed) == (None, "exhausted", 1)


async def test_a_budget_ends_the_search_with_the_answers_so_far():
    task = Chameleon(QUERY, plans=[SOLUTION, f"knowledge_retrieval, {PROGRAM}"])
    model = scripted(solution="Answer: 54", knowledge="Add.", program="ans = 1")
    result = await solve(task, model=model, budget=Budget(calls=2))
    assert (result.answer, result.stop_reason, result.usage.calls) == ("54", "budget", 2)


async def test_a_rerun_is_the_same_run_tools_included_and_can_be_saved(tmp_path, web):
    program = "import random\nans = random.randrange(10**9)"
    task = Chameleon(QUERY, plans=[f"query_generator, web_search, {PROGRAM}"])
    model = scripted(tmp_path, search_query="otter", program=program)
    first = await solve(task, model=model)
    model.offline = True
    second = await solve(task, model=model)
    assert tree_of(first) == tree_of(second)
    assert (second.billed.calls, len(web.requests)) == (0, 1)
    second.save(tmp_path / "run.json")
    assert Result.load(tmp_path / "run.json").answer == first.answer is not None


async def test_chain_of_thought_poses_the_same_problem(server):
    server.reply = lambda prompt, choice: "35 + 19 is **54**.\nAnswer: 54 people."
    result = await solve(baseline(Chameleon(QUERY), "cot"), model=server.model())
    assert result.answer == "54"
    assert "Otter | 35 | 19" in server.prompts[0]


async def test_braces_and_percent_signs_stay_text():
    query = Query("What is {state} %s {0}?", context="</script>")
    result = await solve(Chameleon(query, plans=[SOLUTION]), model=scripted(solution="Answer: x"))
    assert "Context: </script>\nQuestion: What is {state} %s {0}?" in asked(result, "solution")[0]
