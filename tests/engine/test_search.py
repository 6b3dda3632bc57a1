import time
from functools import partial

import anyio
import pytest

from tests.engine.toys import jittery, on_map, reply_to, words
from tests.players import tree_of
from tot import (
    Check,
    Completion,
    FunctionModel,
    InputError,
    Model,
    ModelError,
    Reply,
    Task,
    Thought,
    Value,
    solve,
)

MAP = {"S": "AB", "A": "CD", "B": "DE"}


async def test_equal_states_are_one_node_and_are_evaluated_once():
    judged = []

    async def evaluator(states, ctx):
        judged.extend(states)
        return [0.5] * len(states)

    result = await solve(on_map(MAP, key=str.lower).replace(evaluator=evaluator))
    assert judged == list("ABCDE")
    graph = result.to_networkx()
    assert list(graph.in_edges(4, data="merged")) == [(1, 4, False), (2, 4, True)]


async def test_equal_keys_at_different_depths_stay_apart():
    result = await solve(on_map({"S": "A", "A": "A"}, key=True))
    assert [thought.text for thought in result.path] == ["A", "A"]


async def test_a_node_keeps_its_verdicts_cost_and_reason():
    replies = {"Extend ": "a b", "Judge a": "impossible", "Judge b": "sure"}
    model = FunctionModel(lambda request: replies[request.prompt.splitlines()[-1]])
    result = await solve(words(depth=1), model=model, b=1)
    _, lost, won = result.nodes
    assert (lost.score, lost.verdicts, lost.dropped) == (0, ("impossible",), "outranked")
    assert (result.best, result.state, result.candidates) == (won, "b", ["b", "a"])
    assert sum(node.tokens for node in result.nodes) == result.usage.tokens
    assert won.cost is None


async def test_no_verdict_ranks_above_zero_and_below_any_hope():
    task = on_map({"S": "ABC"}, {"A": 0, "B": None, "C": 0.01}, depth=1)
    result = await solve(task, b=2)
    assert (result.answer, [node.dropped for node in result.nodes[1:3]]) == (
        "C",
        ["outranked", None],
    )


async def test_a_verified_answer_ends_the_search_and_rejected_ones_are_no_answer():
    result = await solve(on_map(MAP, verify=lambda state: state == "D"))
    assert (result.answer, result.verified, result.stop_reason) == ("D", True, "solved")
    assert [node.thought.text for node in result.nodes[1:]] == list("ABCD")

    result = await solve(on_map(MAP, verify=lambda state: False))
    assert (result.answer, result.stop_reason) == (None, "exhausted")
    assert {node.dropped for node in result.nodes[3:]} == {"rejected"}


async def test_with_repair_a_rejected_answer_is_worked_on():
    task = on_map(MAP, is_final=lambda _: True, verify=lambda state: state == "E", repair=True)
    assert [thought.text for thought in (await solve(task)).path] == ["B", "E"]


async def test_the_task_can_choose_and_word_the_answer():
    task = on_map(
        MAP, choose=lambda nodes: nodes[-1].path, answer=lambda path: "+".join(t.text for t in path)
    )
    assert (await solve(task)).answer == "B+E"


async def test_a_child_is_judged_while_an_earlier_parent_is_still_waiting():
    judged_b_child = anyio.Event()

    async def reply(request):
        if request.prompt == "Extend c":
            await judged_b_child.wait()
        if request.prompt.endswith("Judge bb"):
            judged_b_child.set()
        return "likely" if "Judge" in request.prompt else "c b"

    with anyio.fail_after(30):
        result = await solve(words(depth=2), model=FunctionModel(reply))
    assert [node.state for node in result.nodes] == ["", "c", "b", "cc", "cb", "bc", "bb"]


async def test_only_a_tie_at_the_cut_is_judged_again():
    verdicts = {"a": ["sure"], "b": ["likely", "impossible"], "c": ["likely", "sure"]}
    verdicts["d"] = ["impossible"]

    def reply(request):
        return (
            verdicts[request.prompt[-1]][request.index] if "Judge" in request.prompt else "a b c d"
        )

    task = words(depth=1, evaluator=Value("Judge {state}", rechecks=2))
    result = await solve(task, model=FunctionModel(reply), b=2)
    assert [list(node.verdicts) for node in result.nodes[1:]] == list(verdicts.values())
    assert [node.state for node in result.nodes[1:] if not node.dropped] == ["a", "c"]


async def test_asking_again_draws_new_samples():
    async def generator(state, ctx):
        replies = [*await ctx.sample("p", n=2), *await ctx.sample("p")]
        return [Thought(reply, reply) for reply in replies]

    task = Task(root="", depth=1, generator=generator)
    result = await solve(task, model=FunctionModel(lambda request: str(request.index)))
    assert [node.state for node in result.nodes[1:]] == ["0", "1", "2"]


async def test_generating_and_evaluating_can_use_different_models():
    proposed, judged = [], []
    result = await solve(words(), model=jittery(0, proposed), evaluator_model=jittery(0, judged))
    assert all("Extend" in request.prompt for request in proposed)
    assert all("Judge" in request.prompt for request in judged)
    split = result.usage_by_purpose
    assert (split["generate"].calls, split["evaluate"].calls) == (len(proposed), len(judged))


