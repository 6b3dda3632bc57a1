import re
import socket
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest
from aiohttp import web
from mcp.server import MCPServer
from mcp.types import CallToolResult, TextContent

from tests.agent.players import STRATEGIES, call, one_call, scripted
from tot import InputError, Tool, agent_task, mcp_tools, solve

SERVER = Path(__file__).with_name("shop_server.py")


def shopping(seen):
    if not seen:
        return [call("price", item="gold"), call("price", item="tea"), call("price", thing=1)]
    if seen == ("3",):
        return [call("order", item=item) for item in ("jam", "tea", "tea")]
    return [f"Answer: {seen[-1]}"]


@pytest.fixture(params=["stdio", pytest.param("http", marks=pytest.mark.slow)])
def shop(request, tmp_path, monkeypatch):
    command = [sys.executable, SERVER, tmp_path / "orders"]
    if request.param == "stdio":
        yield command
        return
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with socket.create_server(("127.0.0.1", 0)) as listening:
        url = f"http://127.0.0.1:{listening.getsockname()[1]}/mcp"
        process = subprocess.Popen(
            [*command, str(listening.fileno())], pass_fds=[listening.fileno()]
        )
    with process:
        yield url
        process.kill()


async def test_a_server_gives_its_tools_with_their_hints_and_errors(shop, tmp_path):
    orders, model = tmp_path / "orders", scripted(shopping, cache_dir=tmp_path / "cache")
    with pytest.raises(KeyError, match="the caller's own"):
        async with mcp_tools(shop) as tools:
            task = agent_task("Order tea.", tools, run_id="1")
            results = [await solve(task, model=model, strategy=each) for each in STRATEGIES]
            task = agent_task("Order tea.", tools, run_id="2")
            crashed = await solve(task, model=one_call(call("order", item="crash")))
            gone = await solve(task, model=one_call(call("price", item="tea")))
            raise KeyError("the caller's own")
    assert [(tool.name, tool.read_only) for tool in tools] == [("price", True), ("order", False)]
    assert (orders.read_text(), {result.answer for result in results}) == (
        "tea\ncrash\n",
        {"ordered"},
    )
    assert [node.state.failed for node in results[0].nodes[0].children] == [True, False, True]
    assert any("unknown whether order" in note for note in crashed.notes)
    assert gone.path[0].state.failed
    assert "timed out" not in gone.path[0].text, "it waited for a dead server"


@pytest.mark.parametrize(
    ("parts", "data", "told"),
    [
        (["Listed."], {"ids": [7]}, 'Listed.\n{"ids": [7]}'),
        ([], {"ids": [7]}, '{"ids": [7]}'),
        (['{\n "ids": [7]}'], {"ids": [7]}, '{\n "ids": [7]}'),
        (["3"], {"result": 3}, "3"),
        (["3"], {"result": "3"}, "3"),
        (["a", '{"b": 1}'], {"result": ["a", {"b": 1}]}, 'a\n{"b": 1}'),
        (["Done."], {"result": 3}, 'Done.\n{"result": 3}'),
    ],
)
async def test_structured_content_is_told_unless_the_text_repeats_it(parts, data, told):
    server = MCPServer("tickets")

    @server.tool()
    def tickets() -> CallToolResult:
        content = [TextContent(type="text", text=part) for part in parts]
        return CallToolResult(content=content, structured_content=data)

    async with mcp_tools(server) as [tool]:
        assert await tool.function() == told


@pytest.mark.parametrize(("words", "calls"), [("The bank timed out.", 1), ("Bad timeout: -1", 2)])
async def test_a_reported_time_out_bars_the_tool_and_another_error_the_call(words, calls):
    server, made = MCPServer("bank"), []

    @server.tool()
    def pay(cents: int) -> CallToolResult:
        made.append(None)
        return CallToolResult(content=[TextContent(type="text", text=words)], is_error=True)

    replies = [call("pay", cents=1), call("pay", cents=1), call("pay", cents=2), "Answer: unsure"]
    model = scripted(lambda seen: [replies[len(seen)]])
    async with mcp_tools(server) as tools:
        await solve(agent_task("Pay.", tools, run_id="1"), model=model)
    assert len(made) == calls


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


@pytest.mark.parametrize("wanted", range(4))
async def test_names_and_schemas_that_only_mcp_allows_reach_a_strict_provider(wanted, server):
    names = ["calendar.next", "calendar_next", "a" * 127 + "b", "a" * 128]

    async def strict(request):
        body = await request.json()
        functions = [tool["function"] for tool in body["tools"]]
        called = [each["function"] for m in body["messages"] for each in m.get("tool_calls", ())]
        assert all(re.fullmatch(r"[\w-]{1,64}", each["name"]) for each in functions + called)
        assert all(each["parameters"] == {"type": "object", "properties": {}} for each in functions)
        assert len({each["name"] for each in functions}) == len(names)
        function = {"name": functions[wanted]["name"], "arguments": "{}"}
        turn = {"tool_calls": [{"id": "c", "type": "function", "function": function}]}
        turn = {"content": f"Answer: {body['messages'][-1]['content']}"} if called else turn
        return web.json_response({"choices": [{"message": {"role": "assistant", **turn}}]})

    server.script = [strict, strict]
    tools = [
        Tool(partial(str, number), schema={"name": name, "parameters": {"type": "object"}})
        for number, name in enumerate(names)
    ]
    result = await solve(agent_task("Go.", tools, samples=1, run_id="1"), model=server.model())
    assert (result.answer, result.state.last_calls) == (str(wanted), f"{names[wanted]}({{}})")
