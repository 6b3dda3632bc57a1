import json
import threading
from datetime import date

import anyio
import pytest

from tests.agent.players import STRATEGIES, call, one_call, results, scripted
from tests.players import tree_of
from tot import (
    Completion,
    FunctionModel,
    InputError,
    Result,
    Tool,
    ToolCall,
    Value,
    agent_task,
    solve,
)

PRICES = {"tea": 3, "jam": 5}


def price(item: str) -> int:
    """Look up a price."""
    return PRICES[item]


PRICE = Tool(price, read_only=True)
SHOPPING = {
    (): [call("price", item="te"), call("price", item="te"), call("price", item="tea")],
    ("Error: KeyError: 'te'",): ["Answer: 9"],
    ("3",): ["It costs $3.\nAnswer: 3", "Answer: 3.0", "Answer: 4"],
}


@pytest.mark.parametrize("strategy", STRATEGIES)
async def test_equal_calls_merge_and_an_answer_from_a_result_beats_a_guess(strategy, tmp_path):
    result = await solve(agent_task("Tea?", [PRICE]), model=scripted(SHOPPING), strategy=strategy)
    assert len(result.nodes[0].children) == 2
    assert (result.answer, result.stop_reason) == ("3", "solved")
    assert result.path[0].text == 'price({"item": "tea"})\n→ 3'
    assert [turn["role"] for turn in result.state.messages[1:3]] == ["assistant", "tool"]
    result.save(tmp_path / "run.json")
    assert Result.load(tmp_path / "run.json").tally == result.tally != {}


async def test_one_sample_is_a_greedy_agent():
    result = await solve(agent_task("Tea?", [PRICE], samples=1), model=scripted(SHOPPING))
    assert (result.answer, [each.request.temperature for each in result.calls]) == ("9", [0, 0])


@pytest.mark.parametrize("strategy", ["bfs", "beam", "dfs", "best_first"])  # MCTS explores ties
async def test_a_search_ends_long_before_it_has_tried_every_path(strategy):
    def script(seen):
        return ["Answer: 1"] if len(seen) == 6 else [call("double", n=n) for n in range(3)]

    def double(n: int):
        return 2 * n

    task = agent_task("Go.", [Tool(double, read_only=True)])
    result = await solve(task, model=scripted(script), strategy=strategy)
    assert (result.answer, result.usage.calls < 3**4) == ("1", True)


async def test_a_judge_sees_the_transcript():
    def judge(request):
        return "sure" if "Result: 3" in request.prompt else "impossible"

    task = agent_task("Tea?", [PRICE]).replace(evaluator=Value("On track?\n{state}"))
    result = await solve(task, model=scripted(SHOPPING), evaluator_model=FunctionModel(judge))
    assert (result.answer, result.tally["9"]) == ("3", 0)


async def test_read_only_calls_run_at_once_and_branches_share_them():
    together, seen = threading.Barrier(2, timeout=60), []

    def look(place: str):
        seen.append(place)
        together.wait()
        return place

    def script(known):
        return ["Answer: ok"] if len(known) == 2 else [call("look", place=p) for p in "aab"]

    result = await solve(agent_task("Go.", [Tool(look, read_only=True)]), model=scripted(script))
    # Four branches make six calls. Only the two that repeat their own call are run again.
    assert (sorted(seen), any(node.state.failed for node in result.nodes)) == ([*"aabb"], False)


async def test_results_are_kept_for_a_rerun_but_a_failure_is_tried_again(tmp_path):
    asked = []

    def price(item: str):
        asked.append(item)
        return PRICES[item]

    tools, model = [Tool(price, read_only=True)], scripted(SHOPPING, cache_dir=tmp_path)
    runs = [await solve(agent_task("Tea?", tools, run_id="1"), model=model) for _ in range(2)]
    assert sorted(asked) == ["te", "te", "tea"]
    await solve(agent_task("Tea?", tools, run_id="today"), model=model)
    model.offline = True
    runs.append(await solve(agent_task("Tea?", tools, run_id="1"), model=model))
    assert (asked.count("tea"), len(asked)) == (2, 5)
    assert tree_of(runs[0]) == tree_of(runs[1]) == tree_of(runs[2])


