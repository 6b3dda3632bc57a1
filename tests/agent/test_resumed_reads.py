"""A resumed run reads again before it takes a new action."""

from contextlib import suppress

import pytest

from tests.agent.players import STRATEGIES, call, scripted
from tot import ModelError, Tool, agent_task, solve


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("reserves", [False, True])
@pytest.mark.parametrize(("now", "buys"), [(80, True), (90, True), (950, False)])
async def test_a_new_action_rests_on_what_is_true_now(strategy, reserves, now, buys, tmp_path):
    acted = []

    def look():
        return price

    def reserve():
        acted.append("reserve")
        return "reserved"

    def buy():
        acted.append(price)
        return "bought"

    def script(seen):
        if not seen:
            return [call("look")]
        if reserves and "reserved" not in seen:
            return [call("reserve")]
        if is_down:
            raise ModelError("out of credit")
        latest = int([each for each in seen if each.isdigit()][-1])
        return [call("buy")] if latest < 100 and "bought" not in seen else ["Answer: over"]

    tools = [Tool(look, read_only=True), reserve, buy]
    task = agent_task("Buy it under 100.", tools, run_id="1", steps=3 if reserves else 2)
    price, is_down = 80, True
    with suppress(ModelError):
        await solve(task, model=scripted(script, cache_dir=tmp_path), strategy=strategy)
    price, is_down = now, False
    for _ in range(2):
        result = await solve(task, model=scripted(script, cache_dir=tmp_path), strategy=strategy)
        assert (result.answer, acted) == ("over", ["reserve"] * reserves + [now] * buys)
