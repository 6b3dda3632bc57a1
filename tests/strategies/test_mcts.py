from tests.strategies.maps import Map
from tot import MCTS, FunctionModel, Task, Thought, solve
from tot.strategies.mcts import Arm

ONCE = {"max_draws": 1}


async def test_poor_rewards_send_it_to_another_branch():
    edges = {"S": "ab", "a": "cd", "b": "e", "e": "G"}
    scores = {"a": 0.9, "b": 0.7, "c": 0.1, "d": 0.1, "e": 0.8}
    assert await Map(edges, scores).walk(MCTS(**ONCE)) == ("S a? b? a c? d? b e? e", "beG")


async def test_exploration_favours_the_less_visited():
    edges = {"S": "ab", "a": "c", "b": "G", "c": "G"}
    scores = {"a": 0.9, "b": 0.7, "c": 0.9}
    assert (await Map(edges, scores).walk(MCTS(exploration=0, **ONCE)))[1] == "acG"
    assert (await Map(edges, scores).walk(MCTS(exploration=2, **ONCE)))[1] == "bG"


async def test_it_goes_deeper_from_a_good_child_and_draws_again_after_a_poor_one():
    edges = {"S": "a|b", "a": "G", "b": "G"}
    assert await Map(edges, {"a": 0.9}).walk(MCTS()) == ("S a? a", "aG")
    assert await Map(edges, {"a": 0.1, "b": 0.9}).walk(MCTS()) == ("S a? S b? b", "bG")


async def test_a_state_with_enough_children_for_its_visits_does_not_draw():
    edges, scores = {"S": "ab|c", "a": "G", "c": "G"}, {"a": 0.1, "b": 0.1, "c": 0.9}
    assert await Map(edges, scores).walk(MCTS(b=1)) == ("S a? b? a", "aG")
    assert await Map(edges, scores).walk(MCTS(b=2)) == ("S a? b? S c? c", "cG")


async def test_with_no_evaluator_it_goes_deeper_before_it_draws_again():
    assert await Map({"S": "a|b", "b": "G"}, evaluator=None).walk(MCTS()) == ("S a a S b", "bG")


async def test_priors_break_ties():
    tied = Map({"S": "ab", "a": "G", "b": "G"}, priors={"a": 1, "b": 2})
    assert await tied.walk(MCTS(**ONCE)) == ("S a? b? b", "bG")


async def test_max_draws_holds_unless_it_widens():
    edges = {"S": "a|b|c", "c": "G"}
    assert (await Map(edges).walk(MCTS(max_draws=2)))[1] is None
    assert (await Map(edges).walk(MCTS(max_draws=2, widen=True)))[1] == "cG"


def answers(*scores, **options):
    """Each draw gives one more answer that code cannot verify."""
    letters = "TUVWXYZ"[: len(scores)]
    scored = dict(zip(letters, scores, strict=True))
    return Map({"S": "|".join(letters)}, scored, depth=1, verify=None, **options)


async def test_it_does_not_settle_for_a_poor_first_answer_but_stops_at_a_perfect_one():
    assert await answers(0.2, 0.6, 1, 1).walk(MCTS()) == ("S T? S U? S V?", "V")


async def test_it_stops_when_patience_brings_nothing_better():
    drawn = answers(0.2, 0.6, 0.3, 0.6, 0.9)
    assert await drawn.walk(MCTS(patience=2)) == ("S T? S U? S V? S W?", "U")
    assert drawn.result.stop_reason == "solved"


async def test_it_collects_as_many_answers_as_the_task_wants():
    assert await answers(1, 0.2, 0.3, enough=2).walk(MCTS()) == ("S T? S U?", "T")


async def test_with_no_evaluator_the_first_answer_is_as_good_as_any():
    assert await answers(0, 0, evaluator=None).walk(MCTS()) == ("S", "T")


async def test_the_work_of_a_deep_search_grows_in_line_with_its_depth(monkeypatch):
    descents = []
    pop = Arm.pop_best_child
    monkeypatch.setattr(Arm, "pop_best_child", lambda arm: descents.append(1) or pop(arm))

    async def generator(state, ctx):
        return [Thought("on", state + 1)]

    async def work(depth):
        descents.clear()
        task = Task(root=0, depth=depth, generator=generator, is_final=lambda state: False)
        result = await solve(task, strategy="mcts", model=FunctionModel(str))
        assert len(result.nodes) == depth + 1
        return len(descents)

    assert await work(500) < 15 * await work(50)
