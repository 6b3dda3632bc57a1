"""The examples of the guides to tasks and applications, run further than the guides show."""

import ast
import asyncio
import inspect
import json
import re
import socket
from contextlib import asynccontextmanager
from pathlib import Path

import httpx
import pytest
import uvicorn

from tests.guides import own_tasks
from tests.guides.reference import search
from tests.test_docs import ROOT, python_blocks
from tot import solve
from tot.cli import main

BLOCKS = [
    *python_blocks(ROOT / "docs" / "own-tasks.md"),
    *python_blocks(ROOT / "docs" / "application.md"),
    *python_blocks(ROOT / "docs" / "reference" / "search.md"),
]


def block(mark):
    [found] = [each for each in BLOCKS if mark in each]
    return found


async def run_blocks(*marks):
    names = {"__name__": "example"}
    for mark in marks:
        code = compile(block(mark), mark, "exec", flags=ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
        if inspect.isawaitable(running := eval(code, names)):
            await running
    return names


@pytest.fixture(autouse=True)
def default_model(isolated, server, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    monkeypatch.setenv("TOT_MODEL", "scripted")


@pytest.mark.parametrize("strategy", ["bfs", "beam", "dfs", "best_first", "mcts"])
async def test_the_rota_is_solved_in_every_form(server, strategy):
    own_tasks.prepare(server)
    names = await run_blocks("# rota.py", "judged = ", "async def propose")
    task = names["task"]
    for form in (task, names["judged"], task.replace(generator=names["propose"])):
        result = await solve(form, strategy=strategy, widen=True)
        assert (result.state, result.verified) == (tuple(own_tasks.ROTA), True)


def test_the_files_run_from_the_command_line(server, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("rota.py").write_text(block("# rota.py"))
    own_tasks.prepare(server)
    assert main(["solve", "rota.py:task", "--widen", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["steps"] == own_tasks.ROTA

    server.reply = search.reply
    Path("slogans.py").write_text(block("class Slogans"))
    assert main(["solve", "slogans.py:Slogans", "--drafts", "8", "a folding bicycle"]) == 0
    assert "Answer: Slogan 7" in capsys.readouterr().out


async def test_a_function_is_repaired_from_its_failures(server, tmp_path):
    marker = tmp_path / "escaped"
    right = "s = sorted(n); return (s[len(s) // 2] + s[~(len(s) // 2)]) / 2 if s else None"

    def programmer(prompt, choice):
        if "median([4, 1, 3, 2]) == 2.5" in prompt and "sorted(n)" in prompt:
            body = right
        elif choice == 0:
            body = f"open({str(marker)!r}, 'w').write('x')"
        else:
            body = "return sorted(n)[len(n) // 2]"
        return f"Sure:\n```python\ndef median(n):\n    {body}\n```"

    server.reply = programmer
    names = await run_blocks("median = Task")
    written = names["written"]
    assert written.verified
    assert right in written.answer
    assert (len(written.path), written.usage.calls) == (2, 2)
    assert not marker.exists()


@asynccontextmanager
async def serving(app):
    web = uvicorn.Server(uvicorn.Config(app, log_config=None, ws="none"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        running = asyncio.create_task(web.serve([listener]))
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        try:
            async with httpx.AsyncClient(base_url=url, timeout=60, trust_env=False) as client:
                yield client, web
        finally:
            web.should_exit = True
            await running


async def test_the_route_streams_to_the_answer(server):
    server.reply = lambda prompt, choice: "sure" if "mistakes" in prompt else "7 * 13\nAnswer: no"
    async with serving((await run_blocks("app = FastAPI"))["app"]) as (client, _):
        text = (await client.get("/ask", params={"question": "Is 91 prime?"})).text
        assert (await client.get("/ask", params={"question": " "})).status_code == 422
    assert re.findall(r"event: (\w+)", text)[-3:] == ["thought", "score", "done"]
    assert json.loads(text.rpartition("data: ")[2]) == {"answer": "no", "calls": 2}


async def test_the_route_stops_spending_when_the_client_leaves(server, caplog):
    server.reply = lambda prompt, choice: "likely" if "mistakes" in prompt else f"Step {choice}"
    # Only a cancelled search can end while its verdicts are still due.
    server.delay = lambda prompt: 3600 if "mistakes" in prompt else 0
    async with serving((await run_blocks("app = FastAPI"))["app"]) as (client, web):
        async with asyncio.timeout(60):
            async with client.stream("GET", "/ask", params={"question": "Why?"}) as response:
                assert response.status_code == 200
                while len(server.requests) < 4:
                    await asyncio.sleep(0.01)
            while web.server_state.tasks:
                await asyncio.sleep(0.01)
        searches = [task for task in asyncio.all_tasks() if task.get_name().startswith("tot.")]
        assert searches == []
    assert len(server.requests) == 4
    assert [record for record in caplog.records if record.levelname == "ERROR"] == []
