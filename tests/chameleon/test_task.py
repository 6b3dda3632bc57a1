import threading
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
    result = await solve(Chameleon("How many?"), model=model, strategy=strategy)
    assert (result.answer, result.usage.calls) == (answer, calls)


@pytest.mark.parametrize(
    ("plan", "solution", "small", "tally"),
    [
        (PROGRAM, "54", False, {"54": 8}),
        (PROGRAM, "7", False, {"54": 3, "7": 1}),
        (SOLUTION, "7", False, {"7": 3, "54": 1}),
        (SOLUTION, "7", True, {"54": 1, "7": 1}),
    ],
)
async def test_for_a_table_a_program_and_a_solution_check_each_other(plan, solution, small, tally):
    model = scripted(plan=f"[{plan}]", program="ans = 54", solution=f"Answer: {solution}")
    model.small = small
    result = await solve(Chameleon(QUERY), model=model)
    assert (result.answer, result.tally, result.usage.calls) == (next(iter(tally)), tally, 3)


async def test_a_program_and_a_solution_that_agree_outvote_more_plans_of_one_kind():
    model = scripted(
        program="ans = 54",
        verbalize="Boats.",
        solution=lambda prompt: "Answer: 9" if "Boats." in prompt else "Answer: 54",
    )
    plans = [*[f"table_verbalizer, {SOLUTION}"] * 3, PROGRAM, SOLUTION]
    result = await solve(Chameleon(QUERY, plans=plans), model=model)
    assert (result.answer, result.tally) == ("54", {"54": 4, "9": 3})


async def test_choices_that_differ_only_in_case_do_not_pool_their_votes():
    query = replace(QUERY, choices=("the Otter", "The otter"))
    model = scripted(program="ans = 'the Otter'", solution="Answer: (B)")
    result = await solve(Chameleon(query, plans=[PROGRAM, SOLUTION, SOLUTION]), model=model)
    assert result.tally == {"The otter": 2, "the Otter": 1}


async def test_the_planner_is_not_told_to_make_what_the_query_has():
    model = scripted(plan=SOLUTION, program="ans = 1", solution="Answer: 1")
    [prompt] = asked(await solve(Chameleon(QUERY), model=model), "plan")
    assert "- row_lookup: Keeps the rows that matter, of a long table.\n" in prompt


async def test_the_run_says_that_a_plan_was_repaired():
    model = scripted(plan='["Program_Generator", "calculator"]', program="ans = 54", solution="")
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


async def test_a_small_model_gets_the_same_examples_as_its_baseline():
    model = scripted(solution="Answer: 54")
    model.small = True
    task = Chameleon(QUERY, plans=[SOLUTION])
    [ours] = (await solve(task, model=model)).calls
    [theirs] = (await solve(task, strategy="cot", model=model)).calls
    assert ours.request.messages == theirs.request.messages
    assert len(ours.request.messages) == 7


async def test_a_small_model_writes_one_plan_under_a_grammar():
    model = scripted(plan=SOLUTION, solution="Answer: 54", program="ans = 54")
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

    model = scripted(plan=f"[crew_list, {SOLUTION}]", solution="Answer: 57", program="")
    result = await solve(Chameleon(QUERY, modules=[*standard_modules(), crew_list]), model=model)
    assert "- crew_list: Tells the size of each crew." in asked(result, "plan")[0]
    assert "Crew list:\nThe Otter has a crew of 3." in asked(result, "solution")[0]


async def test_a_bare_decorator_and_a_sync_function_make_a_module():
    @module
    def crew_list(state, ctx):
        """Tells the size of each crew."""
        return threading.current_thread().name

    task = Chameleon(QUERY, modules=[*standard_modules(), crew_list], plans=f"crew_list,{SOLUTION}")
    result = await solve(task, model=scripted(solution="Answer: 57"))
    assert result.state.get("crew_list") not in (None, threading.current_thread().name)


def test_what_is_no_module_is_refused_when_it_is_given():
    with pytest.raises(InputError, match=r"function \(state, ctx\), not 'table'"):
        module("table")
    with pytest.raises(InputError, match=r"function \(state, ctx\)"):
        module(lambda state: "")
    with pytest.raises(InputError, match="made with @module"):
        Chameleon(QUERY, modules=["row_lookup"])


@pytest.mark.parametrize(("planned", "runs"), [(2, 2), (40, 3)])
async def test_a_module_may_run_again_in_a_plan_and_later_prompts_see_each_output(planned, runs):
    @module
    async def count(state, ctx):
        """Counts."""
        return f"run {len(state.ran)}"

    model = scripted(plan=f"[{'count, ' * planned}{SOLUTION}]", solution="Answer: 1")
    result = await solve(Chameleon("Why?", modules=[*standard_modules(), count]), model=model)
    assert (result.state.ran.count("count"), result.path[1].text) == (runs, "count: run 2")
    assert "Count:\nrun 1\nCount:\nrun 2" in asked(result, "solution")[0]


@pytest.mark.parametrize("error", [KeyError("mine"), ModelError("mine", kind="unavailable")])
@pytest.mark.parametrize("strategy", STRATEGIES)
async def test_a_modules_failure_costs_only_the_plans_that_use_it(error, strategy):
    @module
    async def broken(state, ctx):
        """Fails."""
        raise error

    plans = [*(f"{'row_lookup, ' * n}broken, {SOLUTION}" for n in range(1, 12)), SOLUTION]
    task = Chameleon(QUERY, modules=[*standard_modules(), broken], plans=plans)
    result = await solve(task, model=scripted(solution="Answer: 54"), strategy=strategy)
    assert result.answer == "54"
    assert any("broken" in note and "mine" in note for note in result.notes)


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
async def test_a_fatal_error_or_a_bug_that_leaves_no_plan_reaches_the_caller(error):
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
