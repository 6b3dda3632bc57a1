"""A toy model on loopback, in a process of its own so that its CPU is not counted as ours."""

import asyncio
import json
import multiprocessing
import socket
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from random import Random, random
from typing import Any
from urllib.request import urlopen

from tot import Propose, Result, Task, Value

Ideas = tuple[str, ...]


def toy_task(name: str, *, proposals: int = 8, verdicts: int = 1) -> Task[Ideas]:
    """Three steps, which the server knows how to propose and to judge."""
    return Task(
        root=(),
        depth=3,
        generator=Propose[Ideas](f"{proposals} ideas for {name}:\n{{state}}"),
        evaluator=Value[Ideas](f"Is {name} sure, likely or impossible?\n{{state}}", n=verdicts),
    )


def tree_of(result: Result) -> str:
    """Write out what neither faults nor timing may change."""
    nodes = [(n.parent and n.parent.id, n.thought.text, n.score, n.dropped) for n in result.nodes]
    return json.dumps([result.answer, nodes])


@contextmanager
def toy_server(latency: float = 0) -> Iterator[str]:
    """Serve `toy_task` at the URL given. A reply to it, and its delay, depend only on the request.

    Extra fields of a request set how it is treated: `latency` is the median delay in seconds,
    `sigma` its log-normal spread, and `fail` the share of requests that meet one of `FAULTS`.
    """
    with socket.create_server(("127.0.0.1", 0), backlog=4096) as listener:
        spawn = multiprocessing.get_context("spawn")
        process = spawn.Process(target=_serve, args=(listener, latency), daemon=True)
        process.start()
        try:
            url = f"http://127.0.0.1:{listener.getsockname()[1]}/v1"
            read_log(url)  # waits until it is up
            yield url
        finally:
            process.kill()
            process.join()


def read_log(url: str) -> dict[str, Any]:
    """Return the `prompts` received and `faults` made since the last reading."""
    with urlopen(f"{url}/log", timeout=60) as response:
        log: dict[str, Any] = json.load(response)
    return log


def _serve(listener: socket.socket, latency: float) -> None:
    from aiohttp import web  # only here: a run that times our first imports must not preload it

    from benchmarks.faults import FAULTS

    luck = Random(0)
    prompts: list[str] = []
    faults: Counter[str] = Counter()

    async def complete(request: web.Request) -> web.StreamResponse:
        body = await request.json()
        prompts.append(prompt := body["messages"][-1]["content"])
        if luck.random() < body.get("fail", 0):
            fault = luck.choice(FAULTS)
            faults[fault.__name__] += 1
            return await fault(request)
        dice = Random(prompt)
        await asyncio.sleep(
            body.get("latency", latency) * dice.lognormvariate(0, body.get("sigma", 0))
        )
        return web.json_response(_completion(prompt, body.get("n", 1), dice))

    async def log(request: web.Request) -> web.Response:
        response = web.json_response({"prompts": prompts, "faults": faults})
        prompts.clear()
        faults.clear()
        return response

    app = web.Application()
    app.add_routes([web.post("/v1/chat/completions", complete), web.get("/v1/log", log)])
    web.run_app(app, sock=listener, backlog=4096, print=None, handler_cancellation=True)


def _completion(prompt: str, n: int, dice: Random) -> dict[str, Any]:
    if (count := prompt.partition(" ")[0]).isdecimal():
        ideas = (dice.sample(range(999), int(count)) for _ in range(n))
        texts = ["\n".join(f"idea {idea}" for idea in some) for some in ideas]
    elif "```" in prompt:  # an optimiser, which must get something new each time
        texts = [f"```python\nx = {random()}\n```" for _ in range(n)]
    else:
        texts = dice.choices(["sure", "likely"], k=n)
    choices = [
        {"index": index, "message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
        for index, text in enumerate(texts)
    ]
    return {"choices": choices, "usage": {"prompt_tokens": 20, "completion_tokens": 10 * n}}
