"""OpenEvolve and GEPA on the same job, model and metric, at the tree's total tokens.

Neither is a dependency: `pip install openevolve gepa`. Each runs in a process of its own, and
reaches the model through a relay that caches its replies, and refuses it once its tokens are spent.
"""

import json
import sys
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from functools import partial

import anyio
from aiohttp import web

from benchmarks.live.optimize import paired_gain, row, run_job, value_of
from benchmarks.peers import PEERS
from benchmarks.replay import Figures
from tot import Context, Model, Task, Thought, Usage, solve
from tot.base.concurrency import gather

JOB = "schedule"
SEEDS = 5

_MOST_CANDIDATES = 40


async def compare(numbers: Sequence[int], model: Model) -> Figures:
    """Run both peers on the first problems. `gain` is the tree's, over that peer."""
    numbers = numbers[:SEEDS]
    trees, _ = await run_job(JOB, numbers, model)
    ours = list(map(value_of, trees))
    table = {f"{JOB}, tree beside its peers": row(ours, [tree.usage for tree in trees])}
    limits = {tree.seed: tree.usage.tokens for tree in trees}

    async def run(peer: str, number: int) -> tuple[float, Usage]:
        async with _relay(model, number, limits[number]) as (url, used):
            arguments = map(str, [peer, JOB, number, url, _MOST_CANDIDATES, 1])
            ran = await anyio.run_process([sys.executable, "-m", "benchmarks.peers", *arguments])
        best = json.loads(ran.stdout.splitlines()[-1])
        print(f"{JOB} {number}, {peer}: {best['value']}\n{best['text']}\n", file=sys.stderr)
        return best["value"], sum(used, Usage())

    for peer in PEERS:
        values, usages = zip(*await gather(partial(run, peer), list(limits)), strict=True)
        table[f"{JOB}, {peer}"] = row(values, usages) | paired_gain(JOB, ours, values)
    return table


@asynccontextmanager
async def _relay(model: Model, seed: int, tokens: int) -> AsyncIterator[tuple[str, list[Usage]]]:
    """Serve the model on loopback. The reply that passes `tokens` is still given."""
    used: list[Usage] = []

    async def complete(request: web.Request) -> web.Response:
        if sum(usage.tokens for usage in used) >= tokens:
            return web.json_response({"error": {"message": "the tokens are spent"}}, status=400)
        body = await request.json()
        settings = {name: body[name] for name in ("temperature", "max_tokens")}

        async def ask(_: str, ctx: Context) -> list[Thought[str]]:
            [reply] = await ctx.complete(body["messages"], first=len(used), **settings)
            return [Thought(reply.text, reply.text)]

        result = await solve(Task(root="", depth=1, generator=ask), model=model, seed=seed)
        used.append(result.usage)
        message = {"role": "assistant", "content": result.answer}
        return web.json_response({"choices": [{"index": 0, "message": message}]})

    app = web.Application()
    app.add_routes([web.post("/v1/chat/completions", complete)])
    await (runner := web.AppRunner(app)).setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        yield f"http://127.0.0.1:{runner.addresses[0][1]}/v1", used
    finally:
        await runner.cleanup()