async def never():
    await anyio.sleep_forever()


def flood():
    return "x" * 1000


def weekday(day: date):
    return {"name": f"{day:%A}", "day": day}


@pytest.mark.parametrize(
    ("reply", "observation"),
    [
        (call("price", item="gold"), "Error: KeyError: 'gold'"),
        (call("price", item=3), "wrong arguments for price. item: Input should be a valid string"),
        (call("price", item="tea", size=1), "size: Unexpected keyword argument"),
        (call("cost"), "there is no tool 'cost'; there are price, never"),
        (call("never"), "Error: never timed out"),
        (call("flood"), "xxxxx\n[Cut: these are the first 5 of 1,000 characters.]"),
        (call("weekday", day="2024-02-29"), '{"name":"Thursday","day":"2024-02-29"}'),
        (Completion("", broken_tool_calls=("price({",)), "must be one JSON object"),
    ],
)
async def test_whatever_a_call_gives_is_an_observation(reply, observation):
    tools = [PRICE, Tool(never, read_only=True, timeout=0.01), weekday]
    tools.append(Tool(flood, read_only=True, max_characters=5))
    model = FunctionModel(lambda request: "Answer: ok" if request.conversation else reply)
    result = await solve(agent_task("Go.", tools, run_id="1"), model=model)
    assert result.answer == "ok"
    assert observation in result.calls[-1].request.messages[-1]["content"]


async def test_every_call_of_a_reply_gets_a_result_but_an_action_must_come_alone():
    calls = [("price", {"item": "tea"}), ("price", {"item": "jam"}), ("flood", {})]
    reply = Completion("", tool_calls=tuple(ToolCall(str(n), *c) for n, c in enumerate(calls)))
    result = await solve(agent_task("Go.", [PRICE, flood], run_id="1"), model=one_call(reply))
    tea, jam, last = results(result.calls[-1].request)
    assert (tea, jam, last.startswith("Not run")) == ("3", "5", True)


async def test_after_the_last_step_the_model_must_answer():
    def reply(request):
        is_told = request.prompt.startswith("No more tools") and request.index
        return "Answer: 3" if is_told else call("price", item="tea")

    result = await solve(agent_task("Tea?", [PRICE], steps=2), model=FunctionModel(reply))
    assert (result.answer, len(result.path), result.unparsed) == ("3", 3, 1)


@pytest.mark.parametrize(("small", "supports"), [(True, {"history", "tools"}), (False, ())])
async def test_a_model_without_tool_calling_is_asked_in_json(small, supports):
    def reply(request):
        if "Result: 3" in request.prompt:
            return ['{"answer": 3}', 'Sure: {"answer": "3"}', "Hmm."][request.index]
        return '{"tool": "price", "arguments": {"item": "tea"}}'

    model = FunctionModel(reply)
    model.small, model.supports = small, supports
    result = await solve(agent_task("Tea?", [PRICE], system="Be brief."), model=model)
    assert (result.answer, result.unparsed) == ("3", 1)
    first = result.calls[0].request
    assert not first.tools
    assert first.system.startswith("Be brief.")
    assert "price(item: string): Look up a price." in json.dumps(first.messages)
    assert ('"answer"' in json.dumps(first.json_schema)) != small


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: agent_task(" ", [price]), "no goal"),
        (lambda: agent_task("Go.", price), "list of functions"),
        (lambda: agent_task("Go.", []), "at least one"),
        (lambda: agent_task("Go.", ["price"]), "function must be callable"),
        (lambda: agent_task("Go.", [lambda: 1]), "needs a name"),
        (lambda: agent_task("Go.", [price, PRICE]), "two tools are called price"),
        (lambda: agent_task("Go.", [price], samples=0), "samples"),
        (lambda: agent_task("Go.", [price], max_tokens=0), "max_tokens"),
        (lambda: Tool(price, read_only="no"), "read_only"),
        (lambda: Tool(price, free_text=["memo"]), "memo"),
        (lambda: Tool(price, environment={}), "environment must be an instance of Environment"),
    ],
)
def test_bad_settings_are_refused_by_name(make, cause):
    with pytest.raises(InputError, match=cause):
        make()
