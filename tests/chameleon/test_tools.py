from types import SimpleNamespace

import httpx
import pytest

from chameleon_adapter import Chameleon, module, standard_modules
from tests.agent.players import STRATEGIES, call
from tests.chameleon.support import QUERY, SOLUTION, asked
from tot import FunctionModel, InputError, Tool, solve


def crewSize(ferry: str) -> int:
    """Tell the size of a ferry's crew."""
    return {"Otter": 3, "Heron": 4}[ferry]


def model(write_call, **options):
    return FunctionModel(lambda r: write_call(r) if r.tools else "Answer: 57", **options)


async def test_a_tool_runs_twice_in_a_plan_and_the_solution_sees_both_results():
    def write_call(request):
        return call("crewSize", ferry="Heron" if "crewSize({" in request.prompt else "Otter")

    modules = [*standard_modules(), Tool(crewSize, read_only=True)]
    task = Chameleon(QUERY, modules=modules, plans=f"crewSize, crewSize, {SOLUTION}")
    [prompt] = asked(await solve(task, model=model(write_call)), "solution")
    assert 'crewSize({"ferry": "Otter"})\n3' in prompt
    assert 'crewSize({"ferry": "Heron"})\n4' in prompt


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (call("crewSize", ferry="Ark"), "KeyError"),
        (call("crewSize"), "wrong arguments"),
        ("I need no tool.", "no call"),
    ],
)
async def test_a_failed_call_costs_only_its_plans(reply, cause):
    modules = [*standard_modules(), Tool(crewSize, read_only=True)]
    task = Chameleon(QUERY, modules=modules, plans=[f"crewSize, {SOLUTION}", SOLUTION])
    result = await solve(task, model=model(lambda request: reply))
    assert (result.answer, len(result.path), cause in result.notes[0]) == ("57", 2, True)


@pytest.mark.parametrize("strategy", STRATEGIES)
async def test_a_tool_with_side_effects_runs_once_over_all_plans_and_reruns(strategy, tmp_path):
    sent = []

    def radio(text: str):
        sent.append(text)
        return "Roger."

    @module
    async def broken(state, ctx):
        """Fails."""
        raise KeyError

    voters = model(lambda r: call("radio", text="xyy"[r.index]), cache_dir=tmp_path)
    plans = [f"radio, broken, {SOLUTION}", f"row_lookup, radio, {SOLUTION}"]
    for run_id, expected in (("1", ["y"]), ("1", ["y"]), ("again", ["y", "y"])):
        modules = [*standard_modules(), radio, broken]
        task = Chameleon(QUERY, modules=modules, plans=plans, run_id=run_id)
        result = await solve(task, model=voters, strategy=strategy)
        assert (sent, result.state.get("radio_result")[-6:]) == (expected, "Roger.")


async def test_an_action_needs_an_id_and_rests_on_no_earlier_read(tmp_path):
    sent = []

    def radio(text: str):
        sent.append(text)

    async def ask(user, run_id, query=QUERY):
        def whoami():
            return user

        modules = [*standard_modules(), Tool(whoami, read_only=True), radio]
        task = Chameleon(query, modules=modules, plans=f"whoami, radio, {SOLUTION}", run_id=run_id)
        return (await solve(task, model=writer)).state.get("whoami_result")

    calls = {"whoami": call("whoami"), "radio": call("radio", text="x")}
    writer = model(lambda r: calls[r.tools[0]["function"]["name"]], cache_dir=tmp_path)
    with pytest.raises(InputError, match="run_id"):
        await ask("Ann", "")
    for user in ("Ann", "Bob"):
        assert (await ask(user, "1")).endswith(user)
    with pytest.raises(InputError, match="another goal"):
        await ask("Ann", "1", "Who is there?")
    assert sent == ["x"]


@pytest.mark.parametrize("in_environment", [False, True])
async def test_a_call_that_timed_out_is_unknown_to_a_rerun(in_environment, tmp_path):
    def radio():
        raise httpx.ReadTimeout("")

    environment = SimpleNamespace(snapshot=dict, restore=id) if in_environment else None
    modules = [*standard_modules(), Tool(radio, environment=environment)]
    task = Chameleon(QUERY, modules=modules, plans=[f"radio, {SOLUTION}", SOLUTION], run_id="1")
    for _ in range(2):
        result = await solve(task, model=model(lambda r: call("radio"), cache_dir=tmp_path))
        assert any("unknown whether radio" in note for note in result.notes)


def test_a_module_without_its_decorator_is_not_taken_for_a_tool():
    async def crew_list(state, ctx):
        return ""

    with pytest.raises(InputError, match="@module"):
        Chameleon(QUERY, modules=[crew_list])