async def test_searches_at_once_keep_their_own_prompts_and_usage():
    model = jittery(0, concurrency=2)
    alone = {root: await solve(words(root=root), model=model) for root in "XY"}
    together = {}

    async def search(root):
        together[root] = await solve(words(root=root), model=model)

    async with anyio.create_task_group() as group:
        for root in "XY":
            group.start_soon(search, root)
    for root, other in ("XY", "YX"):
        assert tree_of(together[root]) == tree_of(alone[root])
        assert together[root].usage == alone[root].usage
        assert not any(other in call.request.prompt for call in together[root].calls)


async def test_the_users_own_exception_reaches_the_caller_and_nothing_is_left_running():
    async def generator(state, ctx):
        if state == "A":
            await anyio.sleep_forever()
        return [Thought(child, child) for child in {"S": "AB"}[state]]

    before = len(anyio.get_running_tasks())
    with pytest.raises(KeyError, match="B"):
        await solve(Task(root="S", depth=2, generator=generator))
    assert len(anyio.get_running_tasks()) == before


async def test_a_slow_sync_checker_leaves_the_loop_free():
    released = []

    def checker(state):
        while not released:
            time.sleep(0.001)
        return True

    async def release():
        await anyio.sleep(0.05)
        released.append(True)

    async with anyio.create_task_group() as group:
        group.start_soon(release)
        assert (await solve(on_map(MAP).replace(evaluator=Check(checker)))).answer == "C"


def failing(when, kind):
    def reply(request):
        if when(request.prompt):
            raise ModelError("it broke", kind=kind)
        return reply_to(request.prompt) if "Judge" in request.prompt else "b c d"

    return FunctionModel(reply)


@pytest.mark.parametrize("kind", ["request", "unavailable"])
async def test_a_failed_call_costs_its_branch_only(kind):
    result = await solve(words(), model=failing(lambda prompt: prompt == "Extend b", kind))
    assert (result.stop_reason, result.failed, result.nodes[1].dropped) == ("solved", 1, "failed")
    assert "it broke" in result.notes[0]


@pytest.mark.parametrize("strategy", ["bfs", "dfs", "best_first"])
@pytest.mark.parametrize("kind", ["fatal", "unavailable"])
async def test_an_outage_raises_with_the_partial_result(strategy, kind):
    model = failing(lambda prompt: prompt != "Extend ", kind)
    with pytest.raises(ModelError, match="it broke") as raised:
        await solve(words(), strategy=strategy, model=model)
    partial = raised.value.result
    assert (partial.stop_reason, len(partial.nodes)) == ("interrupted", 4)


async def test_a_search_whose_only_call_is_refused_raises():
    with pytest.raises(ModelError, match="it broke"):
        await solve(words(), model=failing(lambda prompt: True, "request"))


async def test_reasoning_that_leaves_no_answer_names_the_setting():
    class Ponderer(Model):
        async def complete(self, request):
            return Reply([Completion("<think>Let me see", truncated=True)])

    with pytest.raises(ModelError, match="max_tokens"):
        await solve(words(), model=Ponderer("ponderer", cache=False))


async def test_an_empty_reply_is_counted_and_its_siblings_go_on(server):
    server.reply = lambda prompt, choice: None if prompt == "Extend b" else "b c\nsure"
    result = await solve(words(), model=server.model())
    assert (result.stop_reason, result.empty, result.unparsed) == ("solved", 1, 0)


@pytest.mark.parametrize(
    ("scores", "message"),
    [([0.5], "1 scores for 2 states"), ([0.5, 7], "between 0 and 1"), (["hi", 1], "between 0")],
)
async def test_an_evaluators_mistake_is_named(scores, message):
    async def evaluator(states, ctx):
        return scores

    with pytest.raises(ValueError, match=message):
        await solve(on_map(MAP).replace(evaluator=evaluator))


async def test_a_generators_mistake_is_named():
    async def generator(state, ctx):
        return ["just text"]

    with pytest.raises(TypeError, match=r"Thought\(text, state\)"):
        await solve(Task(root="", depth=1, generator=generator))


@pytest.mark.parametrize(
    ("options", "message"), [({"strategy": "bsf"}, "use one of .*bfs"), ({"b": 0}, "b must be")]
)
async def test_bad_settings_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        await solve(on_map(MAP), **options)


async def test_a_wide_search_does_not_put_a_narrow_one_behind_all_its_verdicts():
    asked = []
    wide_is_judging = anyio.Event()

    async def reply(request):
        asked.append(request.prompt)
        if len(asked) == 10:
            wide_is_judging.set()
        await anyio.sleep(0.002)
        return "sure"

    def fan(name, width):
        async def generator(state, ctx):
            if name == "narrow":
                await wide_is_judging.wait()
            return [Thought("", f"{name} {number}") for number in range(width)]

        return Task(root="", depth=1, generator=generator, evaluator=Value("{state}"))

    class SlowToOpen(FunctionModel):
        def tariff(self):
            time.sleep(0.1)

    async with SlowToOpen(reply, concurrency=2) as model, anyio.create_task_group() as group:
        for task in (fan("wide", 100), fan("narrow", 2)):
            group.start_soon(partial(solve, task, model=model))
    assert len(asked) == 102
    assert sum("narrow" in prompt for prompt in asked[:50]) == 2
