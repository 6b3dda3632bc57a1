import sys
from pathlib import Path

import pytest

from tests.agent.players import STRATEGIES, call, one_call, scripted
from tot import InputError, agent_task, mcp_tools, solve

SERVER = Path(__file__).with_name("shop_server.py")


def shopping(seen):
    if not seen:
        return [call("price", item="gold"), call("price", item="tea"), call("price", thing=1)]
    if seen == ("3",):
        return [call("order", item=item) for item in ("jam", "tea", "tea")]
    return [f"Answer: {seen[-1]}"]


async def test_a_server_on_stdio_gives_its_tools_with_their_hints_and_errors(tmp_path):
    orders, model = tmp_path / "orders", scripted(shopping, cache_dir=tmp_path / "cache")
    with pytest.raises(KeyError, match="the caller's own"):
        async with mcp_tools([sys.executable, SERVER, orders]) as tools:
            task = agent_task("Order tea.", tools)
            results = [await solve(task, model=model, strategy=each) for each in STRATEGIES]
            crashed = await solve(task, model=one_call(call("order", item="crash")))
            raise KeyError("the caller's own")
    assert [(tool.name, tool.read_only) for tool in tools] == [("price", True), ("order", False)]
    assert (orders.read_text(), {result.answer for result in results}) == (
        "tea\ncrash\n",
        {"ordered"},
    )
    assert [node.state.failed for node in results[0].nodes[0].children] == [True, False, True]
    assert any("unknown whether order" in note for note in crashed.notes)


@pytest.mark.parametrize(
    ("server", "cause"),
    [
        (["/no/such/program"], "No such file"),
        ([sys.executable, "-c", "pass"], "cannot be used"),
        ("python server.py", "a list of words"),
    ],
)
async def test_a_server_that_does_not_start_is_a_clear_error(server, cause):
    with pytest.raises(InputError, match=cause):
        async with mcp_tools(server):
            pass


async def test_without_the_extra_the_error_says_how_to_get_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "mcp", None)
    with pytest.raises(InputError, match=r"\[mcp\]"):
        async with mcp_tools(["server"]):
            pass
